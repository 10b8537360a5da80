"""Logistic regression on made-up points. Put your own experiment in its place."""

import argparse
import json
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=200)
options = parser.parse_args()

random = np.random.default_rng(options.seed)
points = random.normal(size=(4000, 20))
labels = points @ random.normal(size=20) + random.normal(size=4000) > 0
train, test = slice(0, 3000), slice(3000, None)

weights = np.zeros(20)
for _ in range(options.steps):
    error = 1 / (1 + np.exp(-points[train] @ weights)) - labels[train]
    weights -= 0.5 * points[train].T @ error / len(error)

accuracy = float(np.mean((points[test] @ weights > 0) == labels[test]))
print(f"held-out accuracy: {accuracy:.4f}")
np.save("weights.npy", weights)
Path("metrics.json").write_text(json.dumps({"accuracy": accuracy}))
