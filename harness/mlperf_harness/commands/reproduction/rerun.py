"""Rerun a stranger's recipes, and compare."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlperf_harness.commands.arguments import explained
from mlperf_harness.commands.reproduction.beginnings import compare_beginning
from mlperf_harness.commands.reproduction.comparison import compare, not_comparable, pair_of
from mlperf_harness.commands.reproduction.guard import safe_plan
from mlperf_harness.commands.reproduction.limits import ReviewerLimits, whose_fault
from mlperf_harness.commands.reproduction.papers import PartChoice, counterpart, with_paper
from mlperf_harness.commands.reproduction.reasons import with_reason
from mlperf_harness.commands.reproduction.registries import Registries
from mlperf_harness.containers.archive import import_layer
from mlperf_harness.containers.bubblewrap import pinned_lock
from mlperf_harness.containers.packages import known_layer
from mlperf_harness.execution.jobs import run_jobs
from mlperf_harness.execution.session import Job, RunOutcome, Session
from mlperf_harness.formats.errors import CheckError, HarnessError, LimitError, MachineError
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.host.console import say
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.home import cache_dir
from mlperf_harness.registry.plans import Overrides, overridden
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run
from mlperf_harness.trust.signatures import TrustedSigners
from mlperf_harness.trust.stages import built_images

_CARRIED_LAYER = (
    "An image's package layer is the author's own copy. It was not rebuilt from the lock, so it could"
    " hold other code than those packages. A rerun with a network checks that."
)


@dataclass(frozen=True)
class ComparedPair:
    comparison: Comparison
    original: Run | None = None
    rerun: Run | None = None
    error: HarnessError | None = None


@dataclass(frozen=True)
class UnjudgedRun:
    """An original that gets no verdict, because of this machine, its settings, or input that cannot be read."""

    original: Run
    error: HarnessError


def rerun_all(
    session: Session,
    originals: Sequence[Run],
    overrides: Overrides,
    choice: PartChoice,
    trust: TrustedSigners,
    limits: ReviewerLimits,
    trust_image: bool,
    diagnose: bool | None = None,
) -> Iterator[ComparedPair | UnjudgedRun]:
    """Rerun each original, and yield what came of it. One run that cannot be rerun does not stop the others."""
    registries = Registries(session.registry)
    _ = session.key, [(run.recipe, run.report) for run in originals]  # these errors end the command at once
    jobs: dict[Job, Run] = {}
    for original in originals:
        try:
            plan = overridden(
                choice.narrowed(safe_plan(original, registries, limits, trust_image), original), overrides
            )
            jobs[Job(plan, original.report.sweep, rescore=original)] = original
        except (HarnessError, OSError) as error:
            yield _failed(original, trust, "It cannot be rerun.", error)
    take_sandbox([job.plan for job in jobs])
    for batch in [[job] for job in jobs] if limits.here else [list(jobs)]:
        try:
            for done in run_jobs(session, batch):
                original = jobs.pop(done.job)
                try:
                    yield _judged(session, original, done, choice, registries, trust, diagnose)
                except (HarnessError, OSError) as error:
                    yield _failed(original, trust, "It could not be compared with its rerun.", error)
        except (HarnessError, OSError) as error:
            yield from (
                _failed(jobs[job], trust, "It could not be rerun.", error) for job in batch if job in jobs
            )


def _judged(
    session: Session,
    whole: Run,
    done: RunOutcome,
    choice: PartChoice,
    registries: Registries,
    trust: TrustedSigners,
    diagnose: bool | None,
) -> ComparedPair | UnjudgedRun:
    if choice.only_beginning and done.unfinished and _ran_out_of_time(done.error):
        found = compare_beginning(session, whole, done.job.plan, done.unfinished, trust)
        if _ran_in_carried_layer(
            done.job.plan, session.setting.platform or session.engine.platform, registries
        ):
            found = found.replace(notes=(*found.notes, _CARRIED_LAYER))
        return ComparedPair(with_paper(found, whole, None, choice=choice), whole)
    if done.run is None:
        assert done.error
        error = whose_fault(done.error, whole.recipe.limits, done.job.plan.recipe.limits)
        return _failed(whole, trust, "The rerun did not finish.", error)
    choice.segments.settle(whole)
    entry = _compared(session, whole, done, registries, trust, diagnose)
    found = with_paper(entry.comparison, whole, done.run, done.rescored, choice)
    is_refuted = any(chain.differing for chain in found.segments)  # which exits with 1, whatever its cause
    return replace(entry, comparison=found, error=None if is_refuted else entry.error)


def _ran_in_carried_layer(plan: Plan, platform: Platform, registries: Registries) -> bool:
    """Whether a stopped rerun, which has no report, used a layer that neither this machine nor a registry made."""
    lock, layer_format = plan.lock(platform), plan.recipe.layer_format
    if lock is None or known_layer(lock.digest, layer_format):
        return False
    return lock.layers.get(layer_format) not in registries.package_layers(plan.recipe).values()


def _ran_out_of_time(error: HarnessError | None) -> bool:
    return isinstance(error, LimitError) and error.limit == "seconds"


def _failed(
    original: Run, trust: TrustedSigners, what: str, error: HarnessError | OSError
) -> ComparedPair | UnjudgedRun:
    """Give a verdict only for a failure that is surely the package's."""
    if isinstance(error, OSError):
        return UnjudgedRun(original, explained(error))
    if not isinstance(error, CheckError):
        return UnjudgedRun(original, error)
    if error.uncertain:
        remedy = error.remedy or "Try again, or use another machine."
        doubt = MachineError(error.message, f"This machine or its network may be the cause. {remedy}")
        return UnjudgedRun(original, doubt)
    say(f"error: {error}")
    # The statement goes to the author. Mirrors, paths and log lines could tell them who the reviewer is.
    cause = error.message.partition("\n")[0]
    for path, name in ((original.folder, "RUN"), (cache_dir(), "CACHE"), (Path.home(), "~")):
        cause = cause.replace(f"{path}/", f"{name}/")
    found = with_paper(not_comparable(original, trust, f"{what} {cause}"), original, None)
    return ComparedPair(found, original, error=error)


