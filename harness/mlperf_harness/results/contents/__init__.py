"""Compare two outputs by what they hold. `compare.py` is the way in."""
