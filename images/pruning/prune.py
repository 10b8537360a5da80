"""Prune by each method at several sparsities, with no retraining, and time each pruned network."""

import torch
from torch import nn
from torch.optim.swa_utils import update_bn

from pruning.methods import METHODS
from resnet_fashion_train.model import load_resnet
from runtime import torch_setup
from runtime.checkpoints import save_weights
from runtime.classify import channels_last, predict, read_images, read_labels
from runtime.job import point, progress
from runtime.timing import seconds_per_call

job = torch_setup.start()
chosen, size, batch_size = (job.params[name] for name in ("sparsity", "sample_size", "batch_size"))
sparsities = sorted({chosen, *job.params["curve"]})
if not 0 < sparsities[0] <= sparsities[-1] < 1:
    raise SystemExit(f"Each sparsity must lie between 0 and 1, and these do not: {sparsities}.")

# No step has held-out labels, so the curve is drawn on a sample of the training images.
images, labels = read_images(job.datasets[0] / "train"), read_labels(job.datasets[0] / "train")
calibration, sample, sample_labels = images[:size], images[-size:], labels[-size:]


def measure(model: nn.Module, name: str, sparsity: float, lines: list[str]) -> None:
    model = channels_last(model)
    batch = images[:batch_size]
    seconds = seconds_per_call(name, lambda: model(batch), job.params["timing_seconds"])
    accuracy = (predict(model, sample) == sample_labels).float().mean().item()
    for line in lines:
        point("accuracy", sparsity, accuracy, line)
        point("latency", sparsity, 1000 * seconds, line)


dense = load_resnet(job.checkpoint / "model.safetensors")
save_weights(dense.state_dict(), job.output / "dense.safetensors")
measure(dense, "dense", 0, list(METHODS))

for done, sparsity in enumerate(sparsities, 1):
    for method, prune in METHODS.items():
        model = load_resnet(job.checkpoint / "model.safetensors")
        prune(model, sparsity)
        update_bn(torch.split(calibration, 100), model)  # pruning shifts what each normalisation sees
        if sparsity == chosen:
            save_weights(model.state_dict(), job.output / f"{method}.safetensors")
        measure(model, method if sparsity == chosen else f"{method}-{sparsity}", sparsity, [method])
    progress(done, len(sparsities), f"sparsity {sparsity}")