def take_sandbox(plans: Sequence[Plan]) -> None:
    """Only the layer that our own lock names, so a package cannot bring a bubblewrap of its own."""
    if lock := pinned_lock(host_platform()):
        for archive in {archive for plan in plans for archive in plan.image_archives}:
            import_layer(archive, lock.layers[lock.layer_format])


def _compared(
    session: Session,
    whole: Run,
    done: RunOutcome,
    registries: Registries,
    trust: TrustedSigners,
    diagnose: bool | None,
) -> ComparedPair:
    assert done.run
    ours = replace(trust, names={**trust.names, done.run.sealed.signed.fingerprint: "you"})
    original, match = counterpart(whole, done.run), registries.match(whole.recipe)
    comparison = compare(original, done.run, match, ours, done.rescored)
    obstacle = None
    if comparison.rerun and comparison.verdict != "identical":
        pair, runs = pair_of(original, done.run, match), (original, done.run)
        comparison, obstacle = with_reason(session, done.job.plan, runs, pair, comparison, diagnose)
    notes = (*comparison.notes, *_notes(original, done.run, registries))
    return ComparedPair(comparison.replace(notes=notes), original, done.run, obstacle)


def _notes(original: Run, rerun: Run, registries: Registries) -> Iterator[str]:
    recipe, theirs, ours = original.recipe, original.report.image, rerun.report.image
    if ours.platform != theirs.platform:
        yield f"The original ran on {theirs.platform}. The rerun used the package's lock for {ours.platform}."
    vouched, used = registries.package_layers(recipe).values(), built_images(rerun.signed)
    if any(image.origin == "package" and image.layers[0] not in vouched for _, image in used):
        yield _CARRIED_LAYER
    elif ours.origin == "existing":
        yield "The image is pinned by digest, but cannot be rebuilt from a lock."
    elif ours.digest == theirs.digest:
        how = (
            "rebuilt from the lock"
            if ours.origin == "built"
            else "made from the layer that the registry's lock names"
        )
        yield f"The image was {how}, and has the recorded digest."
