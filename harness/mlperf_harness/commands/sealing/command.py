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
    Names,
    Places,
    as_path,
    listed,
    optional_path,
    verb,
)
from mlperf_harness.commands.locking import past_day
from mlperf_harness.commands.packages.package import SUFFIX, PackageOptions, package_runs
from mlperf_harness.commands.runs import show_code
from mlperf_harness.commands.sealing.dvc import stands_for_pipeline
from mlperf_harness.commands.sealing.races import sealed_without_race
from mlperf_harness.commands.sealing.rerun import Rerun, check_by_rerun
from mlperf_harness.commands.sealing.results import listed_outputs
from mlperf_harness.commands.sealing.subjects import InferredWorkload, declared_workload, workload_for
from mlperf_harness.commands.sessions import open_session
from mlperf_harness.execution.downloads.recording import Permission
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.diagnosis import Cause
from mlperf_harness.formats.errors import HarnessError, InputError
from mlperf_harness.formats.reproduction import Verdict
from mlperf_harness.formats.self_check import ListedOutput, SelfCheck
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.console import say
from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.find import find_results
from mlperf_harness.results.run import Run
from mlperf_harness.results.self_checks import keep_self_check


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
    accept_credentials: Names = (),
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
    if not (words or workload or profile or registry) and stands_for_pipeline(folder):
        words = ["dvc", "repro"]
    subject = (
        workload_for(words, folder, day, with_data=with_data)
        if words
        else declared_workload(optional_path(registry) or folder, workload, profile, day)
    )
    outcome = SealOutcome(passed=True, workload=subject.name, registry=subject.home)
    if dry_run:
        return outcome.replace(dry_run=True, guesses=tuple(subject.guesses), files=subject.files())
    session = open_session(None, output_dir or subject.root / "results", engine, mirrors, key)
    _ = session.key, session.engine  # a bad key or no engine should not cost a lock
    run = subject.signed_run(session, allow_downloads)
    session = replace(session, registry=load_registry(subject.home))
    show_code(session, [run.plan()], every_file=False)
    rerun = _nothing_to_compare(run)
    if not (rerun or once):
        rerun = check_by_rerun(session, run, diagnose)
    if rerun and isinstance(subject, InferredWorkload):
        run, rerun = sealed_without_race(subject, session, rerun, allow_downloads) or (run, rerun)
        session = replace(session, registry=load_registry(subject.home))
    outcome = outcome.replace(
        guesses=tuple(subject.guesses),
        outputs=listed_outputs(run, subject.reads_clock),
        metrics=tuple(SealedMetric(name=m.name, value=m.value, kind=m.kind) for m in run.report.metrics),
        run=run.folder.absolute(),
    )
    if rerun:
        outcome = outcome.replace(
            verdict=rerun.verdict, rerun=rerun.conditions, problems=rerun.problems, causes=rerun.causes
        )
    if outcome.problems:
        return outcome.replace(passed=False)
    options = PackageOptions(
        target=target or _free_name(folder, subject.name),
        with_data=with_data,
        anonymous=anonymous,
        accept_names=accept_names,
        accept_credentials=listed(accept_credentials),
        accept_unobtainable=True,
    )
    return _packaged(outcome, session, run, options)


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
    keep_self_check(run, check)
    try:
        package = package_runs(find_results(run.folder), session, options)
    except HarnessError as error:
        flags = {"--anonymous": options.anonymous, "--accept-names": options.accept_names}
        flags |= {"--with-data": options.with_data, "--accept-unobtainable": True}
        words = ["mlperf", "package", str(run.folder), "-o", str(options.target), *filter(flags.get, flags)]
        words += [word for found in options.accept_credentials for word in ("--accept-credential", found)]
        error.remedy += f"\nThe run is kept. Add such an option to: {shlex.join(words)}"
        raise
    for item in (item for item in package.left_out if not item.obtainable):
        say(
            f"The package lacks {item.name}, so a reviewer must ask you for it. With --with-data it would carry it."
        )
    return outcome.replace(path=package.path, bytes=package.bytes, signer=package.signer)
