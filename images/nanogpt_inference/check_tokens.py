"""Write the tokens that greedy decoding picks with no cache, for the host to compare with the answers."""

import numpy as np
import torch

from nanogpt_inference.serving import read_prompts, reference_model
from runtime.torch_setup import start


@torch.inference_mode()
def main() -> None:
    job = start()
    prompts = read_prompts(job)
    answers = torch.from_numpy(np.load(job.earlier / "tokens.npy")).long()
    if answers.shape != (len(prompts), job.params["new_tokens"]) or answers.min() < 0:
        raise SystemExit("tokens.npy does not answer every prompt.")
    # One pass over prompt and answer gives the model's choice at every position. If each equals the
    # answer's token, the answer is the greedy one; and a tie that rounding breaks costs one token only.
    logits = reference_model(job)(torch.cat([prompts, answers[:, :-1]], 1))
    np.save(job.output / "uncached_tokens.npy", logits[:, prompts.shape[1] - 1 :].argmax(-1).short().numpy())


if __name__ == "__main__":
    main()
