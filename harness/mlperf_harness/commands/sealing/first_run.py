"""Lock a draft and run it until it passes. Then declare what it wrote, and sign that same run under those terms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from mlperf_harness.commands.sealing.mending import Failure, last_words, mend, missing_module
from mlperf_harness.commands.sealing.results import declare_results
from mlperf_harness.containers.outputs import link_or_copy
from mlperf_harness.execution.downloads.recording import Permission, run_recording
from mlperf_harness.execution.jobs import record_run
from mlperf_harness.execution.session import Job, RunOutcome, Session
from mlperf_harness.formats.downloads import Download
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError
from mlperf_harness.formats.report import Observation
from mlperf_harness.formats.statement import RECIPE
from mlperf_harness.host.console import say
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.scratch import remove_tree, scratch
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.environment import (
    choose_versions,
    next_environment,
    pass_over_unused,
    take_commit_day,
)
from mlperf_harness.registry.inference.project import Project
from mlperf_harness.registry.inference.writing import write_registry
from mlperf_harness.registry.load import Registry, load_registry
from mlperf_harness.registry.locks import lock_findings
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.registry.resolve.registry import LockOptions, lock_registry
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run

_MOST_TRIES = 8
_FIRST_LOCKABLE = date(2019, 1, 1)
"""By then the usual packages had wheels for 3.7, the oldest Python here. They suit older code best."""
_OTHER_VERSION = re.compile(
    r"module '[\w.]+' has no attribute|cannot import name .*site-packages|unexpected keyword argument"
    r"|No module named '(?:sklearn|scipy|pandas|numpy|matplotlib|seaborn|keras|tensorflow|torch)\."
)


@dataclass
class Sealer:
    """Takes one draft to a signed run. Each change to the draft is written to `home` before it is used."""

    draft: Draft
    project: Project
    home: Path
    session: Session
    allow_downloads: Permission
    with_data: bool = False
    is_date_given: bool = False
    discarded: list[Path] = field(default_factory=list)
    """The folders of tries that a later one replaced."""

    def signed_run(self) -> Run:
        run = self._passing_run()
        for _ in range(_MOST_TRIES):
            declare_results(self.draft, run, self.project.needs.reads_clock)
            plan = self._planned()
            self.discarded.append(run.folder)
            if plan.recipe.execution_digest == run.recipe.execution_digest:
                final = _signed_again(self.session, plan, run)
                for folder in self.discarded:
                    remove_tree(folder)
                return final
            if not self.draft.pipeline:  # whose stages gained outputs, as a guess has said
                say("The run wrote over files that were sealed as code, so it runs again without them.")
            run = self._passing_run()
        raise CheckError(f"After {_MOST_TRIES} runs, each still wrote over other sealed files.")

    def _passing_run(self) -> Run:
        for tries_left in reversed(range(_MOST_TRIES)):
            # With every output watched, the report can say of each whether it is only an old file.
            plan = self._planned().changed(deterministic=("*",), printed=None, timings={})
            recorded = run_recording(replace(self.session, is_trying=True), plan, self.allow_downloads)
            if recorded.pins:  # one yes holds for the later tries too
                self.allow_downloads = True
            self._list_downloads(recorded.pins)
            if (done := recorded.outcome).run:
                for address in recorded.refused[:1]:
                    self.draft.guess(f"The run went on without {address}. --allow-downloads would fetch it.")
                return done.run
            assert done.error
            printed = last_words(done.unfinished)
            lacked_download = bool(recorded.refused) or "--mirror" in done.error.message
            failure = Failure(plan, done.error.message, printed, lacked_download)
            if not (tries_left and mend(self.draft, self.project, failure)):
                raise self._given_up(done.error, printed)
            if self.draft.pip and not (
                self.draft.has_open_versions or self.is_date_given or self.draft.versions
            ):
                choose_versions(self.draft, self.project.needs, None)  # for what was just added
            self.discarded += filter(None, [done.unfinished])
        raise AssertionError

    def _list_downloads(self, pins: Sequence[Download]) -> None:
        if fetched := [pin.url for pin in pins if pin.method == "GET" and pin.status == 200]:
            more = f" and {len(fetched) - 1} more" if fetched[1:] else ""
            self.draft.guess(f"The run downloads {fetched[0]}{more}, now pinned in lockfiles/.")

    def _planned(self) -> Plan:
        if self.with_data:
            for entry in self.draft.datasets.values():
                entry["redistributable"] = True
        self._lock()
        self.session = replace(self.session, registry=load_registry(self.home))
        return plan_workload(self.session.registry, self.draft.name, "min")

    def _lock(self) -> None:
        """Where guessed versions cannot be had, give them up one by one. Then try the next dependency file."""
        draft, errors = self.draft, dict[str | None, list[tuple[str, HarnessError]]]()
        while True:
            write_registry(draft, self.home)
            try:
                lock_draft(load_registry(self.home), draft, self.session.setting.engine, self.is_date_given)
                return
            except (CheckError, InputError) as error:
                errors.setdefault(draft.environment, []).append((_versions_in_words(draft), error))
                if not self._loosened(error):
                    raise _unlockable(next(iter(errors.values()))) from None  # the best file says the most

    def _loosened(self, error: HarnessError) -> bool:
        draft, cause = self.draft, " ".join(error.message.split())[:300]
        if pass_over_unused(draft, self.project.needs, cause):
            return True
        if draft.versions or draft.conda_versions[1:]:
            draft.guess(f"Your active environment's versions cannot be locked. {cause}")
            draft.versions, draft.conda_versions = {}, []
            if not self.is_date_given:
                take_commit_day(draft)
        elif draft.as_of and draft.as_of < _FIRST_LOCKABLE and not self.is_date_given:
            draft.guess(
                f"The packages of {draft.as_of} cannot be locked, so those of {_FIRST_LOCKABLE} are taken. {cause}"
            )
            draft.as_of = _FIRST_LOCKABLE
        elif draft.as_of and not self.is_date_given:
            draft.guess(f"The packages of {draft.as_of} cannot be locked, so today's are taken. {cause}")
            draft.as_of = None
        elif draft.other_environments:
            draft.guess(f"{draft.environment} cannot be locked. {cause}")
            draft.extras, draft.conda_versions = [], []
            try:
                next_environment(draft, self.project.needs)
            except InputError:  # no other file can be read
                return False
            if not self.is_date_given:
                choose_versions(draft, self.project.needs, None)
        else:
            return False
        return True

    def _given_up(self, error: HarnessError, printed: str) -> HarnessError:
        remedy = error.remedy
        if not remedy and _OTHER_VERSION.search(printed[-2000:]):
            remedy = (
                "The code may have been written for other versions of its packages. Seal again with --as-of and a day"
                " on which it worked, or with its own environment active."
            )
        elif not remedy and (module := missing_module(printed)):
            where = self.draft.environment or "a requirements.txt"
            remedy = (
                f"mlperf found no package to add for {module}, and never installs a name only because an import has"
                f" it. If it is a package, name it in {where}, and seal again."
            )
        elif not remedy and "Missing parentheses in call to" in printed:
            remedy = "This is Python 2, and an environment has Python 3.7 or later. `2to3 -w .` converts most code."
        elif not remedy and "EOF when reading a line" in printed:
            remedy = "A run has no keyboard. Give the answer through a pipe, as in: mlperf seal -- 'yes | python x.py'"
        return CheckError(error.message, remedy)


def _versions_in_words(draft: Draft) -> str:
    if draft.versions or draft.conda_versions[1:]:
        return "your active environment's versions"
    return f"the packages of {draft.as_of}" if draft.as_of else "today's packages"


def _unlockable(tries: Sequence[tuple[str, HarnessError]]) -> HarnessError:
    """One error that gives each distinct cause, since the first versions tried are the likeliest to be the author's."""
    causes: dict[str, str] = {}
    for versions, error in tries:
        causes.setdefault(error.message, versions)
    first = tries[0][1]
    if len(causes) == 1:
        return first
    message = "\n".join(f"With {versions}: {cause}" for cause, versions in causes.items())
    kind = InputError if isinstance(first, InputError) else CheckError
    return kind(message, next((error.remedy for _, error in tries if error.remedy), ""))


