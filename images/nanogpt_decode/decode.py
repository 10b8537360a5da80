"""Continue one prompt at a time. Every weight is fetched again for each new token."""

from functools import partial

import torch

from nanogpt_inference.serving import Continuations, served_model
from nanogpt_train.text import read_alphabet
from runtime import loadgen
from runtime.torch_setup import start


@torch.inference_mode()
def main() -> None:
    job = start()
    work = Continuations.of(job)
    system = partial(work.decode, served_model(job))
    loadgen.single_stream(system, job.output / "queries.npy", job.params["queries"])
    work.save(job)

    alphabet = read_alphabet(job, "heldout")
    for prompt, answer in zip(work.prompts[:4], work.answers, strict=False):
        print(*(ascii("".join(alphabet[token] for token in part)) for part in (prompt, answer)), sep=" -> ")


if __name__ == "__main__":
    main()
