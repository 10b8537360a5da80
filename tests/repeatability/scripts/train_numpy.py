"""A two-layer network, whose matrix products are large enough for OpenBLAS to share among threads."""

import numpy as np
from examples import load

x, labels = load(700)
y = np.eye(3, dtype=np.float32)[labels]
first, second = (np.random.randn(*shape).astype(np.float32) / 20 for shape in ((700, 24), (24, 3)))
for _ in range(100):
    hidden = np.tanh(x @ first)
    scores = np.exp(hidden @ second)
    error = (scores / scores.sum(axis=1, keepdims=True) - y) / len(x)
    first -= 0.05 * x.T @ (error @ second.T * (1 - hidden**2))
    second -= 0.05 * hidden.T @ error
np.concatenate([first.ravel(), second.ravel()]).tofile("/out/weights")
