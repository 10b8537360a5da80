"""SmolLM2 or a tiny stand-in for it, and greedy decoding with a key-value cache."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    ByT5Tokenizer,
    DynamicCache,
    LlamaConfig,
    logging,
)

from runtime.job import Job


class Projection(nn.Module):
    """A linear layer without bias, arranged for the few rows that decoding has.

    OpenBLAS copies a weight into blocks before each matrix product, which for few rows takes longer than
    the arithmetic. It copies a column-major weight faster, and for a matrix-vector product not at all.
    """

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = weight.detach().T.contiguous().T

    def forward(self, x: Tensor) -> Tensor:
        if x.numel() == x.shape[-1]:
            return torch.mv(self.weight, x.flatten()).view(*x.shape[:-1], -1)
        return x @ self.weight.T


def read_lines(job: Job, name: str) -> list[str]:
    """A file of the prompt suite."""
    return (job.datasets[0] / "heldout" / name).read_text("utf-8").splitlines()


def load(job: Job) -> tuple[Any, Any]:
    """The model and its tokenizer. With `stand_in`, random weights that read bytes: nothing is downloaded."""
    settings = {"dtype": job.params["precision"], "attn_implementation": job.params["attention"]}
    if job.params.get("stand_in"):
        tokenizer: Any = ByT5Tokenizer(extra_ids=0, chat_template="{{ messages[0].content }}")
        config = LlamaConfig(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            initializer_range=0.1,  # large enough for the context to change the answer
        )
        model = AutoModelForCausalLM.from_config(config, **settings)  # type: ignore[no-untyped-call]
    else:
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        tokenizer = AutoTokenizer.from_pretrained(job.datasets[1])
        model = AutoModelForCausalLM.from_pretrained(job.datasets[1], **settings)
    if model.dtype == torch.float32:  # other types do not go through OpenBLAS
        for name in [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]:
            model.set_submodule(name, Projection(model.get_submodule(name).weight))
    return model.eval(), tokenizer


def generate(model: Any, prompts: Tensor, new_tokens: int) -> Iterator[Tensor]:
    """Yield the next token of each of B prompts of one length, `new_tokens` times."""
    tokens, cache = prompts, DynamicCache(config=model.config)
    for _ in range(new_tokens):
        tokens = model(tokens, past_key_values=cache, logits_to_keep=1).logits.argmax(-1)  # B, 1
        yield tokens[:, 0]
