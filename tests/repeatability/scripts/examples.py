"""Training data with one file for each example, taken in the order in which the folder lists them."""

from pathlib import Path

import numpy as np


def load(*shape):
    numbers = np.array([int(path.name) for path in Path("examples").iterdir()], dtype=np.float32)
    noise = np.random.default_rng().normal(size=(len(numbers), *shape)).astype(np.float32)
    return (noise.T + numbers % 3 / 4).T.copy(), (numbers % 3).astype(np.int64)
