"""Signed reference runs, kept in a registry, and the baselines computed from them."""
