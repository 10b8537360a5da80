"""From a recipe to a signed run, here or on a cluster."""
