"""Serve requests that arrive at random, from a light load up to the most that the model can take.

Requests queue while the model is busy, and it then takes all that wait, up to `batch_size`. So the
batch grows with the load, and the cost of a request falls just when that is needed.
"""

from functools import partial

import torch

from nanogpt_inference.serving import Continuations, served_model
from runtime import loadgen
from runtime.torch_setup import start


@torch.inference_mode()
def main() -> None:
    job = start()
    params, work = job.params, Continuations.of(job)
    loadgen.server(
        partial(work.decode, served_model(job)),
        job.output / "queries.npy",
        bound=params["bound_ms"] / 1000,
        first_load=params["first_load"],
        lowest_rate=params["lowest_rate"],
        trials=params["trials"],
        queries=params["queries"],
        seconds=params["trial_seconds"],
        batch_size=params["batch_size"],
        seed=job.seed,
    )
    work.save(job)


if __name__ == "__main__":
    main()
