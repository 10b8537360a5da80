"""Answer each prompt in turn, and then show that the very model that was timed is a working one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from runtime import loadgen
from runtime.torch_setup import start
from smollm2_decode.model import generate, load, read_lines

CHECKED_PROMPTS = 16


def chat_prompt(tokenizer: Any, text: str) -> list[int]:
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False
    )
    return list(tokenizer.encode(chat, add_special_tokens=False))


def uncached_choices(model: Any, prompt: list[int], answer: list[int]) -> Tensor:
    """What one plain pass over prompt and answer picks at each position of the answer."""
    logits: Tensor = model(
        torch.tensor([prompt + answer[:-1]]), use_cache=False, logits_to_keep=len(answer)
    ).logits
    return logits[0].argmax(-1)


def token_losses(model: Any, passage: list[int]) -> Tensor:
    tokens = torch.tensor(passage)
    logits = model(tokens[None, :-1], use_cache=False).logits[0]
    return functional.cross_entropy(logits.float(), tokens[1:], reduction="none")


@torch.inference_mode()
def main() -> None:
    job = start()
    model, tokenizer = load(job)
    texts = read_lines(job, "prompts.txt")
    prompts = [chat_prompt(tokenizer, text) for text in texts]
    answers = torch.full((len(prompts), job.params["new_tokens"]), -1)

    def answer(queries: range) -> Iterator[int]:
        row = queries[0] % len(prompts)
        for position, token in enumerate(generate(model, [prompts[row]], job.params["new_tokens"])):
            answers[row, position] = token[0]
            yield 1

    loadgen.single_stream(answer, job.output / "queries.npy", job.params["queries"])
    for text, tokens in zip(texts[:4], answers, strict=False):
        print(ascii(text), "->", ascii(tokenizer.decode(tokens)))

    checked = answers[:CHECKED_PROMPTS]
    choices = [uncached_choices(model, prompts[row], tokens) for row, tokens in enumerate(checked.tolist())]
    np.save(job.output / "tokens.npy", checked.numpy())
    np.save(job.output / "uncached_tokens.npy", torch.stack(choices).numpy())
    passages = [tokenizer.encode(text, add_special_tokens=False) for text in read_lines(job, "passages.txt")]
    np.save(job.output / "losses.npy", torch.cat([token_losses(model, p) for p in passages]).numpy())


if __name__ == "__main__":
    main()
