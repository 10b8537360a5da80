"""Open, sign, zip, score and draw results."""
