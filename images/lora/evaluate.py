"""Write the held-out losses of the checkpoint alone, and then with the adapters."""

import numpy as np
from safetensors.torch import load_file

from lora.adapters import adapter_weights, add_adapters, base_digests
from nanogpt_train.evaluate import heldout_losses
from nanogpt_train.model import load
from runtime.torch_setup import start


def main() -> None:
    job = start()
    model = load(job.checkpoint / "model.safetensors")
    np.save(job.output / "base_in_checkpoint.npy", base_digests(model))
    np.save(job.output / "base_losses.npy", heldout_losses(model, job))

    add_adapters(model, job.params["rank"])
    adapters = load_file(job.earlier / "model.safetensors")
    if adapters.keys() != adapter_weights(model).keys():
        raise SystemExit("model.safetensors must hold all the adapters, and nothing else.")
    model.load_state_dict(adapters, strict=False)
    np.save(job.output / "losses.npy", heldout_losses(model, job))


if __name__ == "__main__":
    main()
