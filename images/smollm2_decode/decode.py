"""Answer each prompt in turn, and then show that the very model that was timed is a working one."""

from collections.abc import Iterator
from typing import Any

import torch

from runtime import loadgen
from runtime.torch_setup import start
from smollm2_decode.checks import save_answers, save_losses
from smollm2_decode.model import generate, load, read_lines

CHECKED_PROMPTS = 16


def chat_prompt(tokenizer: Any, text: str) -> list[int]:
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True, tokenize=False
    )
    return list(tokenizer.encode(chat, add_special_tokens=False))


@torch.inference_mode()
def main() -> None:
    job = start()
    model, tokenizer = load(job)
    texts = read_lines(job, "prompts.txt")
    prompts = [chat_prompt(tokenizer, text) for text in texts]
    answers = torch.full((len(prompts), job.params["new_tokens"]), -1)

    def answer(queries: range) -> Iterator[int]:
        row = queries[0] % len(prompts)
        prompt = torch.tensor([prompts[row]])
        for position, token in enumerate(generate(model, prompt, job.params["new_tokens"])):
            answers[row, position] = token[0]
            yield 1

    loadgen.single_stream(answer, job.output / "queries.npy", job.params["queries"])
    for text, tokens in zip(texts[:4], answers, strict=False):
        print(ascii(text), "->", ascii(tokenizer.decode(tokens)))

    save_answers(job, model, prompts[:CHECKED_PROMPTS], answers[:CHECKED_PROMPTS])
    save_losses(job, model, tokenizer)


if __name__ == "__main__":
    main()
