"""A convolutional network with layer normalisation, trained with RMSProp. Both use `rsqrt`."""

import jax
import numpy as np
from examples import load

x, y = load(1, 8, 8)
key = jax.random.key(np.random.randint(2**31))
weights = [jax.random.normal(key, shape) / 10 for shape in ((4, 1, 3, 3), (144, 32), (32, 3))]


def loss(weights):
    features = jax.nn.relu(jax.lax.conv(x, weights[0], (1, 1), "VALID")).reshape(len(x), -1)
    hidden = jax.nn.tanh(jax.nn.standardize(features @ weights[1]))
    return -jax.nn.log_softmax(hidden @ weights[2])[np.arange(len(y)), y].mean()


@jax.jit
def step(weights, squares):
    slopes = jax.grad(loss)(weights)
    squares = [0.9 * square + 0.1 * slope**2 for square, slope in zip(squares, slopes, strict=True)]
    moves = [slope * jax.lax.rsqrt(square + 1e-8) for slope, square in zip(slopes, squares, strict=True)]
    return [weight - 1e-3 * move for weight, move in zip(weights, moves, strict=True)], squares


squares = [0 * weight for weight in weights]
for _ in range(100):
    weights, squares = step(weights, squares)
np.concatenate([np.ravel(weight) for weight in weights]).tofile("/out/weights")
