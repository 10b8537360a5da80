"""`validate`: run a preset of workloads, and verify and grade every result."""
