"""What stands around a training loop: its batches, its schedule and its stopwatch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor

from runtime.checkpoints import Weights, save_checkpoint
from runtime.job import Job, point, progress, span
from runtime.torch_setup import log_weights

CHECKPOINTS = 8  # with the final weights. The time to train is known to within one of these parts.
REPORTS = 5 * CHECKPOINTS  # points on the learning curve, and digests of the weights


def shuffled_batches(job: Job, examples: int) -> Tensor:
    """The rows of every step, as (steps, batch_size). Each epoch's ragged last batch is dropped."""
    epochs, batch_size = job.params["epochs"], job.params["batch_size"]
    if epochs < 1 or not 1 <= batch_size <= examples:
        raise SystemExit(f"{epochs} epochs of {examples} examples hold no batch of {batch_size}.")
    # Drawn on the CPU, so that the order is the same on every device.
    orders = [torch.randperm(examples)[: examples // batch_size * batch_size] for _ in range(epochs)]
    return torch.cat(orders).view(-1, batch_size).to(job.device)


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak learning rate. It climbs to 1 over the first fifth of the steps, then falls to 0."""
    done = (step + 0.5) / steps
    return min(done / 0.2, (1 - done) / 0.8)


def cuts(steps: int, parts: int) -> set[int]:
    """How many steps are done at the end of each of some nearly equal parts."""
    return {steps * part // parts for part in range(1, parts + 1)} - {0}


def stretches(steps: int, chosen: range) -> list[range]:
    """Cut the chosen steps of a training at each place where a report is due."""
    ends = {end for end in cuts(steps, REPORTS) if end in chosen} | {chosen.start, chosen.stop}
    return [range(start, stop) for start, stop in pairwise(sorted(ends))]


@dataclass
class Monitor:
    """Times a loop. Now and then it stops the clock to report the loss, hash the weights and keep a checkpoint."""

    job: Job
    weights: Callable[[], Weights]
    steps: int
    losses: list[Tensor] = field(default_factory=list)

    def timed_steps(self, chosen: range | None = None) -> Iterator[int]:
        """Yield the steps, counted from 0. The loop calls `record`, and may skip a step or stop early."""
        chosen = range(self.steps) if chosen is None else chosen
        batch_size = self.job.params["batch_size"]
        keeps = self.job.params.get("keep_checkpoints", True)
        checkpoints = cuts(self.steps, CHECKPOINTS) - {self.steps} if keeps else set()
        log_weights(chosen.start, self.weights())
        for stretch in stretches(self.steps, chosen):
            with span("train") as tally:
                try:
                    for step in stretch:
                        tally.items += batch_size
                        yield step
                except GeneratorExit:  # the loop was left with `break`
                    return
                finally:
                    loss = self._take_mean_loss()
            if loss is not None:
                point("learning-curve", stretch.stop, loss)
                progress(stretch.stop, self.steps, f"loss {loss:.3f}")
            log_weights(stretch.stop, self.weights())
            if stretch.stop in checkpoints:
                save_checkpoint(self.job, self.weights(), samples=stretch.stop * batch_size)

    def record(self, loss: Tensor) -> None:
        self.losses.append(loss.detach())

    def _take_mean_loss(self) -> float | None:
        """The mean of the losses since the last report. Reading it also waits for a GPU to finish."""
        losses, self.losses = self.losses, []
        return torch.stack(losses).mean().item() if losses else None
