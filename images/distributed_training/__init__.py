"""Data-parallel training in several processes, against the same training in one."""
