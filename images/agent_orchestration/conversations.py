"""A batch of conversations that keep their key-value cache, so that the model reads each token once."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

NO_TOKEN = -1


@dataclass
class Conversations:
    """In the shapes, B is the batch, T the new columns and S all columns so far."""

    model: Any
    tokenizer: Any
    cache: Any
    real: Tensor  # B, S: false where a row is padded to the length of another
    next_tokens: Tensor  # B: what the model would write now

    @classmethod
    def opened_with(cls, model: Any, tokenizer: Any, text: str) -> "Conversations":
        """One conversation that has read `text`."""
        cache = DynamicCache(config=model.config)
        opening = cls(model, tokenizer, cache, torch.zeros(1, 0, dtype=torch.bool), torch.tensor([NO_TOKEN]))
        opening.read([text])
        return opening

    def copies(self, count: int) -> "Conversations":
        """`count` conversations that each go on from this one."""
        cache = copy.deepcopy(self.cache)
        cache.batch_repeat_interleave(count)
        return Conversations(
            self.model, self.tokenizer, cache, self.real.repeat(count, 1), self.next_tokens.repeat(count)
        )

    def read(self, texts: list[str]) -> None:
        """Add a text to each conversation, all in one pass."""
        rows = [self.tokenizer.encode(text, add_special_tokens=False) for text in texts]
        longest = max(map(len, rows))
        self._step(torch.tensor([[NO_TOKEN] * (longest - len(row)) + row for row in rows]))

    def write_lines(self, most_tokens: int) -> tuple[list[str], Tensor]:
        """Let each conversation finish its line, at a pass for each token. Return the lines and their tokens."""
        written = torch.full((len(self.real), most_tokens), NO_TOKEN)
        writing = torch.ones(len(self.real), dtype=torch.bool)
        for position in range(most_tokens):
            writing &= torch.tensor(
                ["\n" not in self.tokenizer.decode([t]) for t in self.next_tokens.tolist()]
            )
            if not writing.any():
                break
            written[writing, position] = self.next_tokens[writing]
            self._step(written[:, position, None])  # a batch goes on until its longest line ends
        return [self.tokenizer.decode(row[row != NO_TOKEN]) for row in written], written

    def _step(self, tokens: Tensor) -> None:
        """One pass over B, T tokens. Padding takes a column of the cache, but no position and no attention."""
        self.real = torch.cat([self.real, tokens != NO_TOKEN], 1)
        logits = self.model(
            tokens.clamp(min=0),
            attention_mask=self.real,
            position_ids=self.real.cumsum(1)[:, -tokens.shape[1] :] - 1,
            past_key_values=self.cache,
            logits_to_keep=1,
        ).logits  # B, 1, vocabulary
        self.next_tokens = logits[:, 0].argmax(-1)
