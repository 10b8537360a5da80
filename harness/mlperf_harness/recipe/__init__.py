"""The recipe: one frozen value that holds all that determines a run."""
