"""The rules, as pure functions from what was read to findings."""
