"""A two-layer graph convolutional network, softmax(A relu(A X W0) W1), with the settings of its paper.

The model `mlp` is the same network with the identity for A, so it sees no graph.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import sparse

HIDDEN, DROPOUT, L2, LEARNING_RATE, EPOCHS, PATIENCE = 16, 0.5, 5e-4, 0.01, 200, 10

dataset, model, seed = sys.argv[1:]
random = np.random.default_rng(int(seed))
graph = dict(np.load(f"graphs/{dataset}.npz"))
labels, nodes = graph["labels"], len(graph["labels"])

# X: (nodes, words), each row summing to one.
x = sparse.csr_array(graph["words"], dtype=np.float64)
x = sparse.csr_array(sparse.diags_array(1 / np.maximum(x.sum(axis=1), 1)) @ x)

# A: (nodes, nodes), the links and a loop at each node, divided by the root of the degree at both ends.
a = sparse.eye_array(nodes, format="csr")
if model == "gcn":
    a = a + sparse.csr_array((np.ones(len(graph["links"])), tuple(graph["links"].T)), shape=a.shape)
    scale = sparse.diags_array(a.sum(axis=1) ** -0.5)
    a = sparse.csr_array(scale @ a @ scale)


def glorot(rows, columns):
    bound = np.sqrt(6 / (rows + columns))
    return random.uniform(-bound, bound, (rows, columns))


def dropout_mask(shape):
    return (random.random(shape) >= DROPOUT) / (1 - DROPOUT)


def forward(inputs, mask=1.0):
    hidden = np.maximum(a @ (inputs @ weights[0]), 0) * mask  # (nodes, HIDDEN)
    logits = a @ (hidden @ weights[1])  # (nodes, classes)
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return hidden, exponentials / exponentials.sum(axis=1, keepdims=True)


def gradients():
    """Of the cross-entropy on the labelled nodes under dropout, with L2 on the first layer. A is symmetric."""
    inputs = sparse.csr_array((x.data * dropout_mask(x.nnz), x.indices, x.indptr), shape=x.shape)
    mask, train = dropout_mask((nodes, HIDDEN)), graph["train"]
    hidden, probabilities = forward(inputs, mask)
    error = np.zeros_like(probabilities)
    error[train] = probabilities[train]
    error[train, labels[train]] -= 1
    second = a @ error / len(train)
    first = a @ ((second @ weights[1].T) * mask * (hidden > 0))
    return inputs.T @ first + L2 * weights[0], hidden.T @ second


def evaluate(split):
    probabilities, truth = forward(x)[1][graph[split]], labels[graph[split]]
    loss = -np.log(probabilities[np.arange(len(truth)), truth]).mean() + L2 * (weights[0] ** 2).sum() / 2
    return loss, (probabilities.argmax(axis=1) == truth).mean()


weights = [glorot(x.shape[1], HIDDEN), glorot(HIDDEN, labels.max() + 1)]
means, squares = ([np.zeros_like(w) for w in weights] for _ in range(2))
losses, accuracies = [], []
for epoch in range(1, EPOCHS + 1):
    for weight, gradient, mean, square in zip(weights, gradients(), means, squares, strict=True):  # Adam
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        weight -= LEARNING_RATE * (mean / (1 - 0.9**epoch)) / (np.sqrt(square / (1 - 0.999**epoch)) + 1e-8)
    loss, accuracy = evaluate("validation")
    losses.append(loss)
    accuracies.append(accuracy)
    if epoch - 1 - np.argmin(losses) >= PATIENCE:  # the validation loss has not fallen for that long
        break

test_accuracy = evaluate("test")[1]  # the only look at the test nodes
out = Path(f"runs/{dataset}-{model}-{seed}")
out.mkdir(parents=True, exist_ok=True)
np.savez(out / "weights.npz", *weights)
(out / "scores.json").write_text(json.dumps({"test_accuracy": test_accuracy, "validation": accuracies}))
print(f"{dataset} {model}, seed {seed}: {test_accuracy:.1%} after {epoch} epochs")
