"""Split CIFAR-100's Python archive. Its members are pickles, which is why only a container opens them."""

import pickle
import tarfile

import numpy as np
from numpy.typing import NDArray

from runtime.job import read_job
from runtime.splits import write_part


def read_split(archive: tarfile.TarFile, name: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    member = archive.extractfile(f"cifar-100-python/{name}")
    if member is None:
        raise SystemExit(f"cifar-100-python/{name} is not a file.")
    split = pickle.load(member, encoding="latin1")  # Python 2 wrote it
    return split["data"].reshape(-1, 3, 32, 32), np.array(split["fine_labels"], np.uint8)


job = read_job()
with tarfile.open(job.datasets[0] / "cifar-100-python.tar.gz") as archive:
    images, labels = read_split(archive, "train")
    test_images, test_labels = read_split(archive, "test")

write_part(job, "train", images=images, labels=labels)
write_part(job, "heldout", images=test_images)
write_part(job, "labels", labels=test_labels)
