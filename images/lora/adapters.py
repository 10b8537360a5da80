"""Low-rank adaptation: a frozen weight W acts as W + BA, and only the thin A and B are trained."""

import hashlib

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nanogpt_train.model import GPT


class Adapted(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.lora_a = nn.Parameter(torch.randn(rank, base.in_features) / base.in_features**0.5)
        self.lora_b = nn.Parameter(torch.zeros(base.out_features, rank))  # so training starts from the base

    def forward(self, x: Tensor) -> Tensor:
        frozen: Tensor = self.base(x)
        return frozen + x @ self.lora_a.T @ self.lora_b.T


def add_adapters(model: GPT, rank: int) -> None:
    """Freeze the model, and wrap every linear layer of its blocks."""
    model.requires_grad_(False)
    for block in model.blocks:
        for name, layer in list(block.named_children()):
            if isinstance(layer, nn.Linear):
                setattr(block, name, Adapted(layer, rank))


def adapter_weights(model: GPT) -> dict[str, Tensor]:
    return {name: weight for name, weight in model.state_dict().items() if "lora_" in name}


def base_digests(model: GPT) -> NDArray[np.uint8]:
    """A row for each tensor that is no adapter: its SHA-256."""
    weights = [weight for name, weight in model.state_dict().items() if "lora_" not in name]
    return np.array([list(hashlib.sha256(w.cpu().numpy().tobytes()).digest()) for w in weights], np.uint8)
