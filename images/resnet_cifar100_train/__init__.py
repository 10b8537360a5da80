"""A residual network, trained on CIFAR-100."""
