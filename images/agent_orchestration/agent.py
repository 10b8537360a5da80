"""Retrieve notes, let the model call a tool, and let it answer: one task at a time, and then in batches."""

import re
import time

import numpy as np
import torch

from agent_orchestration.conversations import Conversations
from agent_orchestration.tools import call_tool, retrieve
from runtime.job import Job, point, span
from runtime.torch_setup import start
from smollm2_decode.model import load, read_lines

# A model this small follows examples better than instructions. It reads them once, for all tasks.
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

Notes:"""
CALL_TOKENS, ANSWER_TOKENS, NOTES = 12, 6, 2
NO_ANSWER = -1


def solve(job: Job, examples: Conversations, mode: str, batch_size: int) -> None:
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
                f" {' '.join(notes[n] for n in numbers)}\nQuestion: {question}\nCall:"
                for question, numbers in zip(batch, found, strict=True)
            ]
            with span(f"{mode}-read"):
                conversations = examples.copies(len(batch))
                conversations.read(texts)
            with span(f"{mode}-write"):
                calls, call_tokens = conversations.write_lines(CALL_TOKENS)
            with span(f"{mode}-tools"):
                results = [call_tool(call) for call in calls]
            with span(f"{mode}-read"):
                conversations.read([f"\nResult: {result}\nAnswer:" for result in results])
            with span(f"{mode}-write"):
                replies, reply_tokens = conversations.write_lines(ANSWER_TOKENS)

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
    examples = Conversations.opened_with(model, tokenizer, EXAMPLES)  # which also warms the model up
    solve(job, examples, "serial", 1)
    solve(job, examples, "batched", job.params["batch_size"])


if __name__ == "__main__":
    main()
