"""What machine a run had, with nothing that would identify it or its owner."""
