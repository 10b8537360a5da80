"""A deeper ResNet for photographs, in which an object may lie anywhere."""

from torch import nn

from resnet_fashion_train.model import Block


def resnet(width: int, channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, width, 3, stride=2, padding=1, bias=False),  # (N, width, 16, 16)
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
        Block(width, width, stride=1),
        Block(width, 2 * width, stride=2),  # (N, 2 width, 8, 8)
        Block(2 * width, 4 * width, stride=2),  # (N, 4 width, 4, 4)
        nn.AvgPool2d(4),
        nn.Flatten(),
        nn.Linear(4 * width, 100),  # (N, 100)
    )
