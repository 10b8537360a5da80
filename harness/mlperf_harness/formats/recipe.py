"""The recipe, as stored in `recipe/recipe.json`.

A recipe can come from a stranger. It therefore has no field that could name a host path, a network
or a privilege, and every path in it stays inside the folder that it is joined to.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mlperf_harness.formats.base import (
    Digest,
    Hex256,
    Identifier,
    Model,
    RelativePath,
    Scalar,
    Since,
    optional,
    value_digest,
    without_later_fields,
)
from mlperf_harness.formats.claims import Claim, chosen_metrics, require_plain_distance
from mlperf_harness.formats.datasets import Commit, DataFile, Dossier, FolderSummary, Repository
from mlperf_harness.formats.downloads import Download
from mlperf_harness.formats.limits import CLAIMS, CODE_FILES, DOWNLOADS, GIB, STAGES
from mlperf_harness.formats.measures import Metric, QualityTarget, Series
from mlperf_harness.formats.stages import Part, QualifiedName, StageShape, unfold
from mlperf_harness.formats.workloads import (
    DataMode,
    Device,
    ImageReference,
    Numerics,
    ProfileName,
    Public,
    Seed,
    StatedLimits,
    Step,
    Threads,
    VariableName,
    Word,
)
from mlperf_harness.formats.workspace import Checkout, ParentFolders, PrintedOutput, TimingPatterns

Platform = Literal["linux-64", "linux-aarch64"]
Params = dict[VariableName, Scalar | tuple[Scalar, ...]]


class CodeFile(Model):
    sha256: Hex256
    executable: bool = False


class HubModel(Model):
    repository: Repository
    commit: Commit
    revision: RelativePath
    """The branch, tag or commit that the author's code asks for."""


class Input(Model):
    """A dataset or model, pinned file by file."""

    id: Identifier
    dossier: Dossier
    files: tuple[DataFile, ...] = Field(min_length=1)
    prepare: RelativePath | None = None
    """The script, among the code, that splits it."""
    at: RelativePath | None = None
    single_file: bool = False
    """Whether `at` names its one file, and not its folder."""
    hub: HubModel | None = None
    writable: Annotated[bool, Since(2)] = optional(False)
    """Whether `at` holds a copy that the step may change, and not links to read-only files."""
    downloads: Annotated[tuple[Download, ...], Since(2)] = optional((), max_length=DOWNLOADS)
    """If set, a step gets the files by asking for these addresses, and does not find them in /inputs."""

    @model_validator(mode="after")
    def _folder_stands_alone(self) -> Self:
        if any(file.folder for file in self.files) and (self.files[1:] or self.hub or self.single_file):
            raise ValueError("a folder that is pinned by one hash must be the whole dataset")
        if self.downloads and (self.folder or self.prepare or self.at or self.hub):
            raise ValueError("pinned downloads are only served, and never placed or prepared")
        return self

    @property
    def folder(self) -> FolderSummary | None:
        """Set if its one file is the tar of a folder, which a workload sees unpacked."""
        return self.files[0].folder

    def identity(self) -> dict[str, Any]:
        """What a workload can observe of it."""
        later = {"writable": self.writable, "folder": self.folder and self.folder.model_dump(mode="json")}
        later["downloads"] = {download.request: download.identity() for download in self.downloads}
        return {
            "id": self.id,
            "files": {file.name: file.sha256 for file in self.files},
            "prepare": self.prepare,
            "at": self.at and [self.at, self.single_file],
            "hub": self.hub and self.hub.model_dump(),
        } | {name: value for name, value in later.items() if value}


class Checkpoint(Model):
    """Weights from another run. The run folder keeps that run, whole, in `recipe/upstream/`."""

    workload: Identifier
    files: dict[RelativePath, Hex256]
    statement: Digest
    """Of the source run's signed statement."""
    execution_digest: Digest
    """Of the source run."""
    artifact_policy: str = ""


class RecipeStage(StageShape):
    """A stage. What it does not state, it takes from its recipe."""

    command: tuple[Word, ...] = Field(min_length=1)
    code: tuple[RelativePath, ...] | None = optional(None)
    """The files and empty folders that it sees, by name."""
    datasets: tuple[Identifier, ...] | None = optional(None)
    env: dict[VariableName, Word] = optional({})
    locks: dict[Platform, Digest] = optional({})
    """Of an environment of its own. Each is `recipe/locks/<SHA-256>.json`."""
    layer_format: int | None = optional(None)


