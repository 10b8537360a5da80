"""Let a small model guess ahead, and the trained GPT check several guesses in one pass."""
