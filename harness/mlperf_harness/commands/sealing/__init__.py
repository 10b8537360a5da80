"""`seal`: from an untouched repository to a checked package."""
