"""`package`: seal results into one file."""
