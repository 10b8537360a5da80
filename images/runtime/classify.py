"""Train and evaluate any image classifier, on a dataset that was prepared as images.npy and labels.npy."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from runtime.fit import fit
from runtime.job import Job, span


def read_images(part: Path) -> Tensor:
    """Bytes (N, channels, height, width) as floats from 0 to 1."""
    return torch.from_numpy(np.load(part / "images.npy")).float().div_(255)


def read_labels(part: Path) -> Tensor:
    return torch.from_numpy(np.load(part / "labels.npy")).long()


def channels_last(model: nn.Module, device: str = "cpu") -> nn.Module:
    """oneDNN convolves this layout as it is, and would reorder the default one at every layer."""
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def train(job: Job, model: nn.Module) -> None:
    part = job.datasets[0] / "train"
    images, labels = read_images(part).to(job.device), read_labels(part).to(job.device)
    model = channels_last(model, job.device)

    def loss_of(rows: Tensor) -> Tensor:
        return functional.cross_entropy(model(images[rows]), labels[rows], label_smoothing=0.1)

    fit(job, model, len(images), loss_of)


@torch.no_grad()
def predict(model: nn.Module, images: Tensor, batch_size: int = 100) -> Tensor:
    """The likeliest class of each image."""
    return torch.cat([model(batch).argmax(1) for batch in torch.split(images, batch_size)]).to(
        "cpu", torch.uint8
    )


def evaluate(job: Job, model: nn.Module) -> None:
    """Write a class for each held-out image. Only the host has the labels."""
    model.load_state_dict(load_file(job.earlier / "model.safetensors"))
    images = read_images(job.datasets[0] / "heldout").to(job.device)
    with span("evaluate", items=len(images)):
        predictions = predict(channels_last(model, job.device).eval(), images)
    np.save(job.output / "predictions.npy", predictions.numpy())
