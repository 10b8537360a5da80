"""`seal`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import count
from pathlib import Path

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Places,
    as_path,
    optional_path,
    verb,
)
from mlperf_harness.commands.locking import past_day
from mlperf_harness.commands.packages.package import SUFFIX, PackageOptions, package_runs
from mlperf_harness.commands.runs import show_code
from mlperf_harness.commands.sealing.declared import authors_registries, inherit, same_workload
from mlperf_harness.commands.sealing.first_run import Sealer, passed_run
from mlperf_harness.commands.sealing.rerun import Rerun, check_by_rerun
from mlperf_harness.commands.sealing.results import listed_outputs
from mlperf_harness.commands.sessions import open_session
from mlperf_harness.execution.downloads.recording import Permission, run_recording
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.diagnosis import Cause
from mlperf_harness.formats.errors import HarnessError, InputError
from mlperf_harness.formats.reproduction import Verdict
from mlperf_harness.formats.self_check import ListedOutput, SelfCheck
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.console import say
from mlperf_harness.registry.inference.data import declare_large_data
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.environment import add_starters, choose_versions
from mlperf_harness.registry.inference.installed import active_environment
from mlperf_harness.registry.inference.project import Project, find_project, first_draft, infer_environment
from mlperf_harness.registry.inference.writing import free_home, registry_files
from mlperf_harness.registry.load import Registry, load_registry
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.registry.resolve.registry import LockOptions, lock_registry
from mlperf_harness.results.find import find_results
from mlperf_harness.results.run import Run


class SealedMetric(Model):
    name: str
    value: float | None
    kind: str


class SealOutcome(Model):
    passed: bool
    dry_run: bool = False
    path: Path | None = None
    """The package. There is none after a dry run, or if the result did not repeat."""
    verdict: Verdict | None = None
    """That of the rerun, if there was one."""
    rerun: str = ""
    """How the rerun's conditions differed."""
    problems: tuple[str, ...] = ()
    """What did not repeat."""
    causes: tuple[Cause, ...] = ()
    guesses: tuple[str, ...] = ()
    outputs: tuple[ListedOutput, ...] = ()
    metrics: tuple[SealedMetric, ...] = ()
    workload: str
    registry: Path
    """The folder of its workloads.yaml."""
    run: Path | None = None
    bytes: int | None = None
    signer: str | None = None
    files: dict[str, str] = {}
    """In a dry run, the text of each file that the first try would write."""


@verb
def seal(
    command: str | Sequence[str] = (),
    output: AnyPath | None = None,
    *,
    folder: AnyPath = ".",
    as_of: date | str | None = None,
    allow_downloads: Permission = False,
    once: bool = False,
    diagnose: bool | None = None,
    anonymous: bool = False,
    accept_names: bool = False,
    with_data: bool = False,
    workload: str | None = None,
    profile: ProfileName | None = None,
    registry: AnyPath | None = None,
    output_dir: AnyPath | None = None,
    engine: EngineName | None = None,
    mirrors: Places = (),
    key: AnyPath | None = None,
    dry_run: bool = False,
) -> SealOutcome:
    """Work out what a command needs, run it in isolation, check that it repeats, and package it.

    `folder` is where you would type the command. With no command, it seals the workload that workloads.yaml declares.
    `allow_downloads` may be a function, which is asked with the addresses if a run fails for want of them.
    """
    folder, day, target = as_path(folder).resolve(strict=True), past_day(as_of), optional_path(output)
    words = [command] if isinstance(command, str) else list(command)
    if target and (target.exists() or not target.absolute().parent.is_dir()):
        problem = "exists" if target.exists() else "lies in no existing folder"
        raise InputError(f"{target} {problem}.", "Remove it, or choose another name.")
    if words and (workload or profile or registry):
        raise InputError(
            "--workload, --profile and --registry choose a declared workload, so give no command."
        )
    project = find_project(folder, words) if words else None
    draft = project and first_draft(project)
    if project and draft:
        theirs = authors_registries(project.root)
        declared = same_workload(theirs, draft)
    else:
        declared = _declared(optional_path(registry) or folder, workload)
    if declared:
        home, name, guesses = declared[0].root, declared[1], list[str]()
        say(f"Sealing {name} as {home / 'workloads.yaml'} declares it.")
    else:
        assert project and draft  # noqa: PT018
        home, name, guesses = free_home(project.root), draft.name, draft.guesses
        _complete(draft, project, theirs, day)
    planned = SealOutcome(passed=True, dry_run=dry_run, guesses=tuple(guesses), workload=name, registry=home)
    if dry_run:
        return planned.replace(files=registry_files(draft, home) if draft and not declared else {})
    results = optional_path(output_dir) or (project.root if project else home) / "results"
    session = open_session(None, results, engine, mirrors, key)
    _ = session.key, session.engine  # a bad key or no engine should not cost a lock
    if declared:
        session, run = _run_declared(
            replace(session, registry=declared[0]), name, profile, day, allow_downloads
        )
    else:
        assert project and draft  # noqa: PT018
        sealer = Sealer(draft, project, home, session, allow_downloads, with_data, is_date_given=bool(day))
        run, session = sealer.signed_run(), sealer.session
    show_code(session, [run.plan()], every_file=False)
    listed = listed_outputs(run, reads_clock=not project or project.needs.reads_clock)
    metrics = tuple(SealedMetric(name=m.name, value=m.value, kind=m.kind) for m in run.report.metrics)
    outcome = planned.replace(
        guesses=tuple(guesses), outputs=listed, metrics=metrics, run=run.folder.absolute()
    )
    rerun = _nothing_to_compare(run)
    if not (rerun or once):
        rerun = check_by_rerun(session, run, diagnose)
    if rerun:
        outcome = outcome.replace(
            verdict=rerun.verdict, rerun=rerun.conditions, problems=rerun.problems, causes=rerun.causes
        )
    if outcome.problems:
        return outcome.replace(passed=False)
    options = PackageOptions(
        target=target or _free_name(folder, name),
        with_data=with_data,
        anonymous=anonymous,
        accept_names=accept_names,
        accept_unobtainable=True,
    )
    return _packaged(outcome, session, run, options)


