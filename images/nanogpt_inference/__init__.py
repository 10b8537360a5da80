"""What the workloads that run the trained GPT share."""
