"""What a validation answers."""

from pathlib import Path

from mlperf_harness.findings.model import Check
from mlperf_harness.model import Model
from mlperf_harness.registry.measures import ReferenceProtocol
from mlperf_harness.registry.workloads import ProfileName
from mlperf_harness.report.model import NOTICE, Baseline, CheckpointProvenance
from mlperf_harness.score.model import Quality


class DatasetTerms(Model):
    id: str
    license_status: str
    public_release_status: str | None


class Validated(Model):
    workload: str
    profile: ProfileName
    path: Path | None = None
    passed: bool = False
    problems: tuple[str, ...] = ()
    status: str
    public: bool = False
    reused: bool = False
    """Whether an interrupted validation had made it."""
    data_mode: str | None = None
    quality: Quality | None = None
    seconds: float | None = None
    runtime_budget_seconds: float | None = None
    datasets: tuple[DatasetTerms, ...] = ()
    reference_protocol: ReferenceProtocol | None = None
    verified_baseline: Baseline | None = None
    checkpoint_provenance: CheckpointProvenance | None = None


class Validation(Check):
    notes: tuple[str, ...] = (NOTICE,)
    preset: str
    runs: tuple[Validated, ...]
