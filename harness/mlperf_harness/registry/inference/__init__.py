"""Work out a workload from an untouched repository and the command that its author runs."""
