"""Read a part of a text that prepare/characters.py has split."""

import numpy as np
import torch

from runtime.job import Job


def read_tokens(job: Job, part: str) -> torch.Tensor:
    return torch.from_numpy(np.load(job.datasets[0] / part / "tokens.npy")).long()


def read_alphabet(job: Job, part: str) -> str:
    return (job.datasets[0] / part / "alphabet.txt").read_text("utf-8")
