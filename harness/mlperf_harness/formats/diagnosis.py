"""Why two runs of one recipe differ, as further runs under changed conditions showed it."""

from typing import Literal

from mlperf_harness.formats.base import Model

CauseKind = Literal[
    "clock",
    "addresses",
    "race",
    "race-or-addresses",
    "pids",
    "machine",
    "engine",
    "entropy",
    "gpu",
    "unknown",
]


class Cause(Model):
    kind: CauseKind
    results: tuple[str, ...]
    """The outputs and quality metrics that it changes. A `*` stands for a timestamp in a name."""
    explanation: str
    remedy: str


class Diagnosis(Model):
    runs: int
    """How many diagnostic runs were made. None of them is kept, or counts as evidence."""
    varied: tuple[str, ...] = ()
    """The outputs and quality metrics that differed between runs on this one machine."""
    causes: tuple[Cause, ...] = ()
    """Empty if nothing varied, or if nobody asked for the cause."""
