"""Train on random windows of the text. At `max` the held-out loss is about 1.77 nats a character."""

import torch
from torch.nn import functional

from nanogpt_train.model import GPT, Shape, save
from nanogpt_train.text import read_alphabet, read_tokens
from runtime.job import Job
from runtime.torch_setup import start
from runtime.training import Monitor


def new_model(job: Job) -> GPT:
    shape = Shape(
        vocabulary=len(read_alphabet(job, "train")),
        context=job.params["context"],
        layers=job.params["layers"],
        width=job.params["width"],
    )
    return GPT(shape, job.params["attention"]).to(job.device)


def new_optimizer(model: GPT) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return torch.optim.AdamW(trained, betas=(0.9, 0.99), weight_decay=0.1, fused=True)


def train(model: GPT, optimizer: torch.optim.Optimizer, job: Job, chosen: range | None = None) -> None:
    """Take all the steps of the training, or only the chosen ones."""
    steps, batch_size = job.params["steps"], job.params["batch_size"]
    windows = read_tokens(job, "train").unfold(0, model.shape.context + 1, 1)  # every start, context + 1
    monitor = Monitor(job, model.state_dict, steps)

    for step in monitor.timed_steps(chosen):
        batch = windows[torch.randint(len(windows), (batch_size,))].to(job.device)  # B, T + 1
        logits = model(batch[:, :-1])  # B, T, vocabulary
        loss = functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        # Rise over the first twentieth of the steps, hold, and fall over the second half.
        share = min(20 * (step + 1) / steps, 1, 2 * (steps - step) / steps)
        optimizer.param_groups[0]["lr"] = job.params["learning_rate"] * share
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        monitor.record(loss)


def main() -> None:
    job = start()
    model = new_model(job)
    train(model, new_optimizer(model), job)
    save(model, job.output / "model.safetensors")


if __name__ == "__main__":
    main()
