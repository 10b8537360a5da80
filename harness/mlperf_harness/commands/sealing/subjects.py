"""What `seal` is asked to seal: a command to be worked out, or a workload that its author has declared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from mlperf_harness.commands.sealing.declared import authors_registries, inherit, same_workload
from mlperf_harness.commands.sealing.dvc import declare_inputs, pipeline_draft
from mlperf_harness.commands.sealing.first_run import Sealer, passed_run
from mlperf_harness.execution.downloads.recording import Permission, run_recording
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.console import say
from mlperf_harness.registry.inference.data import declare_large_data
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.environment import add_starters, choose_versions
from mlperf_harness.registry.inference.installed import active_environment
from mlperf_harness.registry.inference.project import (
    SIDE_FOLDER,
    Project,
    find_project,
    first_draft,
    infer_environment,
)
from mlperf_harness.registry.inference.writing import free_home, registry_files
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.registry.resolve.registry import LockOptions, lock_registry
from mlperf_harness.results.run import Run


@dataclass(frozen=True)
class DeclaredWorkload:
    """It is locked and run as it stands, and nothing is guessed."""

    root: Path
    home: Path
    """The folder of its workloads.yaml."""
    name: str
    profile: ProfileName | None = None
    as_of: date | None = None
    guesses: Sequence[str] = ()
    reads_clock: bool = True

    def files(self) -> dict[str, str]:
        return {}

    def signed_run(self, session: Session, allow_downloads: Permission) -> Run:
        say(f"Sealing {self.name} as {self.home / 'workloads.yaml'} declares it.")
        registry = load_registry(self.home)
        options = LockOptions(session.setting.engine, as_of=self.as_of, names_unlocked=False)
        list(lock_registry(registry, [self.name], options))
        profile = self.profile or ("max" if "max" in registry.workload(self.name).profiles else "min")
        plan = plan_workload(registry, self.name, profile)
        return passed_run(run_recording(replace(session, registry=registry), plan, allow_downloads).outcome)


@dataclass(frozen=True)
class InferredWorkload:
    draft: Draft
    project: Project
    home: Path
    """The folder that its workloads.yaml goes into."""
    with_data: bool
    is_date_given: bool

    @property
    def root(self) -> Path:
        return self.draft.root

    @property
    def name(self) -> str:
        return self.draft.name

    @property
    def guesses(self) -> Sequence[str]:
        return self.draft.guesses

    @property
    def reads_clock(self) -> bool:
        return self.project.needs.reads_clock

    def files(self) -> dict[str, str]:
        return registry_files(self.draft, self.home)

    def signed_run(self, session: Session, allow_downloads: Permission) -> Run:
        sealer = Sealer(
            self.draft, self.project, self.home, session, allow_downloads, self.with_data, self.is_date_given
        )
        return sealer.signed_run()


def declared_workload(
    folder: Path, name: str | None, profile: ProfileName | None, day: date | None
) -> DeclaredWorkload:
    if not (folder / "workloads.yaml").is_file():
        raise InputError("There is no command to seal.", "For example: mlperf seal -- python train.py")
    registry = load_registry(folder)
    names = registry.select([name] if name else [])
    if names[1:]:
        raise InputError(
            "workloads.yaml declares several workloads.", f"Choose one with -w: {', '.join(names)}."
        )
    root = registry.root.parent if registry.root.name == SIDE_FOLDER else registry.root
    return DeclaredWorkload(root, registry.root, names[0], profile, day)


def workload_for(
    words: Sequence[str], folder: Path, day: date | None, *, with_data: bool
) -> DeclaredWorkload | InferredWorkload:
    """The workload that runs a command: the author's own if they have one, and otherwise a draft."""
    if staged := pipeline_draft(words, folder):
        project, draft = staged
    else:
        draft = first_draft(project := find_project(folder, words))
    theirs = authors_registries(project.root)
    if found := same_workload(theirs, draft):
        return DeclaredWorkload(project.root, found[0].root, found[1], as_of=day)
    home = free_home(project.root)
    if not inherit(draft, theirs):
        infer_environment(draft, project)
        declare_large_data(draft, project.code)
    elif draft.environment:
        add_starters(draft, project.needs)
    if draft.pipeline:
        declare_inputs(draft, project)
    draft.as_of = day
    if not (day or draft.versions or "image" in draft.inherited):
        choose_versions(draft, project.needs, active_environment(project.root, project.command.interpreter))
    return InferredWorkload(draft, project, home, with_data, is_date_given=bool(day))
