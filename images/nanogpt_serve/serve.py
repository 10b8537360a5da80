"""Serve requests that arrive at random, at rising rates.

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
        rates=[params["first_rate"] * params["rate_growth"] ** trial for trial in range(params["trials"])],
        queries=params["queries"],
        seconds=params["trial_seconds"],
        batch_size=params["batch_size"],
        give_up_latency=params["give_up_ms"] / 1000,
        seed=job.seed,
    )
    work.save(job)


if __name__ == "__main__":
    main()
