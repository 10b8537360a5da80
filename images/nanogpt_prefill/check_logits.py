"""Write each prompt's last logits from a plain forward pass, for the host to compare."""

import numpy as np
import torch

from nanogpt_inference.serving import read_prompts, reference_model
from runtime.torch_setup import start


@torch.inference_mode()
def main() -> None:
    job = start()
    np.save(job.output / "plain_logits.npy", reference_model(job)(read_prompts(job))[:, -1].numpy())


if __name__ == "__main__":
    main()
