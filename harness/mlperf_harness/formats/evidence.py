"""`evidence.json`: the signed index of a workload's reference runs."""

from typing import Literal

from pydantic import Field

from mlperf_harness.formats.base import Digest, Identifier, Model
from mlperf_harness.formats.recipe import Checkpoint
from mlperf_harness.formats.statement import ENVELOPE, SIGNER

INDEX, RERUN = "evidence.json", "carried-over"
KEPT_FILES = ("report.json", ENVELOPE, SIGNER)
"""Of each reference run, in `seed-<n>/`, and of the rerun that carried them over, in `carried-over/`."""


class EvidenceIndex(Model):
    schema_: Literal["mlperf-edu/evidence/1", "mlperf-edu/evidence/2"] = Field(
        "mlperf-edu/evidence/2", alias="schema"
    )
    recipe_version: int = 1
    """That of the recipes whose digests it holds."""
    workload: Identifier
    stands_for: dict[int, Digest] = Field(min_length=1)
    """The execution digest that each seed's run is evidence for."""
    scoring: Digest
    """Of how the quality metric is computed."""
    checkpoint: Checkpoint | None = None
    sources: dict[Identifier, Digest] = {}
    """The execution digests of the workloads that the checkpoint descends from."""
    carried_over: int | None = None
    """The seed that gave the same bits again, after the recipe changed."""
    earlier: tuple[Digest, ...] = ()
    """That seed's execution digest under each recipe that the evidence stood for before."""
