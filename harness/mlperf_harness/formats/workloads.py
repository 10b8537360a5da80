"""The schema of `workloads.yaml`."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from mlperf_harness.formats.base import Identifier, Model, RelativePath, Scalar
from mlperf_harness.formats.claims import Claim
from mlperf_harness.formats.limits import CLAIMS, GIB, STAGES
from mlperf_harness.formats.measures import Bound, Metric, QualityTarget, Series
from mlperf_harness.formats.stages import Axis, QualifiedName, StageShape
from mlperf_harness.formats.workspace import (
    AddedPackages,
    ParentFolders,
    PrintedOutput,
    StatedCheckout,
    TimingPatterns,
    Workdir,
    WorkingPath,
)

ProfileName = Literal["min", "max", "pro"]
PublicStatus = Literal["score-bearing", "performance-bearing", "systems-only", "experimental"]
PUBLIC_STATUSES = ("score-bearing", "performance-bearing")
PUBLIC_SCENARIOS = ("single_stream", "offline", "server")
Numerics = Literal["portable", "native"]
Device = Literal["cpu", "cuda"]
EngineKind = Literal["docker", "sandbox", "apptainer"]
DataMode = Literal["real", "micro-shard", "tiny", "synthetic", "random-weights", "none", "unspecified"]
ImageReference = Annotated[str, StringConstraints(pattern=r"^([a-z0-9][\w.:/-]*@)?sha256:[0-9a-f]{64}$")]
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Word = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Threads = Annotated[int, Field(ge=1, le=1024)]

_LONGEST_SECONDS = 1e8  # over three years
_UNITS = {
    "": 1,
    "k": 10**3,
    "m": 10**6,
    "g": 10**9,
    "t": 10**12,
    "ki": 2**10,
    "mi": 2**20,
    "gi": 2**30,
    "ti": 2**40,
}


def parse_size(value: Any) -> Any:
    """Bytes from `4GiB` or `500 MB`."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([kmgt]i?)?b?", value.strip().lower())
    if not match:
        raise ValueError("a size looks like 4GiB or 500MB")
    return int(float(match[1]) * _UNITS[match[2] or ""])


def _words(value: Any) -> Any:
    """A command line, as one string or a list in which numbers are words too."""
    if isinstance(value, str):
        line = value.replace("\\\n", "").strip()
        unquoted = re.sub(r"""\\.|'[^']*'|"(\\.|[^"\\])*\"""", "_", line, flags=re.DOTALL)
        words = tuple(shlex.split(line))
        if re.search(r"[&|;<>\n]", unquoted):
            raise ValueError("a command is one line, and is not run by a shell; write it as: bash -c '...'")
        return words
    if isinstance(value, list):
        return tuple(str(word) if type(word) in (int, float) else word for word in value)
    return value


def _one_or_many(value: Any) -> Any:
    return (value,) if isinstance(value, str) else tuple(value) if isinstance(value, list) else value


def _paths(value: Any) -> Any:
    """People write a folder as `runs/` or `./runs`."""
    paths = _one_or_many(value)
    if not isinstance(paths, tuple):
        return paths
    return tuple(path.removeprefix("./").rstrip("/") if isinstance(path, str) else path for path in paths)


Paths = Annotated[tuple[RelativePath, ...], BeforeValidator(_paths, json_schema_input_type=str | list[str])]
Size = Annotated[int, BeforeValidator(parse_size, json_schema_input_type=int | str)]
Many = BeforeValidator(_one_or_many, json_schema_input_type=str | list[str])
Words = Annotated[tuple[Word, ...], BeforeValidator(_words, json_schema_input_type=str | list[str | float])]


class StatedLimits(Model):
    """What a workload or a recipe says about the resources of each step."""

    memory: Size | None = Field(None, ge=16 * 2**20, le=2**50)
    """If it is not stated, an author's run gets the machine's memory."""
    shared_memory: Size = Field(GIB, ge=2**20, le=2**50)
    processes: int = Field(1024, ge=8, le=2**20)
    seconds: float | None = Field(None, gt=0, le=_LONGEST_SECONDS)
    """For each step. If it is not stated, an author's run has no time limit."""
    disk: Size = Field(0, ge=0)
    """Free space that a step needs for its own files. It is checked before the run starts."""

    def filled(self, memory: int, seconds: float = _LONGEST_SECONDS) -> "StatedLimits":
        """These limits, with the given values in place of those that are not stated."""
        return self.replace(memory=self.memory or memory, seconds=self.seconds or seconds)


class Limits(Model):
    """The numbers that an engine holds one container to. The defaults suit the harness's own containers."""

    memory: Size = 4 * GIB
    shared_memory: Size = GIB
    processes: int = 1024
    seconds: float = 3600
    disk: Size = 0


