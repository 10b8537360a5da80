"""A GPT with rotary positions and a key-value cache.

In the shapes, B is the batch, T the new positions, S all positions so far, C the width, H the heads
and D the width of a head.
"""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

HEAD_WIDTH = 32


@dataclass(frozen=True)
class Shape:
    vocabulary: int
    context: int
    layers: int
    width: int


@dataclass
class Cache:
    """The keys and values of the first `length` positions. Lowering `length` forgets the rest."""

    tensors: Tensor  # layers, 2, B, H, context, D
    length: int = 0


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    """Turn each pair of channels by an angle that grows with position: dot products then see distance."""
    pairs = torch.view_as_complex(torch.unflatten(x.float(), -1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).to(x.dtype)


def attend(q: Tensor, k: Tensor, v: Tensor, kernel: str) -> Tensor:
    """Each of the T newest positions averages the values of itself and of those before it."""
    new, seen = q.shape[2], k.shape[2]
    if kernel == "fused" and new in (1, seen):  # the two cases that need no mask in memory
        return functional.scaled_dot_product_attention(q, k, v, is_causal=new > 1)
    visible = torch.ones(new, seen, dtype=torch.bool, device=q.device).tril(seen - new)  # T, S
    if kernel == "fused":
        return functional.scaled_dot_product_attention(q, k, v, visible)
    scores = q @ k.transpose(2, 3) / math.sqrt(HEAD_WIDTH)  # B, H, T, S
    return scores.masked_fill(~visible, -math.inf).softmax(-1) @ v


class Block(nn.Module):
    def __init__(self, width: int, kernel: str) -> None:
        super().__init__()
        self.kernel = kernel
        self.norm1 = nn.LayerNorm(width, bias=False)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)
        self.norm2 = nn.LayerNorm(width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor, turns: Tensor, cached: Tensor | None) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, -1, HEAD_WIDTH)).unbind(2)  # B, T, H, D
        q, k, v = (t.transpose(1, 2) for t in (rotate(q, turns), rotate(k, turns), v))  # B, H, T, D
        if cached is not None:
            new = x.shape[1]
            cached[0, :, :, -new:], cached[1, :, :, -new:] = k, v
            k, v = cached.unbind()  # B, H, S, D
        x = x + self.mix(attend(q, k, v, self.kernel).transpose(1, 2).flatten(2))  # B, T, C
        return torch.add(x, self.down(functional.relu(self.up(self.norm2(x)))))


class GPT(nn.Module):
    angles: Tensor

    def __init__(self, shape: Shape, attention: str = "fused") -> None:
        super().__init__()
        if attention not in ("fused", "plain"):
            raise SystemExit(f"`attention` is fused or plain, not {attention!r}.")
        if shape.width % HEAD_WIDTH:
            raise SystemExit(f"`width` must be a multiple of {HEAD_WIDTH}, and is {shape.width}.")
        self.shape = shape
        self.embed = nn.Embedding(shape.vocabulary, shape.width)
        nn.init.normal_(self.embed.weight, std=0.3)
        self.blocks = nn.ModuleList(Block(shape.width, attention) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width, bias=False)
        self.head = nn.Linear(shape.width, shape.vocabulary, bias=False)
        speeds = 1000 ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
        angles = torch.outer(torch.arange(shape.context), speeds)[:, None]  # context, 1, D/2
        self.register_buffer("angles", torch.stack([angles.cos(), angles.sin()], -1), persistent=False)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """The logits of what follows each of `tokens`, which continue the cache if there is one."""
        start = cache.length if cache else 0
        stop = start + tokens.shape[1]
        if stop > self.shape.context:
            raise SystemExit(f"{stop} tokens do not fit the model's context of {self.shape.context}.")
        turns = torch.view_as_complex(self.angles[start:stop].float())
        x = self.embed(tokens)  # B, T, C
        for layer, block in enumerate(self.blocks):
            x = block(x, turns, cache.tensors[layer, :, :, :, :stop] if cache else None)
        if cache:
            cache.length = stop
        logits: Tensor = self.head(self.norm(x))  # B, T, vocabulary
        return logits

    def new_cache(self, batch: int) -> Cache:
        layers, heads = self.shape.layers, self.shape.width // HEAD_WIDTH
        return Cache(self.embed.weight.new_empty(layers, 2, batch, heads, self.shape.context, HEAD_WIDTH))


def save(model: GPT, path: Path) -> None:
    # One key, because safetensors writes several in a random order, which would change the file's hash.
    save_file(model.state_dict(), path, metadata={"shape": json.dumps(asdict(model.shape))})


def load(path: Path, attention: str = "fused") -> GPT:
    with safe_open(path, "pt") as file:
        model = GPT(Shape(**json.loads(file.metadata()["shape"])), attention)
    model.load_state_dict(load_file(path))
    return model
