"""Rerun a result, and say whether it reproduced and, if not, why."""
