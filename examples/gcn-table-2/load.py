"""Turn one of Planetoid's datasets into plain arrays, with every node in its place."""

import pickle
import sys
from pathlib import Path

import numpy as np

name = sys.argv[1]
folder = Path("data", name)


def read(part):
    with (folder / f"ind.{name}.{part}").open("rb") as file:
        return pickle.load(file, encoding="latin1")  # they were written by Python 2


neighbours = read("graph")
nodes, labelled = len(neighbours), len(read("y"))
test = np.loadtxt(folder / f"ind.{name}.test.index", dtype=np.int64)

# The files hold the nodes outside the test set in order, and the test nodes in the order of their index.
# A few of Citeseer's nodes are in neither. They keep no words, and belong to no split.
known, known_labels = read("allx").toarray(), read("ally").argmax(axis=1)
words, labels = np.zeros((nodes, known.shape[1]), np.float32), np.zeros(nodes, np.int64)
words[: len(known)], labels[: len(known)] = known, known_labels
words[test], labels[test] = read("tx").toarray(), read("ty").argmax(axis=1)

links = {(node, other) for node, others in neighbours.items() for other in others}
np.savez_compressed(
    f"graphs/{name}.npz",
    words=words,
    labels=labels,
    links=sorted(links | {(other, node) for node, other in links}),
    train=np.arange(labelled),
    validation=np.arange(labelled, labelled + 500),
    test=np.sort(test),
)
print(f"{name}: {nodes} nodes, {words.shape[1]} words, {labels.max() + 1} classes, {labelled} labelled")
