"""`reference`: run a protocol's seeds, and keep them in the registry as signed evidence."""
