"""Write what the host needs to tell that the timed model is SmolLM2, and that it gave the answers."""

from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from runtime.job import Job
from smollm2_decode.model import read_lines


def save_answers(job: Job, model: Any, prompts: list[list[int]], answers: Tensor) -> None:
    """Save the answers, and what a plain pass over prompt and answer picks at each of their positions."""
    if answers.min() < 0:
        raise SystemExit("Some prompts were never asked: `queries` is too small.")
    texts = [prompt + answer[:-1] for prompt, answer in zip(prompts, answers.tolist(), strict=True)]
    choices = []
    for _, batch in groupby(texts, key=len):  # texts of one length need no padding
        logits = model(torch.tensor(list(batch)), use_cache=False, logits_to_keep=answers.shape[1]).logits
        choices.append(logits.argmax(-1))
    np.save(job.output / "tokens.npy", answers.numpy())
    np.save(job.output / "uncached_tokens.npy", torch.cat(choices).numpy())


def save_losses(job: Job, model: Any, tokenizer: Any) -> None:
    """Save the loss at each token of the suite's passages."""
    losses = []
    for passage in read_lines(job, "passages.txt"):
        tokens = torch.tensor(tokenizer.encode(passage, add_special_tokens=False))
        logits = model(tokens[None, :-1], use_cache=False).logits[0]
        losses.append(functional.cross_entropy(logits.float(), tokens[1:], reduction="none"))
    np.save(job.output / "losses.npy", torch.cat(losses).numpy())
