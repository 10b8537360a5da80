"""A perceptron whose training does not depend on how a batch is divided."""

from torch import nn


def perceptron(hidden: int) -> nn.Sequential:
    # Batch normalisation would see only one rank's share. ReLU's kink would magnify rounding differences.
    return nn.Sequential(nn.Flatten(), nn.Linear(784, hidden), nn.Tanh(), nn.Linear(hidden, 10))