class Step(Model):
    """One container. Later steps read earlier ones' outputs at /inputs/outputs."""

    name: QualifiedName
    command: Words = Field(min_length=1)
    reads: tuple[Literal["train", "heldout"], ...] = ()
    """The parts of prepared datasets that it sees. Held-out labels cannot be named."""
    evaluation: bool = False
    """Whether it only derives raw outputs from a checkpoint, so that a grader may run it again."""


class Stage(StageShape):
    """A command that runs in a writable copy of its code, beside the outputs of the stages that it needs."""

    command: Words = Field(min_length=1)
    needs: Annotated[tuple[Identifier, ...], Many] = ()
    same: Annotated[tuple[Axis, ...], Many] = ()
    outputs: Paths = ()
    code: Paths | None = None
    """The files and folders of the workload's code that it sees. The default is all of them."""
    datasets: Annotated[tuple[Identifier, ...], Many] | None = None
    """Those of the workload's datasets that it sees. The default is all of them."""
    environment: str | None = None
    """In place of the workload's."""
    env: dict[VariableName, Scalar] = {}
    """Added to the workload's."""
    metrics: dict[Identifier, Metric] = {}
    """Measured in each instance. Their files count among its outputs."""


class Profile(Model):
    """`pro` starts from `max`, and states only what it changes."""

    datasets: tuple[Identifier, ...] | None = None
    """In place of the workload's."""
    data_mode: DataMode = "unspecified"
    seed: Seed = 0
    threads: Threads = 2
    numerics: Numerics | None = None
    params: dict[VariableName, Scalar | tuple[Scalar, ...]] = {}
    args: Words = ()
    """Appended to `command`."""
    target: float | None = None
    """The quality target of a profile other than `max`."""
    bounds: dict[str, Bound] = {}
    """In place of the named metrics' own."""
    limits: StatedLimits | None = None
    runtime_budget_seconds: float | None = Field(None, gt=0)
    axes: dict[VariableName, tuple[Scalar, ...]] = {}
    seeds: tuple[Seed, ...] = ()
    repeat: int = Field(1, ge=1)


class Public(Model):
    status: PublicStatus = "experimental"
    rationale: str = ""


class ModelCard(Model):
    name: str
    source: str = ""


class SharedCheckpoint(Model):
    """Trained weights, taken from a passing run of another workload."""

    workload: Identifier
    files: tuple[RelativePath, ...] = ("model.safetensors",)
    artifact_policy: str = ""


class BackendPolicy(Model):
    reference: str
    alternates: str = ""


