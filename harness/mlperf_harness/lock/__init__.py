"""Environment specs and locks, as values. `resolve` makes a lock from a spec."""
