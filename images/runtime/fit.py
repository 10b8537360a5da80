"""The minibatch loop of the small training workloads, and their checkpoint."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim.adamw import adamw

from runtime.job import Job, point, progress, span
from runtime.torch_setup import log_weights

REPORTS = 40  # points on the learning curve, and digests of the weights


def shuffled_batches(job: Job, examples: int) -> Tensor:
    """The rows of every step, as (steps, batch_size). Each epoch's ragged last batch is dropped."""
    epochs, batch_size = job.params["epochs"], job.params["batch_size"]
    if epochs < 1 or not 1 <= batch_size <= examples:
        raise SystemExit(f"{epochs} epochs of {examples} examples hold no batch of {batch_size}.")
    # Drawn on the CPU, so that the order is the same on every device.
    orders = [torch.randperm(examples)[: examples // batch_size * batch_size] for _ in range(epochs)]
    return torch.cat(orders).view(-1, batch_size).to(job.device)


def fit(job: Job, model: nn.Module, examples: int, loss_of: Callable[[Tensor], Tensor]) -> None:
    """Minimise `loss_of(rows)` with one-cycle AdamW, then write model.safetensors."""
    batches, peak = shuffled_batches(job, examples), job.params["learning_rate"]
    steps = len(batches)

    update = _adamw(list(model.parameters()), job.params["weight_decay"])
    model.train()
    log_weights(0, model)
    losses = []
    with span("train", items=batches.numel()):
        for step, rows in enumerate(batches, 1):
            loss = loss_of(rows)
            # One cycle: the rate climbs to its peak over the first fifth of the steps, then falls to 0.
            done = (step - 0.5) / steps
            update(loss, peak * min(done / 0.2, (1 - done) / 0.8))
            losses.append(loss.detach())
            if step % max(1, steps // REPORTS) == 0 or step == steps:
                mean = torch.stack(losses).mean().item()
                losses.clear()
                point("learning-curve", step, mean)
                progress(step, steps, f"loss {mean:.3f}")
                log_weights(step, model)
    save_weights(model, job.output / "model.safetensors")


def _adamw(weights: list[Tensor], decay: float) -> Callable[[Tensor, float], None]:
    """torch.optim.AdamW in its functional form, since the class spends seconds importing a compiler."""
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    counts = [weight.new_zeros(()) for weight in weights]

    def update(loss: Tensor, rate: float) -> None:
        for weight in weights:
            weight.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        gradients = [cast(Tensor, weight.grad) for weight in weights]
        with torch.no_grad():
            adamw(
                *(weights, gradients, means, squares, [], counts),
                lr=rate,
                beta1=0.9,
                beta2=0.99,
                eps=1e-8,
                weight_decay=decay,
                fused=True,
                amsgrad=False,
                maximize=False,
            )

    return update


def save_weights(model: nn.Module, path: Path) -> None:
    save_file({name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}, path)
