"""Reading, hashing and writing files, including those that a stranger made."""