def _declared(folder: Path, workload: str | None) -> tuple[Registry, str]:
    if not (folder / "workloads.yaml").is_file():
        raise InputError("There is no command to seal.", "For example: mlperf seal -- python train.py")
    registry = load_registry(folder)
    names = registry.select([workload] if workload else [])
    if names[1:]:
        raise InputError(
            "workloads.yaml declares several workloads.", f"Choose one with -w: {', '.join(names)}."
        )
    return registry, names[0]


def _complete(draft: Draft, project: Project, theirs: Sequence[Registry], day: date | None) -> None:
    """Give a first draft its environment, its versions and its large data."""
    is_inherited = inherit(draft, theirs)
    if not is_inherited:
        infer_environment(draft, project)
        declare_large_data(draft, project.code)
    elif draft.environment:
        add_starters(draft, project.needs)
    draft.as_of = day
    if not (day or draft.versions or "image" in draft.inherited):
        choose_versions(draft, project.needs, active_environment(project.root, project.command.interpreter))


def _run_declared(
    session: Session, name: str, profile: ProfileName | None, day: date | None, allow_downloads: Permission
) -> tuple[Session, Run]:
    list(lock_registry(session.registry, [name], LockOptions(session.setting.engine, as_of=day)))
    profile = profile or ("max" if "max" in session.registry.workload(name).profiles else "min")
    plan = plan_workload(session.registry, name, profile)
    run = passed_run(run_recording(session, plan, allow_downloads).outcome)
    return replace(session, registry=load_registry(session.registry.root)), run


def _nothing_to_compare(run: Run) -> Rerun | None:
    if run.report.deterministic_outputs or any(metric.kind == "quality" for metric in run.report.metrics):
        return None
    problem = (
        "The run wrote and printed no result, so a rerun would have nothing to compare. Have it save one."
    )
    return Rerun("not-comparable", "", (problem,))


def _free_name(folder: Path, workload: str) -> Path:
    names = (folder / f"{workload}{f'-{index}' if index > 1 else ''}{SUFFIX}" for index in count(1))
    return next(path for path in names if not path.exists())


def _packaged(outcome: SealOutcome, session: Session, run: Run, options: PackageOptions) -> SealOutcome:
    check = SelfCheck(
        verdict=outcome.verdict,
        rerun=outcome.rerun,
        outputs=outcome.outputs,
        quality_metrics=tuple(metric.name for metric in outcome.metrics if metric.kind == "quality"),
        performance_metrics=tuple(metric.name for metric in outcome.metrics if metric.kind != "quality"),
    )
    try:
        package = package_runs(find_results(run.folder), session, replace(options, self_check=check))
    except HarnessError as error:
        error.remedy += (
            f" The run is kept, and `mlperf package {shlex.quote(str(run.folder))}` takes such options."
        )
        raise
    for item in (item for item in package.left_out if not item.obtainable):
        say(
            f"The package lacks {item.name}, so a reviewer must ask you for it. With --with-data it would carry it."
        )
    return outcome.replace(path=package.path, bytes=package.bytes, signer=package.signer)
