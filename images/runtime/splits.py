"""What a dataset's `prepare` script writes."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from runtime.job import Job


def write_part(job: Job, part: Literal["train", "heldout", "labels"], **arrays: NDArray[Any]) -> None:
    (job.output / part).mkdir(exist_ok=True)
    for name, array in arrays.items():
        np.save(job.output / part / f"{name}.npy", array)
