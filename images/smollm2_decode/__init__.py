"""How long one user waits for a pretrained chat model."""
