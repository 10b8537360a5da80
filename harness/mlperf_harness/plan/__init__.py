"""A recipe together with the files that it names: made from a registry, or read from a result."""
