"""`data/self-check.json`: what `seal` checked before it made a package. It is the author's word, and no verdict."""

from typing import Literal

from pydantic import Field

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.reproduction import Verdict

SELF_CHECK = "data/self-check.json"


class ListedOutput(Model):
    name: str
    deterministic: bool
    reason: str = ""
    """Why a rerun is not compared with it."""


class SelfCheck(Model):
    schema_: Literal["mlperf-edu/self-check/1"] = Field("mlperf-edu/self-check/1", alias="schema")
    verdict: Verdict | None = None
    """That of the author's own rerun. None if there was none."""
    rerun: str = ""
    """How the rerun's conditions differed, such as `on 1 core in place of 2`."""
    outputs: tuple[ListedOutput, ...] = ()
    quality_metrics: tuple[str, ...] = ()
    performance_metrics: tuple[str, ...] = ()
