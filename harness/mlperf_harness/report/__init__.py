"""The report of a run, and its JSON, CSV and HTML forms."""
