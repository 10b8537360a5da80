"""A depthwise-separable network, trained on Fashion-MNIST."""
