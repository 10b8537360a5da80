"""Get bytes by their hash: downloads, mirrors and the content-addressed cache."""
