"""From an author's files to locks and recipes."""
