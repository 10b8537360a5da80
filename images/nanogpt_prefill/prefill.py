"""Fill the cache for batches of prompts. Each weight is fetched once for all of a batch's tokens."""

from collections.abc import Iterator

import numpy as np
import torch

from nanogpt_inference.serving import read_prompts, served_model
from runtime import loadgen
from runtime.torch_setup import start


@torch.inference_mode()
def main() -> None:
    job = start()
    model, prompts = served_model(job), read_prompts(job)
    logits = torch.full((len(prompts), model.shape.vocabulary), torch.nan)

    def prefill(queries: range) -> Iterator[int]:
        rows = torch.tensor(queries) % len(prompts)
        logits[rows] = model(prompts[rows], model.new_cache(len(rows)))[:, -1].float()
        yield prompts.shape[1]

    loadgen.offline(prefill, job.output / "queries.npy", job.params["queries"], job.params["batch_size"])
    np.save(job.output / "logits.npy", logits.numpy())


if __name__ == "__main__":
    main()
