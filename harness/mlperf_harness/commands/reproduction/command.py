"""`reproduce` and `compare`, from a path to a statement."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Names,
    Places,
    Seed,
    Threads,
    as_path,
    listed,
    optional_path,
    verb,
    verb_with_dry_run,
)
from mlperf_harness.commands.packages.seeds import picked_seeds, stated_seeds
from mlperf_harness.commands.reproduction import comparison, export
from mlperf_harness.commands.reproduction.beginnings import parse_duration
from mlperf_harness.commands.reproduction.coverage import read_coverage
from mlperf_harness.commands.reproduction.guard import safe_plan
from mlperf_harness.commands.reproduction.limits import ReviewerLimits
from mlperf_harness.commands.reproduction.papers import (
    ClaimCost,
    PartChoice,
    claim_costs,
    counterpart,
    expected_seconds,
    with_paper,
)
from mlperf_harness.commands.reproduction.registries import Registries
from mlperf_harness.commands.reproduction.repetitions import counterparts, with_repetitions
from mlperf_harness.commands.reproduction.rerun import ComparedPair, UnjudgedRun, rerun_all
from mlperf_harness.commands.reproduction.segments import segment_choice
from mlperf_harness.commands.review.remote import located
from mlperf_harness.commands.sessions import DryRun, open_session
from mlperf_harness.commands.sweeps.absent import absent_runs
from mlperf_harness.commands.sweeps.axes import select_points
from mlperf_harness.execution.forecast import make_forecast
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.base import Model, optional
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.formats.reproduction import Comparison, Reproduction
from mlperf_harness.formats.workloads import Device, Numerics, StatedLimits, parse_size
from mlperf_harness.host.console import say
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.keys import load_trust
from mlperf_harness.host.scratch import scratch, write_file
from mlperf_harness.registry.load import Registry, load_registry
from mlperf_harness.registry.plans import Overrides, overridden
from mlperf_harness.results.find import OpenedResult, distinct_runs, find_results, open_result
from mlperf_harness.results.output_dir import fresh_name, open_output_dir, publish
from mlperf_harness.results.run import Run
from mlperf_harness.results.signed_folder import seal_folder
from mlperf_harness.results.verify import signers
from mlperf_harness.trust.signatures import TrustedSigners
from mlperf_harness.trust.timings import clock_marks
from mlperf_harness.trust.verdicts import PAIR, Gate

Requirement = Literal["within-tolerance", "identical"]
Slowdown = Annotated[float, Field(ge=0, le=1e9)]
TimeLimit = Annotated[float, Field(gt=0, le=1e8)]
MemoryLimit = Annotated[int | str, BeforeValidator(parse_size)]
_UNDIAGNOSED = "Two runs of one recipe cannot show why they differ. `mlperf reproduce --diagnose` can."


class LocatedComparison(Comparison):
    path: Path | None = None
    """The rerun's folder, if this command made one."""


class Obstacle(Model):
    """An error, as `--format json` prints one."""

    message: str
    remedy: str
    exit_code: int


class ReproductionOutcome(Reproduction):
    """What `reproduce` and `compare` return: the reproduction, and where its files are."""

    results: tuple[LocatedComparison, ...]
    path: Path | None = None
    """The folder of the signed statement. `compare` signs none."""
    page: Path | None = None
    error: Obstacle | None = optional(None)
    """Why a run is among `unjudged`. It is not signed, since it describes this machine."""
    exit_code: int = Field(exclude=True)
    as_html: Callable[[], str] = Field(exclude=True, repr=False)


class PlannedRerun(Model):
    workload: str
    path: str
    limits: StatedLimits
    claims: tuple[ClaimCost, ...]
    seconds: float = Field(exclude=True)
    """What the original took, on a machine of `machine_class`."""
    machine_class: str = Field(exclude=True)
    device: Device = Field(exclude=True)


class ReproductionDryRun(DryRun):
    planned: tuple[PlannedRerun, ...]
    expected_seconds: float