def lock_draft(registry: Registry, draft: Draft, engine: str, is_date_given: bool) -> None:
    """Lock a written draft. A guessed date never replaces a lock that is still fresh."""
    findings = lock_findings(registry, [draft.name])
    is_fresh = not any(finding.blocking and finding.path not in draft.datasets for finding in findings)
    as_of = draft.as_of if is_date_given or not is_fresh else None
    options = LockOptions(engine, upgrade=not is_fresh and not as_of, as_of=as_of, names_unlocked=False)
    changes = list(lock_registry(registry, [draft.name], options))
    for found in [change.lock for change in changes if change.changed and change.lock][:1]:
        reasons: dict[str, list[str]] = {}
        for change in found.substitutions:
            outcome = f"became {change.used}" if change.used else "was left out"
            reasons.setdefault(change.reason, []).append(f"{change.asked} {outcome}")
        for reason, named in reasons.items():
            more = f"; and {len(named) - 5} more" if named[5:] else ""
            draft.guess(f"{'; '.join(named[:5])}{more}. {reason}")


def _signed_again(session: Session, plan: Plan, run: Run) -> Run:
    """Score a finished run under a recipe that differs only in how it is judged."""
    facts = {name: getattr(run.report, name) for name in ("started", "engine", "image", "steps", "datasets")}
    with scratch() as work:
        for part in ("recipe", "outputs", "logs"):
            (work / "run" / part).mkdir(parents=True)
            for name in list_tree(run.folder / part).files:
                link_or_copy(run.folder / part / name, work / "run" / part / name)
        (work / "run" / RECIPE).unlink()  # the new one must not be written through the link
        seen = Observation(host=run.report.machine.hosts[0], **facts)
        return passed_run(record_run(session, Job(plan), seen, work))


def passed_run(done: RunOutcome) -> Run:
    if done.error:
        raise done.error
    assert done.run
    if not done.passed:
        raise CheckError(
            f"The run did not pass. {' '.join(done.run.report.problems)}", f"It is in {done.run.folder}."
        )
    return done.run