class Recipe(Model):
    schema_: Literal["mlperf-edu/recipe/1", "mlperf-edu/recipe/2"] = Field(
        "mlperf-edu/recipe/2", alias="schema"
    )
    """Its version chooses the execution digest, the launcher, the variables and the numerics."""
    workload: Identifier
    profile: ProfileName

    # What can change the outputs.
    layer_format: int = 1
    locks: dict[Platform, Digest] = {}
    """Of each lock's content. The locks are `recipe/locks/<platform>.json`."""
    image: ImageReference | None = None
    """An existing image, in place of locks: pinned, but not rebuildable."""
    code: dict[RelativePath, CodeFile]
    folders: Annotated[tuple[RelativePath, ...], Since(2)] = optional((), max_length=CODE_FILES)
    """Folders of the working copy that hold no sealed file."""
    steps: tuple[Step, ...] = Field(max_length=100)
    stages: Annotated[dict[Identifier, RecipeStage], Since(2)] = optional({}, max_length=STAGES)
    """In place of steps. Each instance runs as a recipe of one step, which `trust.stages` derives from this one."""
    part: Annotated[Part | None, Since(2)] = optional(None)
    """Set if only some of the instances run."""
    given: Annotated[dict[RelativePath, Hex256], Since(2)] = optional({})
    """In an instance's recipe, the outputs of the instances that it needs. They are `recipe/given/<SHA-256>`."""
    state: Annotated[RelativePath | None, Since(2)] = optional(None)
    """In a segment's recipe, its state. Given files that it leaves there unchanged count as written."""
    writable_code: bool = False
    workdir: Annotated[RelativePath | None, Since(2)] = optional(None)
    """The folder of the working copy in which a command starts."""
    parent_folders: Annotated[ParentFolders, Since(2)] = optional(0)
    """How many folders lie above the working copy. A path that starts with `_parent/` is in the first."""
    checkout: Annotated[Checkout | None, Since(2)] = optional(None)
    """What `git` answers in the run. It is no part of the execution digest, since few programs ever ask."""
    env: dict[VariableName, Word] = {}
    params: Params = {}
    prepare_params: Params = {}
    inputs: tuple[Input, ...] = ()
    checkpoint: Checkpoint | None = None
    seed: Seed
    threads: Threads
    numerics: Numerics
    device: Device = "cpu"

    # How the run is bounded, judged and described.
    limits: StatedLimits
    metrics: dict[QualifiedName, Metric] = {}
    quality_target: QualityTarget | None = None
    """Its value is this profile's target."""
    deterministic: tuple[RelativePath, ...] = ()
    withhold: Annotated[tuple[RelativePath, ...], Since(2)] = optional(())
    """Outputs that a package carries only as digests."""
    printed: Annotated[PrintedOutput | None, Since(2)] = optional(None)
    timings: Annotated[TimingPatterns, Since(2)] = optional({})
    series: dict[Identifier, Series] = {}
    claims: Annotated[dict[Identifier, Claim], Since(2)] = optional({}, max_length=CLAIMS)
    claims_aside: Annotated[str, Since(2)] = optional("", max_length=200)
    """Why the claims are not about this run, if they are not."""
    title: str = ""
    scenario: Identifier
    public: Public = Public()
    data_mode: DataMode
    quality_dependency: Identifier | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if bool(self.locks) == bool(self.image):
            raise ValueError("a recipe has either locks or an image")
        if (target := self.quality_target) and target.metric and target.metric not in self.metrics:
            raise ValueError(f"the quality metric {target.metric!r} is not among the metrics")
        steps = [step.name for step in self.steps]
        inputs = [item.id for item in self.inputs] + ["outputs", "checkpoint", "huggingface"]
        if len(set(steps)) < len(steps) or len(set(inputs)) < len(inputs):
            raise ValueError(
                "steps and datasets need distinct names, other than outputs, checkpoint and huggingface"
            )
        self._check_stages()
        if self.version < max(_EXECUTION_VALUES) and without_later_fields(self, self.version) != self:
            raise ValueError(f"it has fields that a recipe of version {self.version} cannot have")
        return self

    def _check_stages(self) -> None:
        if bool(self.steps) == bool(self.stages) or (self.stages and (self.given or not self.writable_code)):
            raise ValueError("a recipe has either steps, or stages in a working copy")
        if self.stages and (self.checkpoint or any(item.prepare for item in self.inputs)):
            raise ValueError(
                "stages take no shared checkpoint and no prepared dataset; make that work a stage"
            )
        if self.stages and self.printed:
            raise ValueError("`printed` goes with `command`; let a stage write a file: bash -c '... > FILE'")
        instances = unfold(self.stages)
        if part := self.part:
            needed = {group for name in part.run if name in instances for group in instances[name].needs}
            covered = {*part.run, *part.taken}
            if not instances.keys() >= covered or not all(map(covered.issuperset, needed)):
                raise ValueError("its part names an instance that it lacks, or lacks one that it needs")
        owners = {name: metric.instance for name, metric in self.metrics.items()}
        for name, owner in owners.items() if self.stages else ():
            if owner and (
                owner not in instances
                or not instances[owner].is_final
                or instances[owner].qualified(name.partition("/")[0]) != name
            ):
                raise ValueError(f"the metric {name} is not that of the instance {owner[:200]}")
        for name, claim in self.claims.items():
            try:
                sides = chosen_metrics(claim, owners, instances) if claim.metric else []
                for metric in (self.metrics[side[0]] for side in sides if side[0] in self.metrics):
                    require_plain_distance(claim, metric.unit)
            except ValueError as error:
                raise ValueError(f"the claim {name}: {error}") from error

    def step_names(self) -> list[str]:
        """The name of each container that it runs: its steps, or its stages' instances."""
        chosen = set(self.part.run) if self.part else None
        instances = (name for name in unfold(self.stages) if chosen is None or name in chosen)
        return [*(step.name for step in self.steps), *instances]

    @property
    def given_digests(self) -> set[str]:
        """The SHA-256 of each file that stands for an earlier stage's output."""
        taken = self.part.taken.values() if self.part else ()
        return {sha256 for files in (self.given, *taken) for sha256 in files.values()}

    @property
    def version(self) -> int:
        return int(self.schema_.rpartition("/")[2])

    def as_version(self, version: int) -> "Recipe":
        """This recipe as an earlier release would have written it, to compare with one that it did write."""
        if version == self.version:
            return self
        earlier: Recipe = without_later_fields(self, version)
        limits = self.limits.filled(4 * GIB, 3600) if version == 1 else self.limits  # its defaults
        return earlier.replace(schema_=f"mlperf-edu/recipe/{version}", limits=limits)

    @property
    def code_digest(self) -> str:
        return value_digest({name: [file.sha256, file.executable] for name, file in self.code.items()})

    def execution(self) -> dict[str, Any]:
        """The values that can change the outputs, and nothing else, by the name that a difference gets."""
        return _EXECUTION_VALUES[self.version](self)

    @property
    def execution_digest(self) -> str:
        return value_digest(self.execution())

    def differs_from(self, other: "Recipe") -> list[str]:
        """The names of the execution values in which two recipes differ."""
        ours, theirs = self.execution(), other.execution()
        return [
            name for name in ours | theirs if value_digest(ours.get(name)) != value_digest(theirs.get(name))
        ]


