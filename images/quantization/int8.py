"""Post-training quantization: a real number is stored as an integer q, and means scale * (q - zero)."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from resnet_fashion_train.model import Block

ops = torch.ops.quantized

# Activations use 7 of their 8 bits. Without VNNI, x86 adds pairs of products in 16 bits, and would saturate.
LEVELS = 127


def fold_norms(model: nn.Module) -> nn.Module:
    """At inference a normalisation is affine, and merges into the convolution before it."""
    for parent in list(model.modules()):
        for (name, conv), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, next_name, nn.Identity())
    return model


def quantize(model: nn.Module, calibration: Tensor, weight_bits: int) -> dict[str, Tensor]:
    """A folded network's integer weights, and the range of each layer's output on the calibration images."""
    stored: dict[str, Tensor] = {}

    def observe(name: str, layer: nn.Module, inputs: object, output: Tensor) -> None:
        stored[f"{name}.range"] = torch.stack([output.min().clamp(max=0), output.max().clamp(min=1e-6)])

    hooks = []
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | Block):
            hooks.append(layer.register_forward_hook(partial(observe, name)))
        if isinstance(layer, nn.Conv2d | nn.Linear):
            # One scale for each output channel, which maps its largest weight to the largest integer.
            rows = layer.weight.flatten(1)
            scales = rows.abs().amax(1).clamp(min=1e-12) / (2 ** (weight_bits - 1) - 1)
            integers = (rows / scales[:, None]).round().to(torch.int8)
            stored[f"{name}.weight"], stored[f"{name}.scales"] = integers.view(layer.weight.shape), scales
            stored[f"{name}.bias"] = torch.zeros(len(rows)) if layer.bias is None else layer.bias.data
    model(calibration)
    for hook in hooks:
        hook.remove()
    return stored


class Int8Resnet(nn.Module):
    """The forward pass of resnet_fashion_train.model, in integers from the pixels to the logits."""

    def __init__(self, stored: Mapping[str, Tensor], layout: nn.Module, engine: str) -> None:
        super().__init__()
        torch.backends.quantized.engine = engine
        self.ranges = {k.removesuffix(".range"): v.tolist() for k, v in stored.items() if ".range" in k}
        self.packed = {}
        for name, layer in layout.named_modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                integers, scales, bias = (stored[f"{name}.{part}"] for part in ("weight", "scales", "bias"))
                zeros = torch.zeros(len(scales), dtype=torch.long)
                weight = torch._make_per_channel_quantized_tensor(integers, scales.double(), zeros, 0)
                self.packed[name] = (
                    ops.conv2d_prepack(weight, bias, layer.stride, layer.padding, layer.dilation, 1)
                    if isinstance(layer, nn.Conv2d)
                    else ops.linear_prepack(weight, bias)
                )

    def grid(self, name: str, relu: bool = False) -> tuple[float, int]:
        """The scale and the zero of a layer's output. After a ReLU, no level is spent on negatives."""
        low, high = (0, self.ranges[name][1]) if relu else self.ranges[name]
        scale = (high - low) / LEVELS
        return scale, round(-low / scale)

    def conv(self, name: str, x: Tensor, relu: bool = False) -> Tensor:
        y: Tensor = (ops.conv2d_relu if relu else ops.conv2d)(x, self.packed[name], *self.grid(name, relu))
        return y

    def forward(self, images: Tensor) -> Tensor:
        x = self.conv("0", torch.quantize_per_tensor(images, 1 / LEVELS, 0, torch.quint8), relu=True)
        for block in ("3", "4"):  # their places in the float network
            inner = self.conv(f"{block}.conv2", self.conv(f"{block}.conv1", x, relu=True))
            shortcut = self.conv(f"{block}.shortcut", x) if f"{block}.shortcut" in self.packed else x
            x = ops.add_relu(inner, shortcut, *self.grid(block))
        logits: Tensor = ops.linear(x.flatten(1), self.packed["6"], *self.grid("6"))
        return logits.dequantize()
