"""Train on random windows of the text."""

import torch
from torch.nn import functional

from nanogpt_train.model import GPT, Shape, save
from nanogpt_train.text import read_alphabet, read_tokens
from runtime.job import Job, point, progress, span
from runtime.torch_setup import log_weights, start

REPORTS = 20


def fit(model: GPT, job: Job) -> None:
    """Train the parameters that are not frozen."""
    steps, batch_size = job.params["steps"], job.params["batch_size"]
    windows = read_tokens(job, "train").unfold(0, model.shape.context + 1, 1)  # every start, context + 1
    trained = [parameter for parameter in model.to(job.device).parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, betas=(0.9, 0.99), weight_decay=0.1, fused=True)

    log_weights(0, model)
    losses = []
    with span("train", items=steps * batch_size):
        for step in range(1, steps + 1):
            # Rise over the first twentieth of the steps, hold, and fall over the second half.
            share = min(20 * step / steps, 1, 2 * (steps + 1 - step) / steps)
            optimizer.param_groups[0]["lr"] = job.params["learning_rate"] * share
            batch = windows[torch.randint(len(windows), (batch_size,))].to(job.device)
            loss = functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()

            losses.append(loss.item())
            if step % max(1, steps // REPORTS) == 0 or step == steps:
                recent, losses = sum(losses) / len(losses), []
                point("learning-curve", step, recent)
                progress(step, steps, f"loss {recent:.3f}")
                log_weights(step, model)


def main() -> None:
    job = start()
    shape = Shape(
        vocabulary=len(read_alphabet(job, "train")),
        context=job.params["context"],
        layers=job.params["layers"],
        width=job.params["width"],
    )
    model = GPT(shape, job.params["attention"])
    fit(model, job)
    save(model, job.output / "model.safetensors")


if __name__ == "__main__":
    main()