@verb_with_dry_run(ReproductionOutcome, ReproductionDryRun)
def reproduce(
    path: AnyPath,
    *,
    workloads: Names = (),
    points: Names = (),
    claims: Names = (),
    from_stages: Names = (),
    sample: int | None = None,
    segments: str | None = None,
    reviews: Places = (),
    states: AnyPath | None = None,
    first: str | float | None = None,
    require: Requirement = "within-tolerance",
    signers: Names = (),
    digest: str | None = None,
    max_slowdown: Slowdown | None = None,
    junit: AnyPath | None = None,
    summary: AnyPath | None = None,
    seed: Seed | None = None,
    threads: Threads | None = None,
    numerics: Numerics | None = None,
    platform: Platform | None = None,
    trust_image: bool = False,
    diagnose: bool | None = None,
    time_limit: TimeLimit | None = None,
    memory_limit: MemoryLimit | None = None,
    registry: AnyPath | None = None,
    output_dir: AnyPath = "results",
    engine: EngineName | None = None,
    scheduler: str | None = None,
    mirrors: Places = (),
    key: AnyPath | None = None,
    dry_run: bool = False,
) -> ReproductionOutcome | ReproductionDryRun:
    """Rerun a result in isolation, and say whether it gives the same bits or why not.

    With `diagnose`, results that differ are run again under changed conditions, to name the cause.
    A fault of this machine gives no verdict. It is raised, unless other runs did get one.
    """
    session = open_session(registry, output_dir, engine, mirrors, key, platform, scheduler)
    overrides, trust = Overrides(seed, threads, numerics), load_trust(listed(signers), session.key_source)
    if memory_limit is not None and not 16 * MIB <= int(memory_limit) <= 2**50:
        raise InputError(f"The memory limit cannot be {memory_limit} bytes.", "Give a size such as 16GiB.")
    memory, emulated = (
        None if memory_limit is None else int(memory_limit),
        platform not in (None, host_platform()),
    )
    if first is not None:
        if time_limit or scheduler:
            raise InputError(
                "--first runs on this machine, for its own time: drop --time-limit and --scheduler."
            )
        time_limit = parse_duration(first)
    limits = ReviewerLimits(time_limit, memory, here=scheduler is None, emulated=emulated)
    replay = segment_choice(
        sample, segments, listed(reviews), states, has_workers=bool(scheduler) and not overrides.settings()
    )
    with ExitStack() as stack:
        here = stack.enter_context(located(path, digest))
        opened = [stack.enter_context(open_result(found)) for found in find_results(here)]
        originals, refused = admit(opened, trust)
        notes = _absent(opened, originals)
        originals = select_runs(originals, listed(workloads), listed(points)) if originals else []
        if reviews and originals:
            replay = replace(replay, reviewed=read_coverage(opened, listed(reviews)))
        choice = PartChoice(listed(claims), listed(from_stages), replay, only_beginning=first is not None)
        originals = choice.among(originals)
        if dry_run:
            return _dry_run(session, originals, refused, overrides, choice, limits)
        entries = list(rerun_all(session, originals, overrides, choice, trust, limits, trust_image, diagnose))
        compared = [*refused, *(entry for entry in entries if isinstance(entry, ComparedPair))]
        unjudged = [entry for entry in entries if isinstance(entry, UnjudgedRun)]
        paths = tuple(entry.original.path for entry in unjudged)
        if compared or not unjudged:
            compared = with_repetitions(compared, [entry.rerun for entry in compared if entry.rerun])
            compared = gated(compared, Gate(require == "identical", max_slowdown))
        reproduction = Reproduction(
            packages=tuple(r.sealed.signed.digest for r in opened if r.sealed and r.sealed.kind == "package"),
            overrides=overrides.settings() | ({"platform": platform} if platform else {}),
            notes=(*notes, export.no_verdict_text(paths)) if paths else notes,
            results=tuple(entry.comparison for entry in compared),
            unjudged=paths,
        )
        statement = write_statement(session, reproduction, compared) if compared else None
    outcome = _outcome(reproduction, compared, statement, optional_path(junit), optional_path(summary))
    return _with_errors(outcome, [entry.error for entry in unjudged])


def _with_errors(outcome: ReproductionOutcome, errors: Sequence[HarnessError]) -> ReproductionOutcome:
    """Report each error that kept a run from its verdict once. If no run has one, the command ends in an error."""
    if not errors:
        return outcome
    first, *others = sorted({str(e): e for e in errors}.values(), key=lambda error: error.exit_code)
    for error in [first, *others] if outcome.results else others:
        say(f"error: {error}")
    if not outcome.results:
        raise first
    return outcome.model_copy(
        update={
            "error": Obstacle(message=first.message, remedy=first.remedy, exit_code=first.exit_code),
            "exit_code": min(outcome.exit_code or first.exit_code, first.exit_code),
        }
    )


