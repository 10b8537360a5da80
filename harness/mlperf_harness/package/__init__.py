"""Seal results into one file."""
