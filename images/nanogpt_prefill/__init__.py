"""How fast the trained GPT reads prompts."""