@verb
def compare(
    first: AnyPath,
    second: AnyPath,
    *,
    require: Requirement = "within-tolerance",
    signers: Names = (),
    max_slowdown: Slowdown | None = None,
    junit: AnyPath | None = None,
    summary: AnyPath | None = None,
    registry: AnyPath | None = None,
) -> ReproductionOutcome:
    """Compare two results that already exist. It runs nothing, so both are their signers' word."""
    trust = load_trust(listed(signers))
    with ExitStack() as stack:
        sides = [
            [stack.enter_context(open_result(found)) for found in find_results(as_path(path))]
            for path in (first, second)
        ]
        (originals, refused), (reruns, more_refused) = (admit(side, trust) for side in sides)
        pairs = compare_runs(originals, reruns, load_registry(optional_path(registry)), trust)
        compared = gated([*refused, *more_refused, *pairs], Gate(require == "identical", max_slowdown))
        reproduction = Reproduction(
            notes=_absent(sides[0], originals), results=tuple(entry.comparison for entry in compared)
        )
        return _outcome(reproduction, compared, None, optional_path(junit), optional_path(summary))


def _absent(results: Sequence[OpenedResult], runs: Sequence[Run]) -> tuple[str, ...]:
    """What is known of runs that the author made, and that these results lack."""
    packages = [r.sealed.signed for r in results if r.sealed and r.sealed.kind == "package"]
    stated = [others.message for package in packages for others in stated_seeds(package)]
    return tuple(
        dict.fromkeys([*(absent.message for absent in absent_runs(runs)), *stated, *picked_seeds(runs)])
    )


def _dry_run(
    session: Session,
    originals: Sequence[Run],
    refused: Sequence[ComparedPair],
    overrides: Overrides,
    choice: PartChoice,
    limits: ReviewerLimits,
) -> ReproductionDryRun:
    if refused or not originals:
        raise CheckError(refused[0].comparison.reason if refused else "There is no run to reproduce there.")
    registries = Registries(session.registry)
    plans = [
        overridden(choice.narrowed(safe_plan(run, registries, limits), run, fetch=False), overrides)
        for run in originals
    ]
    planned = tuple(
        PlannedRerun(
            workload=run.recipe.workload,
            path=run.path,
            limits=plan.recipe.limits,
            claims=claim_costs(run),
            seconds=expected_seconds(run, plan, choice),
            machine_class=run.report.machine.machine_class,
            device=run.recipe.device,
        )
        for run, plan in zip(originals, plans, strict=True)
    )
    return ReproductionDryRun(
        planned=planned,
        expected_seconds=sum(rerun.seconds for rerun in planned),
        **dict(make_forecast(plans, session.setting)),
    )


def _outcome(
    reproduction: Reproduction,
    compared: Sequence[ComparedPair],
    statement: Path | None,
    junit: Path | None,
    summary: Path | None,
) -> ReproductionOutcome:
    """Write the files for CI that were asked for, and gather what the caller gets."""
    if junit:
        write_file(junit, export.as_junit(reproduction))
    if summary:
        with summary.open("ab") as file:
            file.write(export.as_markdown(reproduction).encode())
    results = tuple(
        LocatedComparison(
            **dict(entry.comparison),
            path=entry.rerun.folder.absolute() if statement and entry.rerun else None,
        )
        for entry in compared
    )
    codes = {entry.error.exit_code if entry.error else 1 for entry in compared if not entry.comparison.passed}
    return ReproductionOutcome(
        **dict(reproduction) | {"results": results},
        path=statement,
        page=statement and statement / "reproduction.html",
        exit_code=min(codes, default=0),
        as_html=partial(export.as_html, reproduction, compared),
    )


def admit(results: Sequence[OpenedResult], trust: TrustedSigners) -> tuple[list[Run], list[ComparedPair]]:
    """The runs that may be rerun, and a verdict for each result that may not. Says who signed."""
    admitted, refused = [], []
    for result in results:
        if reason := _refusal(result, trust):
            refused.append(
                ComparedPair(Comparison(workload=result.path, verdict="not-comparable", reason=reason))
            )
        else:
            admitted.append(result)
    return distinct_runs(admitted), refused


