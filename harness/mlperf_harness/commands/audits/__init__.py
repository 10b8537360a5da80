"""`audit`: does a registry keep the public rules? It runs nothing, and needs no network."""
