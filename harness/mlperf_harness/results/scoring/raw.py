"""What a scorer reads, and how it says that it can give no value."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats.events import Event
from mlperf_harness.formats.measures import Direction
from mlperf_harness.formats.scores import Measurement


class UnscorableError(Exception):
    """The outputs give no value for a metric. The message names no path of the host."""


@dataclass(frozen=True)
class StepLog:
    name: str
    seconds: float
    """From start to exit, on the host's clock."""
    events: tuple[Event, ...]
    stdout: Path

    @property
    def stderr(self) -> Path:
        return self.stdout.parent / f"{self.stdout.name.removesuffix('stdout.log')}stderr.log"


@dataclass(frozen=True)
class Convergence:
    """The headline metric through a training, and the target that it should reach."""

    checkpoints: tuple[Measurement, ...]
    """Each is named for the file that it was scored from."""
    final: float | None
    target: float
    better: Direction


@dataclass(frozen=True)
class RawOutputs:
    """All of it is untrusted, except the labels and the host's own times."""

    outputs: Path
    labels: Mapping[str, Path]
    """Each prepared dataset's folder of held-out labels."""
    steps: tuple[StepLog, ...]
    convergence: Convergence | None = None
    """Set by the host, for a time to the target."""
