"""Train twice from one seed: on gloo ranks that each take a share of every batch, then in one process.

The mean of the shares' gradients is the whole batch's gradient, so the two differ only by rounding.
"""

import tempfile

import numpy as np
import torch
from torch import distributed, multiprocessing, nn
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from distributed_training.model import perceptron
from runtime import torch_setup
from runtime.classify import read_images, read_labels
from runtime.fit import REPORTS, save_weights, shuffled_batches
from runtime.job import emit, point, progress, read_job, span


def train(name: str, rank: int, ranks: int) -> nn.Module:
    """SGD with momentum. Rank 0's span is `name`, and it writes how far each weight moved."""
    job = torch_setup.start()  # the same seed, so every rank has the same weights and the same batches
    torch.set_num_threads(max(1, job.threads // ranks))
    part = job.datasets[0] / "train"
    images, labels = read_images(part).to(job.device), read_labels(part).to(job.device)
    model = perceptron(job.params["hidden"]).to(job.device)
    weights = parameters_to_vector(model.parameters()).detach()
    vector_to_parameters(weights, model.parameters())  # each parameter is now a view of `weights`
    start, velocity = weights.clone(), torch.zeros_like(weights)
    batches = shuffled_batches(job, len(images))
    reporting, suffix = name == "train" and rank == 0, f"-rank-{rank}" if rank else ""

    if reporting:
        torch_setup.log_weights(0, model)
    if ranks > 1:
        distributed.barrier()  # or the first exchange would count the wait for another rank to load
    with span(name + suffix, items=batches.numel()):
        for step, batch in enumerate(batches, 1):
            rows = batch.tensor_split(ranks)[rank]
            # Over the whole batch's size, so that adding the ranks' gradients gives the mean.
            loss = functional.cross_entropy(model(images[rows]), labels[rows], reduction="sum") / len(batch)
            gradient = parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))
            if name == "train":
                with span("communicate" + suffix):
                    distributed.all_reduce(gradient)
            velocity.mul_(0.9).add_(gradient)
            weights.sub_(velocity, alpha=job.params["learning_rate"] * (1 - (step - 1) / len(batches)))
            if rank == 0 and (step % max(1, len(batches) // REPORTS) == 0 or step == len(batches)):
                line = f"rank 0 of {ranks}" if reporting else "one process"
                point("learning-curve", step, loss.item() * len(batch) / len(rows), line)
                progress(step, len(batches), line)
                if reporting:
                    torch_setup.log_weights(step, model)
    if rank == 0:
        np.save(job.output / f"{name}-change.npy", (weights - start).cpu().numpy())
    return model


def run_rank(rank: int, ranks: int, meeting_point: str) -> None:
    distributed.init_process_group("gloo", f"file://{meeting_point}/store", rank=rank, world_size=ranks)
    emit("rank", rank=rank)
    model = train("train", rank, ranks)
    if rank == ranks - 1:  # so the accuracy is one rank's, and the comparison of weights another's
        save_weights(model, read_job().output / "model.safetensors")
    distributed.destroy_process_group()


if __name__ == "__main__":
    params = read_job().params
    if not 1 <= params["ranks"] <= params["batch_size"]:
        raise SystemExit(f"ranks must be from 1 to the batch size, not {params['ranks']}.")
    # Forking saves each rank from importing torch. It is safe because torch has started no thread yet.
    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.start_processes(  # type: ignore[attr-defined, no-untyped-call]
            run_rank, (params["ranks"], folder), nprocs=params["ranks"], start_method="fork"
        )
    train("one-process", rank=0, ranks=1)