def _refusal(result: OpenedResult, trust: TrustedSigners) -> str:
    try:
        sealed = result.intact()
    except CheckError as error:
        return error.message
    for signer in signers(result):
        standing = (
            f"trusted: {trust.names[signer]}" if signer in trust.names else "an unknown key, not trusted"
        )
        say(f"{result.path} is intact, and signed by {signer} ({standing}).")
        if trust.refuses(signer):
            return f"It is signed by {signer}, not by the signer you named."
    return "MLPerf Storage results hold no recipe that could be rerun." if sealed.kind == "storage" else ""


def select_runs(runs: Sequence[Run], workloads: Sequence[str], points: Sequence[str]) -> list[Run]:
    """Choose the runs that `-w` and `--point` ask for.

    A sweep's repetitions come in rounds, as they did when it first ran.
    """
    held = dict.fromkeys(run.recipe.workload for run in runs)
    if absent := [name for name in workloads if name not in held]:
        raise InputError(f"There is no run of {absent[0]} there.", f"It holds: {', '.join(held) or 'none'}.")
    chosen = select_points([run for run in runs if not workloads or run.recipe.workload in workloads], points)
    return sorted(chosen, key=lambda run: run.report.sweep.repetition if run.report.sweep else 0)


def compare_runs(
    first: Sequence[Run], second: Sequence[Run], registry: Registry, trust: TrustedSigners
) -> list[ComparedPair]:
    """Compare each run of the first result with its counterpart in the second.

    A run is never compared with a copy of itself, which would show nothing.
    """
    compared, registries = [], Registries(registry)
    marks = {mark for run in first for mark in clock_marks(run.inspected)}
    others = [run for run in second if marks.isdisjoint(clock_marks(run.inspected))]
    for original, rerun in zip(first, counterparts(first, others), strict=True):
        if rerun:
            found = comparison.compare(
                counterpart(original, rerun), rerun, registries.match(original.recipe), trust
            )
            if original.recipe.execution_digest == rerun.recipe.execution_digest and _results_differ(found):
                found = found.replace(notes=(_UNDIAGNOSED, *found.notes))
        else:
            reason = "The other result holds no different run to compare it with."
            if len(others) < len(second):
                reason += " A copy does not count, whoever signed it: its clock readings are equal to the last digit."
            found = comparison.not_comparable(original, trust, reason).replace(rule=PAIR.id)
        compared.append(ComparedPair(with_paper(found, original, rerun), counterpart(original, rerun), rerun))
    return with_repetitions(compared, others)


def _results_differ(found: Comparison) -> bool:
    return not (all(output.equal for output in found.outputs) and all(m.equal for m in found.metrics))


def gated(compared: Sequence[ComparedPair], gate: Gate) -> list[ComparedPair]:
    if not compared:
        raise InputError("There is no run to compare there.")
    return [replace(entry, comparison=gate.applied(_placed(entry))) for entry in compared]


def _placed(entry: ComparedPair) -> Comparison:
    if entry.original is None:
        return entry.comparison
    return entry.comparison.replace(sweep=entry.original.report.sweep, seed=entry.original.recipe.seed)


def write_statement(session: Session, reproduction: Reproduction, compared: Sequence[ComparedPair]) -> Path:
    """The reviewer's own signed word, which names each original and rerun by its statement's digest."""
    name = fresh_name("reproduction")
    dependencies = {f"package/{index}": digest for index, digest in enumerate(reproduction.packages, 1)}
    for index, result in enumerate(reproduction.results, 1):
        sides = {"original": result.original, "rerun": result.rerun}
        dependencies |= {f"{role}/{index}": side.statement for role, side in sides.items() if side}
    with scratch(open_output_dir(session.output_dir)) as work:
        draft = work / name
        draft.mkdir()
        (draft / "reproduction.json").write_bytes(reproduction.to_json())
        (draft / "reproduction.html").write_bytes(export.as_html(reproduction, compared).encode())
        (draft / "summary.md").write_bytes(export.as_markdown(reproduction).encode())
        (draft / "junit.xml").write_bytes(export.as_junit(reproduction).encode())
        parameters = reproduction.model_dump(mode="json", include={"overrides", "passed"})
        seal_folder(draft, "reproduction", session.key, parameters, dependencies)
        publish(draft, session.output_dir / name)
    return (session.output_dir / name).absolute()
