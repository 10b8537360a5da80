"""Answer the same prompts greedily and speculatively. The draft model changes the time, never the tokens."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nanogpt_inference.serving import Continuations, served_model
from nanogpt_train.model import GPT, load
from runtime import loadgen
from runtime.job import point
from runtime.torch_setup import start


def speculate(
    target: GPT, draft: GPT, prompt: Tensor, new_tokens: int, lookahead: int
) -> Iterator[tuple[list[int], int]]:
    """For each pass of the target: the tokens that it settled, and how many the draft had guessed."""
    text: list[int] = prompt.tolist()
    end = len(text) + new_tokens
    target_cache, draft_cache = target.new_cache(1), draft.new_cache(1)
    while len(text) < end:
        guesses: list[int] = []
        for _ in range(min(lookahead, end - len(text) - 1)):
            unread = torch.tensor([(text + guesses)[draft_cache.length :]])
            guesses.append(int(draft(unread, draft_cache)[0, -1].argmax()))

        unread = torch.tensor([(text + guesses)[target_cache.length :]])
        choices = target(unread, target_cache)[0, -len(guesses) - 1 :].argmax(-1).tolist()
        right = 0
        while right < len(guesses) and guesses[right] == choices[right]:
            right += 1
        # The target's own choice after the last right guess comes free. The caches forget wrong guesses.
        text += choices[: right + 1]
        target_cache.length = len(text) - 1
        draft_cache.length = min(draft_cache.length, len(text) - 1)
        yield choices[: right + 1], len(guesses)


@torch.inference_mode()
def main() -> None:
    job = start()
    target, draft = served_model(job), load(job.earlier / "model.safetensors")
    greedy, work = Continuations.of(job), Continuations.of(job)
    rounds: dict[int, list[tuple[int, int]]] = {}  # for each prompt: right guesses and all guesses

    def speculative(queries: range) -> Iterator[int]:
        row = queries[0] % len(work.prompts)
        answer, rounds[row] = [], []
        for tokens, guessed in speculate(
            target, draft, work.prompts[row], job.params["new_tokens"], job.params["lookahead"]
        ):
            answer += tokens
            rounds[row].append((len(tokens) - 1, guessed))
            yield len(tokens)
        work.answers[row] = torch.tensor(answer)

    loadgen.single_stream(partial(greedy.decode, target), job.output / "greedy.npy", job.params["queries"])
    loadgen.single_stream(speculative, job.output / "queries.npy", job.params["queries"])
    work.save(job)

    passes = np.concatenate(list(rounds.values()))
    accepted = [guess < right for right, guessed in passes for guess in range(guessed)]
    np.save(job.output / "accepted.npy", np.array(accepted))
    for depth in range(1, passes[:, 1].max() + 1):
        point("acceptance", depth, float(np.mean(passes[passes[:, 1] >= depth, 0] >= depth)))


if __name__ == "__main__":
    main()
