"""Turn the raw outputs of a run into metrics. Nothing here knows a workload."""
