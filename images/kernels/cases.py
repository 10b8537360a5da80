"""Each kernel as torch runs it, with its count of operations and its definition in plain numpy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Case:
    inputs: tuple[Tensor, ...]
    kernel: Callable[..., Tensor]
    reference: Callable[..., Array]
    operations: int
    """A multiplication and an addition count as two."""


def matmul(rows: int, dtype: torch.dtype) -> Case:
    """`rows` inputs through a 1024 x 1024 layer. One row uses each weight once; many rows reuse it."""
    inputs = torch.randn(rows, 1024, dtype=dtype), torch.randn(1024, 1024, dtype=dtype) / 32
    return Case(inputs, torch.matmul, np.matmul, 2 * rows * 1024 * 1024)


def convolution(channels: int, dtype: torch.dtype) -> Case:
    """A 3 x 3 filter over 8 images of 34 x 34, with as many channels out as in."""
    images = torch.randn(8, channels, 34, 34, dtype=dtype)
    filters = torch.randn(channels, channels, 3, 3, dtype=dtype) / (9 * channels) ** 0.5

    def reference(images: Array, filters: Array) -> Array:
        patches = sliding_window_view(images, (3, 3), axis=(2, 3))  # (8, channels, 32, 32, 3, 3)
        result: Array = np.einsum("nchwij,ocij->nohw", patches, filters, optimize=True)
        return result

    inputs = tuple(x.contiguous(memory_format=torch.channels_last) for x in (images, filters))
    return Case(inputs, functional.conv2d, reference, 2 * 8 * 32 * 32 * filters.numel())


def attention(tokens: int, dtype: torch.dtype) -> Case:
    """8 heads of width 64. The count covers the two matrix products, and leaves out the softmax."""

    def reference(queries: Array, keys: Array, values: Array) -> Array:
        weights = np.exp(queries @ keys.swapaxes(2, 3) / 8)  # (1, 8, tokens, tokens)
        result: Array = weights / weights.sum(axis=3, keepdims=True) @ values
        return result

    inputs = tuple(torch.randn(1, 8, tokens, 64, dtype=dtype) for _ in range(3))
    return Case(inputs, functional.scaled_dot_product_attention, reference, 4 * 8 * tokens * tokens * 64)


KERNELS = {"matmul": matmul, "convolution": convolution, "attention": attention}
