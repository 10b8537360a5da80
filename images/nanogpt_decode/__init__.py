"""How long one user waits for the trained GPT."""
