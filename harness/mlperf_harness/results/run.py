"""A run folder whose files are as they were signed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.events import (
    _EVENT,
    Event,
)
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Report, StepRecord
from mlperf_harness.host.files import read_bytes
from mlperf_harness.results.plan import Plan, pinned_files, stored_plan
from mlperf_harness.results.scoring.raw import RawOutputs, StepLog
from mlperf_harness.results.signed_folder import SignedFolder, check_seal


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
    def outputs(self) -> dict[str, str]:
        """The SHA-256 of each output, from the files and never from the report."""
        files = self.sealed.files
        return {name.removeprefix("outputs/"): files[name] for name in files if name.startswith("outputs/")}

    @cached_property
    def upstream(self) -> "Run | None":
        """The run that trained this one's checkpoint. Raises CheckError unless it is the one named."""
        if (checkpoint := self.recipe.checkpoint) is None:
            return None
        folder, path = self.folder / "recipe/upstream", f"{self.path}/recipe/upstream"
        sealed = check_seal(folder, path)[0] if folder.is_dir() else None
        if sealed is None or sealed.kind != "run":
            raise CheckError("The checkpoint's source run is missing, or was changed after it was signed.")
        source = Run(path, sealed)
        named = (checkpoint.statement, checkpoint.workload, checkpoint.execution_digest)
        if (sealed.signed.digest, source.recipe.workload, source.recipe.execution_digest) != named:
            raise CheckError("The checkpoint's source run is not the one that the recipe names.")
        if any(source.outputs.get(name) != sha256 for name, sha256 in checkpoint.files.items()):
            raise CheckError("The checkpoint is not the one that its source run wrote.")
        return source

    def plan(self) -> Plan:
        return stored_plan(self.recipe, self.folder / "recipe")

    def raw(self, labels: Mapping[str, Path]) -> RawOutputs:
        return raw_outputs(self.folder, self.report.steps, labels)

    def contradictions(self) -> list[str]:
        """Where the report, the recipe and the files disagree with one another."""
        report, recipe = self.report, self.recipe
        shared = (
            "workload",
            "profile",
            "scenario",
            "seed",
            "threads",
            "numerics",
            "device",
            "data_mode",
            "params",
        )
        found = [
            f"the report's {name} is {getattr(report, name)!r}, and the recipe's is {getattr(recipe, name)!r}"
            for name in (*shared, "execution_digest")
            if getattr(report, name) != getattr(recipe, name)
        ]
        if [step.name for step in report.steps] != [step.name for step in recipe.steps]:
            found.append("the report's steps are not the recipe's")
        if {m.name: m.kind for m in report.metrics} != {name: m.kind for name, m in recipe.metrics.items()}:
            found.append("the report's metrics are not the recipe's")
        if recipe.locks and report.image.platform not in recipe.locks:
            found.append(
                f"the report's image is for {report.image.platform}, for which the recipe has no lock"
            )
        used = [(data.id, {file.name: file.sha256 for file in data.files}) for data in report.datasets]
        if used != [(item.id, {file.name: file.sha256 for file in item.files}) for item in recipe.inputs]:
            found.append("the report's datasets are not the recipe's")
        pinned = {f"recipe/{name}": sha256 for name, sha256 in pinned_files(recipe).items()}
        stored = {name for name in self.sealed.files if name.startswith("recipe/code/")}
        found += [
            f"{name} is not the file that the recipe names"
            for name in sorted(stored | pinned.keys())
            if self.sealed.files.get(name) != pinned.get(name)
        ]
        if report.deterministic_outputs != matching(self.outputs, recipe.deterministic):
            found.append("the outputs are not those that the report lists")
        return found


def matching(outputs: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    """The outputs that a pattern names, itself or as their folder."""
    wanted = [form for pattern in patterns for form in (pattern, f"{pattern}/*")]
    return {
        n: sha256 for n, sha256 in outputs.items() if n in wanted or any(fnmatchcase(n, p) for p in wanted)
    }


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
            events.append(_EVENT.validate_json(line))
        except ValidationError as error:
            raise InputError(f"{path.name}:{number} is not an event.") from error
    return tuple(events)
