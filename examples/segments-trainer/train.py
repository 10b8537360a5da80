"""Train a small GPT-2 on Python's help text with Hugging Face's Trainer. It resumes from its last checkpoint."""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=4, help="the full length, which sets the schedule")
parser.add_argument("--stop-after", type=int, help="save and exit after this epoch")
options = parser.parse_args()
set_seed(0)


class StopAfter(TrainerCallback):
    """Stops early. A smaller `num_train_epochs` would do so too, but would also shorten the schedule."""

    def on_epoch_end(self, args, state, control, **_):
        if round(state.epoch) == options.stop_after:
            control.should_training_stop = True


lines = torch.tensor(list("".join(topics.values()).encode()[:32_000])).view(-1, 32)  # (1000, 32) bytes
examples = [{"input_ids": line, "labels": line} for line in lines]
config = GPT2Config(
    vocab_size=256, n_positions=32, n_embd=48, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
)

trainer = Trainer(
    model=GPT2LMHeadModel(config),
    args=TrainingArguments(
        output_dir="checkpoints",
        num_train_epochs=options.epochs,
        per_device_train_batch_size=32,
        learning_rate=5e-3,
        warmup_steps=10,
        save_strategy="epoch",
        save_total_limit=1,
    ),
    train_dataset=examples[:900],
    callbacks=[StopAfter()],
)
trainer.train(resume_from_checkpoint=any(Path("checkpoints").glob("checkpoint-*")))
print(f"held-out loss {trainer.evaluate(examples[900:])['eval_loss']:.4f}")
