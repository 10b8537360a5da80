"""Split a dataset in MNIST's IDX format. Its test set is the held-out part.

With the parameters `normal` and `anomalies` it becomes an anomaly detection task: training sees only
the normal class, and a held-out label is 0 for that class and 1, 2, ... for the anomalous ones.
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from runtime.job import read_job
from runtime.splits import write_part


def read_idx(path: Path) -> NDArray[np.uint8]:
    """Two zero bytes, the element type, the number of dimensions, each dimension's size, and the data."""
    raw = path.read_bytes()
    shape = np.frombuffer(raw, ">u4", count=raw[3], offset=4)
    return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_split(folder: Path, name: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    images = read_idx(folder / f"{name}-images-idx3-ubyte")[:, None]  # (N, 1, 28, 28)
    return images, read_idx(folder / f"{name}-labels-idx1-ubyte")


job = read_job()
images, labels = read_split(job.datasets[0], "train")
test_images, test_labels = read_split(job.datasets[0], "t10k")

if "normal" in job.params:
    normal = labels == job.params["normal"]
    images, labels = images[normal], labels[normal]
    matches = test_labels[:, None] == [job.params["normal"], *job.params["anomalies"]]  # (N, classes)
    kept = matches.any(axis=1)
    test_images, test_labels = test_images[kept], matches[kept].argmax(axis=1).astype(np.uint8)

write_part(job, "train", images=images, labels=labels)
write_part(job, "heldout", images=test_images)
write_part(job, "labels", labels=test_labels)