def _execution_1(recipe: Recipe) -> dict[str, Any]:
    return {
        "layer format": recipe.layer_format,
        "environment": recipe.image or recipe.locks,
        "code": recipe.code_digest,
        "steps": [[step.name, step.command, step.reads] for step in recipe.steps],
        "writable code": recipe.writable_code,
        "variables": recipe.env,
        "parameters": recipe.params,
        "prepare parameters": recipe.prepare_params,
        "data": [item.identity() for item in recipe.inputs],
        "checkpoint": recipe.checkpoint and recipe.checkpoint.files,
        "seed": recipe.seed,
        "threads": recipe.threads,
        "numerics": recipe.numerics,
        "device": recipe.device,
    }


def _execution_2(recipe: Recipe) -> dict[str, Any]:
    later = {"workdir": recipe.workdir, "parent folders": recipe.parent_folders, **_of_stages(recipe)}
    filled = {name: value for name, value in later.items() if value}
    return {"recipe version": 2, **_execution_1(recipe), "folders": recipe.folders, **filled}


def _of_stages(recipe: Recipe) -> dict[str, Any]:
    # A digest sorts keys, and the order of stages and of their lists gives each instance its place and name.
    stages = [[name, list(s.foreach), s.model_dump(mode="json")] for name, s in recipe.stages.items()]
    part = recipe.part and recipe.part.model_dump(mode="json")
    return {"stages": stages, "part": part, "earlier outputs": recipe.given, "state": recipe.state}


_EXECUTION_VALUES: Mapping[int, Callable[[Recipe], dict[str, Any]]] = {1: _execution_1, 2: _execution_2}
"""By the recipe's version. Signed reports hold digests of these, so a released version's entry never changes."""
