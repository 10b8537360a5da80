"""Train a character-level LSTM on a text file, and measure its loss on the last tenth."""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", type=Path)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--width", type=int, default=96)
parser.add_argument("--lr", type=float, default=1e-2)
options = parser.parse_args()
torch.manual_seed(options.seed)

text = torch.tensor(list(options.corpus.read_bytes()))
windows = text.unfold(0, 33, 32)  # (windows, 33): 32 inputs, and the same shifted by one
train, held_out = windows.tensor_split([len(windows) * 9 // 10])

embed = nn.Embedding(256, 32)
lstm = nn.LSTM(32, options.width, batch_first=True)
head = nn.Linear(options.width, 256)
model = nn.ModuleDict({"embed": embed, "lstm": lstm, "head": head})
optimizer = torch.optim.Adam(model.parameters(), options.lr)


def loss_on(batch: Tensor) -> Tensor:
    logits = head(lstm(embed(batch[:, :-1]))[0])  # (batch, 32, 256)
    return nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


for step in range(1, options.steps + 1):
    loss = loss_on(train[torch.randint(len(train), (32,))])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        print(f"step {step} loss {loss.item():.4f}")

with torch.no_grad():
    print(f"held-out loss {loss_on(held_out).item():.6f}")
torch.save(model.state_dict(), "checkpoints/model.pt")
