"""The minibatch loop of the small training workloads, and their checkpoint."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from runtime.job import Job, point, progress, span
from runtime.torch_setup import log_weights

REPORTS = 40  # points on the learning curve, and digests of the weights


def fit(job: Job, model: nn.Module, examples: int, loss_of: Callable[[Tensor], Tensor]) -> None:
    """Minimise `loss_of(rows)` with one-cycle AdamW, then write model.safetensors."""
    epochs, batch_size, peak = (job.params[name] for name in ("epochs", "batch_size", "learning_rate"))
    # The order is drawn on the CPU, so that it is the same on every device. Ragged batches are dropped.
    whole = examples // batch_size * batch_size
    if not whole or epochs < 1:
        raise SystemExit(f"{epochs} epochs of {examples} examples hold no batch of {batch_size}.")
    batches = torch.cat([torch.randperm(examples)[:whole] for _ in range(epochs)]).view(-1, batch_size)
    steps = len(batches)

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=job.params["weight_decay"], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, peak, total_steps=steps, pct_start=0.2, anneal_strategy="linear"
    )
    model.train()
    log_weights(0, model)
    losses = []
    with span("train", items=batches.numel()):
        for step, rows in enumerate(batches.to(job.device), 1):
            loss = loss_of(rows)
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
            losses.append(loss.detach())
            if step % max(1, steps // REPORTS) == 0 or step == steps:
                mean = torch.stack(losses).mean().item()
                losses.clear()
                point("learning-curve", step, mean)
                progress(step, steps, f"loss {mean:.3f}")
                log_weights(step, model)
    save_weights(model, job.output / "model.safetensors")


def save_weights(model: nn.Module, path: Path) -> None:
    save_file({name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}, path)
