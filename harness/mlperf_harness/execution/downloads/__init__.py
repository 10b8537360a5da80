"""Serve a container the downloads that its recipe pins, and pin new ones. It never gets a network."""