class Workload(Model):
    title: str = ""
    suite: Identifier | None = None
    scenario: Identifier = "training"
    public: Public = Public()
    model: ModelCard | None = None
    backend_policy: BackendPolicy | None = None
    starter: bool = False
    """Whether `validate smoke` runs it."""

    environment: str | None = None
    cuda_environment: str | None = None
    extras: Annotated[tuple[Identifier, ...], Many] = ()
    """The environment's optional dependencies to install."""
    groups: Annotated[tuple[Identifier, ...], Many] | None = None
    """Its dependency groups to install. The default is what the file's own tool would install."""
    torch_build: Literal["cpu", "original"] = "cpu"
    """`original` keeps the wheel of torch that the environment names, even for a run on the CPU."""
    ignore_lock_files: bool = False
    """Whether to pass over another tool's lock file that lies beside the environment."""
    add: AddedPackages = AddedPackages()
    """Packages that the environment's file lacks, from PyPI and from conda-forge."""
    versions: str | None = None
    """A file of lines such as `numpy==2.1.3`: the versions to take where the environment leaves them open."""
    image: ImageReference | None = None
    code: Annotated[tuple[str, ...], Many] = (".",)
    """One folder, whose content is the code; or several files and folders, each under its own name."""
    keep: Annotated[tuple[RelativePath, ...], Many] = ()
    """Files and empty folders of the code to seal although they are hidden, or ignored by git."""
    checkout: StatedCheckout | None = None
    """What `git` answers in a run, in place of this folder's own repository."""
    only_imported: bool = False
    """Whether to leave out the Python files of `code` that no step imports."""
    command: Words | None = None
    """One step that runs in a writable copy of the code. Files that it writes there are its outputs."""
    workdir: Workdir = None
    """The folder of the code in which a command starts."""
    parent_folders: ParentFolders = 0
    """How many folders above the code a command may use. A dataset at `../data` brings one by itself."""
    folders: Annotated[tuple[WorkingPath, ...], Many] = ()
    """Further folders that the working copy has, empty. They may start with `../`."""
    printed: PrintedOutput | None = None
    """Keep what the command prints as an output."""
    timings: TimingPatterns = {}
    """For some outputs, a regular expression for their timings. Each gets a copy without them, in `_untimed/`."""
    steps: tuple[Step, ...] = ()
    stages: dict[Identifier, Stage] = Field({}, max_length=STAGES)
    env: dict[VariableName, Scalar] = {}
    datasets: Annotated[tuple[Identifier, ...], Many] = ()
    prepare_params: dict[VariableName, Scalar | tuple[Scalar, ...]] = {}
    outgrow_memory: bool = False
    """Set `params.files` by the MLPerf Storage sizing rule, from the memory limit and the params
    `record_bytes`, `batch_size` and `accelerators`."""
    shared_checkpoint: SharedCheckpoint | None = None
    quality_dependency: Identifier | None = None
    numerics: Numerics = "portable"
    limits: StatedLimits = StatedLimits()
    profiles: dict[ProfileName, Profile] = {}

    metrics: dict[Identifier, Metric] = {}
    quality_target: QualityTarget | None = None
    deterministic: Annotated[tuple[RelativePath, ...], Many] = ()
    """Outputs that should be the same bit for bit. Shell wildcards are allowed."""
    withhold: Annotated[tuple[RelativePath, ...], Many] = ()
    """Outputs that a package carries only as digests. Shell wildcards are allowed."""
    series: dict[Identifier, Series] = {}
    claims: dict[Identifier, Claim] = Field({}, max_length=CLAIMS)
    """What the paper says. If the workload has profiles, they are about `max`."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if bool(self.environment) == bool(self.image):
            raise ValueError("give either `environment` or `image`")
        if sum(map(bool, (self.command, self.steps, self.stages))) != 1:
            raise ValueError("give either `command` or `steps`, or else `stages`")
        commands = filter(None, [self.command, *(stage.command for stage in self.stages.values())])
        if any(re.match(r"[A-Za-z_]\w*=", command[0]) for command in commands):
            raise ValueError("a command is not run by a shell; set its variables under `env`")
        if self.steps and (self.workdir or self.parent_folders):
            raise ValueError("`workdir` and `parent_folders` go with `command`")
        if not self.command and any(profile.args for profile in self.profiles.values()):
            raise ValueError("`args` go with `command`; steps and stages take `params`")
        if len({step.name for step in self.steps}) < len(self.steps):
            raise ValueError("two steps have one name")
        named = [name for profile in self.profiles.values() for name in profile.bounds]
        if self.quality_target and self.quality_target.metric:
            named.append(self.quality_target.metric)
        if unknown := [name for name in named if name not in self.declared_metrics]:
            raise ValueError(f"the metric {unknown[0]!r} is not among `metrics`")
        if "max" in self.profiles and self.profiles["max"].target is not None:
            raise ValueError("the target of `max` is `quality_target.value`")
        return self

    @property
    def has_working_copy(self) -> bool:
        return not self.steps

    @property
    def declared_metrics(self) -> dict[str, Metric]:
        """Its own metrics and its stages', as they are written."""
        return self.metrics | {name: m for stage in self.stages.values() for name, m in stage.metrics.items()}

    def in_environment(self, environment: str) -> "Workload":
        """This workload as a stage sees it that has an environment of its own."""
        plain = {"image": None, "cuda_environment": None, "extras": (), "groups": None, "versions": None}
        return self.model_copy(update={"environment": environment, "add": AddedPackages(), **plain})

    def variants(self) -> list["Workload"]:
        """This workload in its own environment, and in that of each stage which has another."""
        others = {
            stage.environment: 1 for stage in self.stages.values() if stage.environment != self.environment
        }
        return [self, *map(self.in_environment, filter(None, others))]

    def all_datasets(self) -> tuple[str, ...]:
        """The datasets that any of the workload's profiles uses."""
        named = [name for profile in self.profiles.values() for name in profile.datasets or ()]
        return tuple(dict.fromkeys([*self.datasets, *named]))

    def profile(self, name: ProfileName) -> Profile | None:
        """A profile with what it inherits. A workload without `steps` that declares none runs the same at each."""
        if self.has_working_copy and not self.profiles:
            return Profile()
        own, base = self.profiles.get(name), self.profiles.get("max")
        if name != "pro" or own is None or base is None:
            return own
        changes = {field: getattr(own, field) for field in own.model_fields_set}
        return base.replace(
            **changes | {"params": base.params | own.params, "bounds": base.bounds | own.bounds}
        )


class Suite(Model):
    title: str


class WorkloadsFile(Model):
    lockfiles: str = "lockfiles"
    """The folder of this registry's locks."""
    suites: dict[Identifier, Suite] = {}
    workloads: dict[Identifier, Workload]
