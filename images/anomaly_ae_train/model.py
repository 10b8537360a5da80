"""A dense autoencoder, small enough for a microcontroller's flash memory."""

from torch import Tensor, nn


def autoencoder(hidden: int, code: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(784, hidden),
        nn.ReLU(),
        nn.Linear(hidden, code),  # the bottleneck: too narrow to copy an arbitrary image through
        nn.Linear(code, hidden),
        nn.ReLU(),
        nn.Linear(hidden, 784),
        nn.Sigmoid(),
    )


def reconstruction_errors(model: nn.Module, pixels: Tensor) -> Tensor:
    """The mean squared error of each image: (N, 784) to (N,)."""
    rebuilt: Tensor = model(pixels)
    return (rebuilt - pixels).square().mean(1)
