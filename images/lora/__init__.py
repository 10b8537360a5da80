"""Adapt the trained GPT to new text through low-rank adapters."""
