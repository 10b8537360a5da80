"""A small MobileNet (Howard et al., 2017)."""

from torch import nn


def separable(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    """Filter each channel alone, then mix the channels: about an eighth of a 3x3 convolution's arithmetic."""
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, stride, padding=1, groups=inputs, bias=False),
        nn.BatchNorm2d(inputs),
        nn.ReLU(inplace=True),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def mobilenet(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, width, 5, stride=2, padding=2, bias=False),  # (N, width, 14, 14)
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
        separable(width, width, stride=1),  # (N, width, 14, 14)
        separable(width, 2 * width, stride=2),  # (N, 2 width, 7, 7)
        separable(2 * width, 2 * width, stride=1),
        nn.Flatten(),
        nn.Linear(2 * width * 7 * 7, 10),  # (N, 10)
    )
