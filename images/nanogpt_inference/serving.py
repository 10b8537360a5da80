"""Load the trained GPT for inference, and decode greedily with its cache."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nanogpt_train.model import GPT, load
from nanogpt_train.text import read_tokens
from runtime.job import Job

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def served_model(job: Job) -> GPT:
    if job.params["precision"] not in PRECISIONS:
        raise SystemExit(f"`precision` is one of {', '.join(PRECISIONS)}, not {job.params['precision']!r}.")
    model = load(job.checkpoint / "model.safetensors", job.params["attention"])
    return model.to(PRECISIONS[job.params["precision"]])


def reference_model(job: Job) -> GPT:
    """What answers are checked against: float32 and attention as the textbook writes it."""
    return load(job.checkpoint / "model.safetensors", "plain")


def read_prompts(job: Job) -> Tensor:
    """Stretches of the held-out text, evenly spread. Query n asks for prompt n modulo their number."""
    windows = read_tokens(job, "heldout").unfold(0, job.params["prompt_tokens"], 1)
    return windows[torch.linspace(0, len(windows) - 1, job.params["prompts"]).long()]


@dataclass
class Continuations:
    """The prompts, and the latest answer to each. One that was never answered stays at -1."""

    prompts: Tensor  # prompts, prompt_tokens
    answers: Tensor  # prompts, new_tokens

    @classmethod
    def of(cls, job: Job) -> "Continuations":
        return cls(read_prompts(job), torch.full((job.params["prompts"], job.params["new_tokens"]), -1))

    def decode(self, model: GPT, queries: range) -> Iterator[int]:
        """One pass over the prompts fills the cache. After that, each pass reads a single token."""
        rows = torch.tensor(queries) % len(self.prompts)
        tokens, cache = self.prompts[rows], model.new_cache(len(rows))
        for position in range(self.answers.shape[1]):
            tokens = model(tokens, cache)[:, -1:].argmax(-1)  # B, 1
            self.answers[rows, position] = tokens[:, 0]
            yield 1

    def save(self, job: Job) -> None:
        np.save(job.output / "tokens.npy", self.answers.short().numpy())
