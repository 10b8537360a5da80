"""Read a dataset that was prepared as images.npy and labels.npy, and evaluate any classifier on it."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from runtime.checkpoints import saved_weights
from runtime.job import Job


def read_images(part: Path) -> Tensor:
    """Bytes (N, channels, height, width) as floats from 0 to 1."""
    return torch.from_numpy(np.load(part / "images.npy")).float().div_(255)


def read_labels(part: Path) -> Tensor:
    return torch.from_numpy(np.load(part / "labels.npy")).long()


def channels_last(model: nn.Module, device: str = "cpu") -> nn.Module:
    """oneDNN convolves this layout as it is, and would reorder the default one at every layer."""
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


@torch.no_grad()
def predict(model: nn.Module, images: Tensor, batch_size: int = 100) -> Tensor:
    """The likeliest class of each image."""
    return torch.cat([model(batch).argmax(1) for batch in torch.split(images, batch_size)]).to(
        "cpu", torch.uint8
    )


def evaluate(job: Job, model: nn.Module) -> None:
    """Write a class for each held-out image, from each checkpoint. Only the host has the labels."""
    images = read_images(job.datasets[0] / "heldout").to(job.device)
    model = channels_last(model, job.device).eval()
    for weights, path in saved_weights(job, "predictions.npy"):
        model.load_state_dict(weights)
        np.save(path, predict(model, images).numpy())
