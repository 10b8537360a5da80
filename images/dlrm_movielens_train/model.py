"""A small DLRM (Naumov et al., 2019): embeddings and dense features meet in pairwise dot products."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn


def table(used_rows: int, table_rows: int, width: int) -> nn.Embedding:
    """An embedding table whose ids reach only its first rows. The rest cost time, and change no result."""
    if table_rows < used_rows:
        raise SystemExit(f"`table_rows` is {table_rows}, and must be at least `used_rows`, {used_rows}.")
    weight = torch.zeros(table_rows, width)
    weight[:used_rows].uniform_(-0.02, 0.02)  # a rarely seen id should say little
    return nn.Embedding(table_rows, width, _weight=weight)


class Dlrm(nn.Module):
    def __init__(self, used_rows: int, table_rows: int, width: int) -> None:
        super().__init__()
        self.used_rows = used_rows
        self.users, self.items = table(used_rows, table_rows, width), table(used_rows, table_rows, width)
        self.bottom = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, width))
        self.top = nn.Sequential(nn.Linear(width + 3, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, ids: Tensor, counts: Tensor) -> Tensor:
        """The logit of a like, from the (N, 2) user and item ids and their (N, 2) numbers of ratings."""
        dense = self.bottom(counts.log1p() / 2 - 2)  # (N, width)
        user, item = self.users(ids[:, 0]), self.items(ids[:, 1])  # (N, width) each
        pairs = [(a * b).sum(1, keepdim=True) for a, b in ((user, item), (user, dense), (item, dense))]
        logits: Tensor = self.top(torch.cat([dense, *pairs], 1))  # (N, 1)
        return logits.squeeze(1)

    def used_weights(self) -> dict[str, Tensor]:
        """The weights without the rows that no id reaches, which would only make the files large."""
        weights = self.state_dict()
        return weights | {name: weights[name][: self.used_rows] for name in ("users.weight", "items.weight")}


def read_features(part: Path, device: str) -> tuple[Tensor, Tensor]:
    ids, counts = (torch.from_numpy(np.load(part / name)).to(device) for name in ("ids.npy", "counts.npy"))
    return ids, counts.float()
