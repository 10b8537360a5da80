"""What a registry declares, and how it is read."""
