"""`reproduce` and `compare`: say whether a result reproduced and, if not, why."""
