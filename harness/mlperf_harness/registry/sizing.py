"""Rule 3.1.2 as exact arithmetic: how many files make a dataset too large to cache.

The checker, `storage size` and the storage-io workload all call `required_files`, so they cannot disagree.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

STEPS = 500
MEMORY_MULTIPLE = 5

Rounding = Literal["down", "up"]


@dataclass(frozen=True)
class Shape:
    """How a model's samples are stored and batched."""

    record_bytes: Fraction
    samples_per_file: int
    batch_size: int


@dataclass(frozen=True)
class Requirement:
    by_steps: int
    by_memory: int

    @property
    def files(self) -> int:
        return max(self.by_steps, self.by_memory)

    @property
    def binding(self) -> Literal["steps", "memory"]:
        return "memory" if self.by_memory > self.by_steps else "steps"


def required_files(
    shape: Shape, accelerators: int, memory_bytes: Fraction | int, rounding: Rounding
) -> Requirement:
    """The files that MLPerf Storage's rule 3.1.2 requires, by steps and by memory.

    `memory_bytes` is the sum over all hosts.
    """
    whole = math.ceil if rounding == "up" else math.floor
    return Requirement(
        by_steps=whole(Fraction(STEPS * shape.batch_size * accelerators, shape.samples_per_file)),
        by_memory=whole(MEMORY_MULTIPLE * memory_bytes / (shape.record_bytes * shape.samples_per_file)),
    )


def files_to_outgrow(memory_bytes: int, record_bytes: int, batch_size: int, accelerators: int) -> int:
    """The files, of one record each, that rule 3.1.2 asks for. All four numbers must be positive."""
    return required_files(
        Shape(Fraction(record_bytes), 1, batch_size), accelerators, memory_bytes, "up"
    ).files
