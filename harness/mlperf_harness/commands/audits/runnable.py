"""Whatever a workload's status, all that its entry names must exist."""

import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from mlperf_harness.commands.audits.model import ANY, RELEASED, Problem, Requirement, Subject
from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.image import CODE
from mlperf_harness.registry.locks import environment_of, fresh_locks
from mlperf_harness.registry.plans import workload_code
from mlperf_harness.results.scoring.judge import all_scorers


def _suite(subject: Subject) -> Iterator[Problem]:
    if (suite := subject.workload.suite) not in subject.registry.suites:
        yield Problem("suite", f"there is no suite named {suite!r}.", "Declare it under `suites`.")


def _datasets(subject: Subject) -> Iterator[Problem]:
    workload = subject.workload
    named = {f"profiles.{name}.datasets": profile.datasets for name, profile in workload.profiles.items()}
    for field, names in ({"datasets": workload.datasets} | named).items():
        for name in names or ():
            if name not in subject.registry.datasets:
                yield Problem(field, f"there is no dataset named {name!r}.", "Add it to datasets.yaml.")


def _scorers(subject: Subject) -> Iterator[Problem]:
    for name, metric in subject.workload.metrics.items():
        if metric.scorer not in all_scorers():
            remedy = f"Choose one of: {', '.join(sorted(all_scorers()))}."
            yield Problem(f"metrics.{name}.scorer", f"there is no scorer named {metric.scorer!r}.", remedy)


def _runners(subject: Subject) -> Iterator[Problem]:
    for profile in ("min", "max"):
        if subject.workload.profile(profile) is None:
            yield Problem("profiles", f"it has no {profile} runner.", f"Add `profiles.{profile}`.")


def _programs(subject: Subject) -> Iterator[Problem]:
    workload = subject.workload
    known = [name for name in workload.all_datasets() if name in subject.registry.datasets]
    try:
        code = workload_code(subject.registry, subject.name, known).sources
    except HarnessError as error:
        yield Problem("code", error.message, error.remedy or "Correct the path.")
        return
    commands = {f"steps.{index}.command": step.command for index, step in enumerate(workload.steps)}
    commands |= {f"stages.{name}.command": stage.command for name, stage in workload.stages.items()}
    for field, words in (commands or {"command": workload.command or ()}).items():
        if absent := _absent_program(subject, words, code):
            yield Problem(field, f"its code has no {absent}.", "Correct the command, or add to `code`.")


def _absent_program(subject: Subject, words: Sequence[str], code: Collection[str]) -> str | None:
    """The first script or `-m` module of a command line, unless the code or the environment has it."""
    for before, word in pairwise(["", *words]):
        script = word.removeprefix(f"{CODE}/").removeprefix("./")
        if script.startswith(("/", "-")) or any(character in word for character in "{ "):
            continue
        if word.endswith((".py", ".sh")) or (not before and script != word):
            return None if script in code else f"script {script}"
        if before == "-m" and words[0].startswith("python"):
            stem, top = word.replace(".", "/"), word.partition(".")[0]
            if f"{stem}.py" in code or f"{stem}/__main__.py" in code:
                return None
            is_ours = any(name.startswith(f"{top}/") for name in code)
            return f"module {word}" if is_ours or not _may_be_installed(subject, top) else None
    return None


def _may_be_installed(subject: Subject, module: str) -> bool:
    environment = environment_of(subject.registry, subject.name)
    if module in sys.stdlib_module_names or not environment:
        return True
    try:
        locks = fresh_locks(subject.registry, environment).values()
    except HarnessError:  # `lock.fresh` says so
        return True
    names = {package.name.replace("-", "_") for found in locks for package in found.lock.packages}
    return bool(names & {module, f"py{module}", f"python_{module}"})


REQUIREMENTS = (
    Requirement(Rule("audit.suite", "Its suite is declared."), ANY, _suite, lambda s: s.workload.suite),
    Requirement(
        Rule("audit.dataset", "Its datasets are declared."),
        ANY,
        _datasets,
        lambda s: s.workload.all_datasets(),
    ),
    Requirement(Rule("audit.scorer", "Its scorers exist."), ANY, _scorers, lambda s: s.workload.metrics),
    Requirement(Rule("audit.program", "The program of each step is in its code."), ANY, _programs),
    Requirement(Rule("audit.runners", "It has a min and a max runner."), RELEASED, _runners),
)
