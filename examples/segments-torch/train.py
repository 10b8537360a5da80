"""Train a small network to guess the next character of Python's help text. It resumes from its last checkpoint."""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=6, help="the full length, which sets the schedule")
parser.add_argument("--stop-after", type=int, help="save and exit after this epoch")
parser.add_argument("--checkpoint", type=Path, default=Path("checkpoints/last.pt"))
options = parser.parse_args()
torch.manual_seed(0)

text = torch.tensor(list("".join(topics.values()).encode()[:40_000]))
windows = text.unfold(0, 9, 1)  # (windows, 9): eight characters, and the one that follows
train, held_out = windows.tensor_split([len(windows) * 9 // 10])

model = nn.Sequential(
    nn.Embedding(256, 16), nn.Flatten(), nn.Linear(128, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 256)
)
optimizer = torch.optim.Adam(model.parameters(), 5e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs)
parts, done = {"model": model, "optimizer": optimizer, "schedule": schedule}, 0

if options.checkpoint.exists():
    saved = torch.load(options.checkpoint)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    torch.set_rng_state(saved["generator"])
    done = saved["epoch"]

for epoch in range(done + 1, (options.stop_after or options.epochs) + 1):
    for batch in train[torch.randperm(len(train))].split(256):
        loss = nn.functional.cross_entropy(model(batch[:, :-1]), batch[:, -1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    schedule.step()
    states = {name: part.state_dict() for name, part in parts.items()}
    options.checkpoint.parent.mkdir(exist_ok=True)
    torch.save({**states, "generator": torch.get_rng_state(), "epoch": epoch}, options.checkpoint)

guesses = model.eval()(held_out[:, :-1]).argmax(1)
print(f"accuracy {(guesses == held_out[:, -1]).float().mean():.4f}")
