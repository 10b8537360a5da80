"""From plans to signed run folders. Every command that runs a workload goes through here."""
