"""A run folder whose files are as they were signed."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.events import (
    EVENT,
    Event,
)
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Report, StepRecord
from mlperf_harness.host.console import say
from mlperf_harness.host.files import read_bytes
from mlperf_harness.results.plan import Plan, stage_lock, stored_plan
from mlperf_harness.results.scoring.raw import RawOutputs, StepLog
from mlperf_harness.results.signed_folder import SignedFolder, check_seal
from mlperf_harness.trust.runs import InspectedRun, SignedRun, reuse_problem, source_problem


@dataclass(frozen=True)
class Run:
    """Its signer said all this. Whether it is true is for `grade` and `reproduce` to find."""

    path: str
    """How findings and tables name it."""
    sealed: SignedFolder

    @property
    def folder(self) -> Path:
        return self.sealed.folder

    @cached_property
    def report(self) -> Report:
        return self.sealed.read(Report, "report.json")

    @cached_property
    def recipe(self) -> Recipe:
        return self.sealed.read(Recipe, "recipe/recipe.json")

    @cached_property
    def signed(self) -> SignedRun:
        """This run as the plain value that the rules in `trust` take."""
        statement = self.sealed.signed
        return SignedRun(
            self.path,
            statement.digest,
            statement.fingerprint,
            self.recipe,
            self.report,
            self.sealed.files,
            self.withheld,
        )

    @cached_property
    def inspected(self) -> InspectedRun:
        """`signed`, together with what the run's event logs and pages hold."""
        from mlperf_harness.results.pages.compare import compare_pages

        events = {}
        for step in self.report.steps:
            with suppress(InputError):  # a rule that needs these events then fails
                events[step.name] = read_events(self.folder / f"logs/{step.name}.events.jsonl")
        pages = compare_pages(self.folder, self.report)
        return InspectedRun(**vars(self.signed), events=events, pages=pages, packages=self._package_names())

    def _package_names(self) -> set[str]:
        """What is installed in any of its environments, on the platform that it ran on."""
        platform, names = self.report.image.platform, set[str]()
        own = {stage.locks[platform] for stage in self.recipe.stages.values() if platform in stage.locks}
        for path in (f"locks/{platform}.json", *map(stage_lock, own)):
            with suppress(CheckError, InputError):  # an existing image has no lock
                names.update(package.name for package in self.sealed.read(Lock, f"recipe/{path}").packages)
        return names

    @cached_property
    def outputs(self) -> dict[str, str]:
        return self.signed.outputs

    @property
    def withheld(self) -> frozenset[str]:
        """The outputs that its package carries only as digests."""
        return frozenset(n.removeprefix("outputs/") for n in self.sealed.withheld if n.startswith("outputs/"))

    @cached_property
    def upstream(self) -> "Run | None":
        """The run that trained this one's checkpoint. Raises CheckError unless it is the one named."""
        return open_source(self.folder, self.path, self.recipe) if self.recipe.checkpoint else None

    def plan(self) -> Plan:
        return stored_plan(self.recipe, self.folder / "recipe")

    def raw(self, labels: Mapping[str, Path]) -> RawOutputs:
        return raw_outputs(self.folder, self.report.steps, labels)


def open_source(folder: Path, path: str, recipe: Recipe) -> Run:
    """The run in a run folder's recipe/upstream, which must be the source of the recipe's checkpoint."""
    folder, path = folder / "recipe/upstream", f"{path}/recipe/upstream"
    sealed = check_seal(folder, path, enclosed=True)[0] if folder.is_dir() else None
    if sealed is None or sealed.kind != "run":
        raise CheckError("The checkpoint's source run is missing, or was changed after it was signed.")
    source = Run(path, sealed)
    if problem := source_problem(recipe, source.signed):
        raise CheckError(problem)
    return source


def reusable_runs(folders: Iterable[Path], signers: Collection[str]) -> Iterator[Run]:
    """The earlier runs that may stand in for new runs of their recipes. It says why each other one may not."""
    for folder in filter(Path.is_dir, folders):
        try:
            sealed, findings = check_seal(folder, folder.name)
            if sealed is None or sealed.kind != "run":
                raise CheckError(findings[-1].message)
            run = Run(folder.name, sealed)
            if problem := reuse_problem(run.signed, signers):
                raise CheckError(problem)
        except (CheckError, InputError) as error:
            say(f"The earlier run {folder} is refused: {error.message}")
        else:
            yield run


def earlier_folders(output_dir: Path, recipe: Recipe) -> list[Path]:
    """The folders in `output_dir` that are named for the recipe's workload and profile, newest first."""
    return sorted(output_dir.glob(f"{recipe.workload}-{recipe.profile}-*/"), reverse=True)


def raw_outputs(folder: Path, steps: Iterable[StepRecord], labels: Mapping[str, Path]) -> RawOutputs:
    logs = tuple(
        StepLog(
            name=step.name,
            seconds=step.seconds,
            events=read_events(folder / f"logs/{step.name}.events.jsonl"),
            stdout=folder / f"logs/{step.name}.stdout.log",
        )
        for step in steps
    )
    return RawOutputs(folder / "outputs", labels, logs)


def read_events(path: Path) -> tuple[Event, ...]:
    events = []
    for number, line in enumerate(read_bytes(path, 2 * limits.LOG_BYTES).splitlines(), 1):
        try:
            events.append(EVENT.validate_json(line))
        except ValidationError as error:
            raise InputError(f"{path.name}:{number} is not an event.") from error
    return tuple(events)
