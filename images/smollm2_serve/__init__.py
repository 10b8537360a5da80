"""How much traffic a pretrained language model can serve."""
