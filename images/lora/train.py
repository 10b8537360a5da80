"""Train adapters on text that the base model has never seen, and save only them."""

import numpy as np
from safetensors.torch import save_file

from lora.adapters import adapter_weights, add_adapters, base_digests
from nanogpt_train.model import load
from nanogpt_train.train import new_optimizer, train
from runtime.torch_setup import start


def main() -> None:
    job = start()
    model = load(job.checkpoint / "model.safetensors")
    add_adapters(model, job.params["rank"])
    model.to(job.device)
    train(model, new_optimizer(model), job)  # the GPT's own loop: only the adapters have gradients
    save_file(adapter_weights(model), job.output / "model.safetensors")
    np.save(job.output / "base_after_training.npy", base_digests(model))


if __name__ == "__main__":
    main()
