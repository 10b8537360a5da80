"""Retrieve notes, let the model call a tool, and let it answer: one task at a time, and then in batches."""

import re
import time
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agent_orchestration.tools import call_tool, retrieve
from runtime.job import Job, point, span
from runtime.torch_setup import start
from smollm2_decode.model import generate, load, read_lines

# A model this small follows examples better than instructions.
EXAMPLES = """\
Notes: The shop has 14 hats. The inn has 30 rooms.
Question: What is the product of the hats and the rooms?
Call: product(14, 30)
Result: 420
Answer: 420

Notes: The zoo has 25 owls. The bank has 11 safes.
Question: What is the sum of the owls and the safes?
Call: sum(25, 11)
Result: 36
Answer: 36

"""
CALL_TOKENS, ANSWER_TOKENS, NOTES = 10, 6, 2
NO_ANSWER = -1


def next_lines(model: Any, tokenizer: Any, texts: list[str], new_tokens: int) -> tuple[list[str], Tensor]:
    """The rest of each text's last line, and the tokens that the model wrote."""
    prompts = [tokenizer.encode(text, add_special_tokens=False) for text in texts]
    tokens = torch.stack(list(generate(model, prompts, new_tokens)), 1)  # B, new_tokens
    return [tokenizer.decode(row).partition("\n")[0] for row in tokens], tokens


def solve(job: Job, model: Any, tokenizer: Any, mode: str, batch_size: int) -> None:
    questions, notes = read_lines(job, "questions.txt"), read_lines(job, "notes.txt")
    retrieved, written, answers = [], [], []
    started = time.perf_counter()
    point("tasks-done", 0, 0, mode)
    with span(mode, items=len(questions)):
        for first in range(0, len(questions), batch_size):
            batch = questions[first : first + batch_size]
            with span(f"{mode}-retrieve"):
                found = [retrieve(question, notes, NOTES) for question in batch]
            texts = [
                f"{EXAMPLES}Notes: {' '.join(notes[n] for n in numbers)}\nQuestion: {question}\nCall:"
                for question, numbers in zip(batch, found, strict=True)
            ]
            with span(f"{mode}-generate"):
                calls, call_tokens = next_lines(model, tokenizer, texts, CALL_TOKENS)
            with span(f"{mode}-tools"):
                results = [call_tool(call) for call in calls]
            texts = [f"{t}{c}\nResult: {r}\nAnswer:" for t, c, r in zip(texts, calls, results, strict=True)]
            with span(f"{mode}-generate"):
                replies, reply_tokens = next_lines(model, tokenizer, texts, ANSWER_TOKENS)

            retrieved += found
            point("tasks-done", time.perf_counter() - started, len(retrieved), mode)
            written.append(torch.cat([call_tokens, reply_tokens], 1))
            for question, call, result, reply in zip(batch, calls, results, replies, strict=True):
                print(mode, ascii([question, call, result, reply]))
                number = re.search(r"\d{1,18}", reply)
                answers.append(int(number[0]) if number else NO_ANSWER)
    np.save(job.output / f"{mode}_notes.npy", retrieved)
    np.save(job.output / f"{mode}_tokens.npy", torch.cat(written).numpy())
    np.save(job.output / f"{mode}_answers.npy", answers)


@torch.inference_mode()
def main() -> None:
    job = start()
    model, tokenizer = load(job)
    next_lines(model, tokenizer, [EXAMPLES], 2)  # warm-up
    solve(job, model, tokenizer, "serial", 1)
    solve(job, model, tokenizer, "batched", job.params["batch_size"])


if __name__ == "__main__":
    main()
