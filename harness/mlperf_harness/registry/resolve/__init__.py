"""Resolve specs into locks, and pin datasets. This is the only part that chooses versions."""
