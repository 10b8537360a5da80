"""Train a small GPT to predict the next character."""
