"""How much traffic the trained GPT can serve."""
