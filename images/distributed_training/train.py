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
from runtime.checkpoints import save_weights
from runtime.classify import read_images, read_labels
from runtime.job import emit, point, progress, read_job, span
from runtime.training import shuffled_batches, stretches


def train(name: str, rank: int, ranks: int) -> nn.Module:
    """SGD with momentum. Rank 0's span is `name`, and it writes how far each weight moved."""
    job = torch_setup.start()  # the same seed, so every rank has the same weights and the same batches
    torch.set_num_threads(max(1, job.threads // ranks))
    part = job.datasets[0] / "train"
    images, labels = read_images(part).to(job.device), read_labels(part).to(job.device)
    model = perceptron(job.params["hidden"]).to(job.device)
    weights = parameters_to_vector(model.parameters()).detach()
    vector_to_parameters(weights, model.parameters())  # each parameter is now a view of `weights`
    start = weights.clone()
    optimizer = torch.optim.SGD([weights], momentum=0.9)
    batches, batch_size = shuffled_batches(job, len(images)), job.params["batch_size"]
    reporting, suffix = name == "train" and rank == 0, f"-rank-{rank}" if rank else ""

    if reporting:
        torch_setup.log_weights(0, model.state_dict())
    if ranks > 1:
        distributed.barrier()  # or the first exchange would count the wait for another rank to load
    for stretch in stretches(len(batches), range(len(batches))):  # the clock stops between them
        with span(name + suffix, items=len(stretch) * batch_size):
            for step in stretch:
                rows = batches[step].tensor_split(ranks)[rank]
                # Over the whole batch's size, so that adding the ranks' gradients gives the mean.
                loss = (
                    functional.cross_entropy(model(images[rows]), labels[rows], reduction="sum") / batch_size
                )
                weights.grad = parameters_to_vector(torch.autograd.grad(loss, list(model.parameters())))
                if name == "train":
                    with span("communicate" + suffix):
                        distributed.all_reduce(weights.grad)
                optimizer.param_groups[0]["lr"] = job.params["learning_rate"] * (1 - step / len(batches))
                optimizer.step()
        if rank == 0:
            line = f"rank 0 of {ranks}" if reporting else "one process"
            point("learning-curve", stretch.stop, loss.item() * batch_size / len(rows), line)
            progress(stretch.stop, len(batches), line)
        if reporting:
            torch_setup.log_weights(stretch.stop, model.state_dict())
    if rank == 0:
        np.save(job.output / f"{name}-change.npy", (weights - start).cpu().numpy())
    return model


def run_rank(rank: int, ranks: int, meeting_point: str) -> None:
    distributed.init_process_group("gloo", f"file://{meeting_point}/store", rank=rank, world_size=ranks)
    emit("rank", rank=rank)
    model = train("train", rank, ranks)
    if rank == ranks - 1:  # so the accuracy is one rank's, and the comparison of weights another's
        save_weights(model.state_dict(), read_job().output / "model.safetensors")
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
