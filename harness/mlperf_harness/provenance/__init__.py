"""Keys, signed statements, and what their verification proves."""
