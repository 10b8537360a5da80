"""A small residual network, trained on Fashion-MNIST."""
