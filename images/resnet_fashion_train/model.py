"""A ResNet (He et al., 2016) of two blocks, sized to train in under a minute on two cores."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn


class Block(nn.Module):
    """Two convolutions that learn a correction to their input."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norm1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.norm2 = nn.BatchNorm2d(outputs)
        same_shape = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same_shape else nn.Conv2d(inputs, outputs, 1, stride, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.norm1(self.conv1(x)).relu_()
        y: Tensor = self.norm2(self.conv2(inner)).add_(self.shortcut(x))
        return y.relu_()


def resnet(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, width, 5, stride=2, padding=2, bias=False),  # (N, width, 14, 14)
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
        Block(width, width, stride=1),  # (N, width, 14, 14)
        Block(width, 2 * width, stride=2),  # (N, 2 width, 7, 7)
        # No global pooling: the images are centred, so where a feature lies says much about the class.
        nn.Flatten(),
        nn.Linear(2 * width * 7 * 7, 10),  # (N, 10)
    )


def load_resnet(path: Path) -> nn.Sequential:
    """A trained ResNet of whatever width the file holds, ready for inference."""
    weights = load_file(path)
    model = resnet(width=len(weights["0.weight"]))
    model.load_state_dict(weights)
    return model.eval().requires_grad_(False)
