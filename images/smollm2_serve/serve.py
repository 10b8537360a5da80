"""Complete short phrases that arrive at random, as a keyboard's suggestions would.

A pass over the model reads every weight, however many requests it serves. Requests that queued while the
model was busy share the next passes, until arithmetic and not memory sets the limit.
"""

from collections.abc import Iterator

import torch

from runtime import loadgen
from runtime.torch_setup import start
from smollm2_decode.checks import save_answers, save_losses
from smollm2_decode.model import generate, load, read_lines


@torch.inference_mode()
def main() -> None:
    job = start()
    params = job.params
    model, tokenizer = load(job)
    text = tokenizer.encode(" ".join(read_lines(job, "passages.txt")), add_special_tokens=False)
    windows = torch.tensor(text).unfold(0, params["prompt_tokens"], 1)
    prompts = windows[torch.linspace(0, len(windows) - 1, params["prompts"]).long()]  # prompts, prompt_tokens
    answers = torch.full((len(prompts), params["new_tokens"]), -1)

    def complete(queries: range) -> Iterator[int]:
        rows = torch.tensor(queries) % len(prompts)
        for position, tokens in enumerate(generate(model, prompts[rows], params["new_tokens"])):
            answers[rows, position] = tokens
            yield 1

    loadgen.server(
        complete,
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
    save_answers(job, model, prompts.tolist(), answers)
    save_losses(job, model, tokenizer)
    for prompt, answer in zip(prompts[:4], answers, strict=False):
        print(ascii(tokenizer.decode(prompt)), "->", ascii(tokenizer.decode(answer)))


if __name__ == "__main__":
    main()
