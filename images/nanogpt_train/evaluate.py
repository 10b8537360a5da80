"""Write the loss of every held-out character, under each checkpoint. The host takes the mean."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from nanogpt_train.model import GPT, load
from nanogpt_train.text import read_tokens
from runtime.checkpoints import saved_weights
from runtime.job import Job
from runtime.torch_setup import start


@torch.inference_mode()
def heldout_losses(model: GPT, job: Job) -> NDArray[np.float32]:
    """In nats, over windows that do not overlap, so each character is predicted exactly once."""
    model.to(job.device)
    tokens = read_tokens(job, "heldout").to(job.device)
    count, context = len(tokens) - 1, model.shape.context
    windows = functional.pad(tokens, (0, -count % context)).unfold(0, context + 1, context)
    losses = [
        functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten(), reduction="none")
        for batch in torch.split(windows, 32)
    ]
    return torch.cat(losses)[:count].cpu().numpy()


def main() -> None:
    job = start()
    model = load(job.earlier / "model.safetensors")
    for weights, path in saved_weights(job, "losses.npy"):
        model.load_state_dict(weights)
        np.save(path, heldout_losses(model, job))


if __name__ == "__main__":
    main()
