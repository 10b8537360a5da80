"""Looking after the machine: its health, its cache, and a first registry."""
