"""`report.json`. It names no signer, so that a result can be signed afresh."""

from typing import Literal

from pydantic import AwareDatetime, Field

from mlperf_harness.formats.base import (
    Digest,
    Hex256,
    Identifier,
    Model,
    RelativePath,
    Scalar,
    optional,
)
from mlperf_harness.formats.claims import ClaimResult
from mlperf_harness.formats.datasets import Dossier
from mlperf_harness.formats.machine import Allowance, Host, Machine
from mlperf_harness.formats.measures import ReferenceProtocol
from mlperf_harness.formats.recipe import Params, Platform
from mlperf_harness.formats.scores import Measurement, Plot, Quality
from mlperf_harness.formats.stages import QualifiedName
from mlperf_harness.formats.workloads import (
    DataMode,
    Device,
    EngineKind,
    Numerics,
    ProfileName,
    Public,
    StatedLimits,
)
from mlperf_harness.formats.workspace import Checkout

NOTICE = (
    "This is an educational result, not an official MLPerf submission."
    " This project is not endorsed by MLCommons."
)

Enforcement = Literal["kernel", "harness", "none"]
"""Who holds a limit: the kernel at once, the harness by watching and killing, or nobody."""


class LimitHolders(Model):
    memory: Enforcement
    processes: Enforcement
    shared_memory: Enforcement
    seconds: Enforcement = "harness"


class Isolation(Model):
    """What a probe container of the engine was seen to have."""

    no_network: bool
    read_only_inputs: bool
    read_only_image: bool
    no_capabilities: bool
    no_new_privileges: bool
    system_call_filter: bool


class EngineRecord(Model):
    name: EngineKind
    implementation: str
    """Such as `Docker 27.1.2, rootless` or `bubblewrap 0.11.1`."""
    enforced: LimitHolders
    isolation: Isolation | None = optional(None)


class ImageRecord(Model):
    digest: Digest
    platform: Platform
    layers: tuple[Digest, ...] = ()
    origin: Literal["built", "package", "existing"] = "built"
    """Built from the lock; built on a package layer that a package carried; or pinned but not rebuildable."""
    emulated: bool = False


class StageRecord(Model):
    """What went into one instance of a stage, and what came out."""

    digest: Digest
    """Of all that determines its outputs, its inputs included."""
    inputs: Digest
    """Of the names and hashes of the outputs that it was given."""
    outputs: dict[RelativePath, Hex256]
    undeclared: dict[RelativePath, Hex256] = optional({})
    """What else it wrote, by its name among the run's outputs. No other stage sees that."""
    image: ImageRecord
    checkout: Checkout | None = optional(None)
    """What git told it, if it asked. That is no part of its digest."""
    reused: bool = False
    """Whether an earlier run executed it. Its times are then that run's."""


class StepRecord(Model):
    """One container, timed by the host."""

    name: QualifiedName
    host: str
    """The id of its record in `machine.hosts`."""
    seconds: float = Field(ge=1e-6, le=1e8)
    peak_memory_bytes: int | None = None
    ranks: tuple[int, ...] = ()
    """The ranks that ran in it, and so on its host."""
    allowance: Allowance | None = None
    links: dict[str, str] = optional({})
    """The symbolic links that it left among its outputs, and where each pointed. No result holds a link."""
    files_read: tuple[RelativePath, ...] = optional(())
    """The sealed files, other than source, that it read or copied in its working copy. At most 200 are named."""
    more_files_read: int = optional(0, ge=0)
    """How many more there were."""
    recomputed: tuple[RelativePath, ...] = optional(())
    """The scored or deterministic outputs that equal a sealed file, and were written before it was ever opened."""
    predating: tuple[RelativePath, ...] = optional(())
    """The scored or deterministic outputs whose date lies before the step, as that of an unpacked file does."""
    asked_git: bool = optional(False)
    """Whether it asked git about the recipe's `checkout`, so that its outputs may depend on that."""
    stage: StageRecord | None = optional(None)


class Performance(Model):
    seconds: float
    """The sum of the steps' times."""
    peak_memory_bytes: int | None = None
    metrics: dict[str, float | None] = {}


class FileRecord(Model):
    name: RelativePath
    sha256: Hex256
    blake3: Hex256
    bytes: int


class DatasetRecord(Dossier):
    id: Identifier
    files: tuple[FileRecord, ...]
    copies: tuple[FileRecord, ...] = optional(())
    """In a folder that is pinned by one hash, the files that equal one of the run's outputs or sealed files."""


class WeightsRecord(Model):
    step: int
    digest: str


class Baseline(Model):
    """Computed from signed reference evidence, never declared."""

    profile: ProfileName = "max"
    metric: str
    aggregation: str
    value: float
    seeds: tuple[int, ...]
    values: tuple[float, ...]


class CheckpointProvenance(Model):
    source_workload: str
    source_run_selector: str
    source_statement_digest: Digest
    source_quality_metric: str | None
    source_quality_value: float | None
    target: float | None
    target_basis: str | None
    reference_runs: int | None
    verified_baseline: Baseline | None
    artifact_policy: str
    files: dict[RelativePath, Hex256]


class SweepGrid(Model):
    """All that a sweep planned: each combination of the axes' values, with each seed, `repeat` times."""

    axes: dict[str, tuple[Scalar, ...]]
    seeds: tuple[int, ...]
    repeat: int = Field(ge=1)


class SweepPoint(Model):
    sweep: str
    """The id that all runs of one sweep share."""
    axes: dict[str, Scalar]
    repetition: int
    planned: SweepGrid | None = optional(None)
    """Signed with each run, so that a reader can tell which runs were left out. Version 1 lacks it."""


class Report(Model):
    tolerates_unknown_keys = True

    schema_: Literal["mlperf-edu/report/1", "mlperf-edu/report/2"] = Field(
        "mlperf-edu/report/2", alias="schema"
    )
    """Its version is that of its recipe."""
    notice: str = NOTICE
    workload: Identifier
    title: str = ""
    profile: ProfileName
    scenario: str
    public: Public
    passed: bool
    problems: tuple[str, ...] = ()
    quality: Quality
    metrics: tuple[Measurement, ...]
    performance: Performance

    seed: int
    threads: int
    numerics: Numerics
    device: Device
    data_mode: DataMode
    params: Params
    limits: StatedLimits
    execution_digest: Digest
    harness: str
    started: AwareDatetime
    """To the microsecond, since it tells which of two runs is the newer. Version 1 has whole seconds."""
    engine: EngineRecord
    image: ImageRecord
    machine: Machine
    steps: tuple[StepRecord, ...]
    datasets: tuple[DatasetRecord, ...]

    deterministic_outputs: dict[RelativePath, Hex256]
    content_digests: dict[RelativePath, Hex256] = optional({})
    """Of those outputs without their known metadata, if it may be a reference run, whose outputs are not kept."""
    weights: tuple[WeightsRecord, ...] = ()
    plots: tuple[Plot, ...] = ()
    claims: tuple[ClaimResult, ...] = optional(())

    reference_protocol: ReferenceProtocol | None = None
    verified_baseline: Baseline | None = None
    shared_checkpoint: str | None = None
    quality_dependency: str | None = None
    checkpoint_provenance: CheckpointProvenance | None = None
    sweep: SweepPoint | None = None


class Observation(Model):
    """What the machine that ran a recipe saw for itself."""

    started: AwareDatetime
    host: Host
    other_hosts: tuple[Host, ...] = optional(())
    """The instances of stages may have run on several."""
    engine: EngineRecord
    image: ImageRecord
    steps: tuple[StepRecord, ...]
    datasets: tuple[DatasetRecord, ...]
