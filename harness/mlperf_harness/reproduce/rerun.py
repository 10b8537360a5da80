"""Rerun a stranger's recipes, and compare."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mlperf_harness.console import say
from mlperf_harness.engine.bubblewrap import pinned_lock
from mlperf_harness.errors import CheckError, HarnessError, InputError, MachineError
from mlperf_harness.home import bundled_dir
from mlperf_harness.image.archive import import_layer
from mlperf_harness.image.model import host_platform
from mlperf_harness.package.contents import rerun_plan
from mlperf_harness.plan.folder import Plan
from mlperf_harness.plan.from_registry import Overrides, overridden, plan_workload
from mlperf_harness.provenance.trust import Trust
from mlperf_harness.recipe.model import LAYER_FORMAT, Input
from mlperf_harness.registry.load import Registry, load_registry
from mlperf_harness.registry.workloads import Workload
from mlperf_harness.reproduce.model import Comparison
from mlperf_harness.reproduce.verdict import compare, not_comparable
from mlperf_harness.result.run import Run
from mlperf_harness.runner.jobs import run_jobs
from mlperf_harness.runner.session import Done, Job, Session

# Docker speaks plain HTTP to these.
_LOOPBACK_REGISTRY = re.compile(r"(localhost|[\d.]+|0x\w+|[^/]*\.localhost)(:\d+)?/")


@dataclass(frozen=True)
class Compared:
    comparison: Comparison
    original: Run | None = None
    rerun: Run | None = None
    error: HarnessError | None = None


def known_entries(registry: Registry, workload: str) -> list[Workload]:
    """Naming another registry does not lift the ceiling that ours puts on its own workloads."""
    ours = registry if registry.root == (bundled_dir() / "registry").resolve() else load_registry()
    return [source.workloads[workload] for source in (registry, ours) if workload in source.workloads]


def safe_plan(original: Run, registry: Registry, overrides: Overrides) -> Plan:
    """The original's plan, able to fetch only from HTTPS addresses and the reviewer's own mirrors."""
    recipe = original.recipe
    _ = original.upstream  # raises unless the checkpoint is its source run's
    if recipe.image and _LOOPBACK_REGISTRY.match(recipe.image):
        raise CheckError(f"Its image {recipe.image} would be pulled from a local or numeric address.")
    if overrides.device not in (None, recipe.device):
        raise InputError(f"The original ran on {recipe.device}, and its locks are for that device.")
    plan = rerun_plan(original, registry).changed(inputs=tuple(map(_https_only, recipe.inputs)))
    return overridden(plan, overrides)


def _https_only(item: Input) -> Input:
    files = []
    for file in item.files:
        sources = tuple(source for source in file.sources if source.url.startswith("https://"))
        if sources != file.sources:
            say(f"{item.id}/{file.name} has an address that is not HTTPS, which will not be used.")
        files.append(file.replace(sources=sources))
    return item.replace(files=tuple(files))


def rerun_all(
    session: Session, originals: Sequence[Run], overrides: Overrides, trust: Trust
) -> Iterator[Compared]:
    jobs: dict[Job, Run] = {}
    for original in originals:
        try:
            job = Job(
                safe_plan(original, session.registry, overrides), original.report.sweep, rescore=original
            )
            jobs[job] = original
        except CheckError as error:
            yield Compared(not_comparable(original, trust, str(error)), original)
    _take_sandbox([job.plan for job in jobs])
    try:
        for done in run_jobs(session, list(jobs)):
            yield _compared(session, jobs.pop(done.job), done, trust)
    except MachineError as error:
        for original in jobs.values():
            yield Compared(
                not_comparable(original, trust, f"This machine could not rerun it. {error}"),
                original,
                error=error,
            )


def _take_sandbox(plans: Sequence[Plan]) -> None:
    """Only the layer that our own lock names, so a package cannot bring a bubblewrap of its own."""
    if lock := pinned_lock(host_platform()):
        for archive in {archive for plan in plans for archive in plan.image_archives}:
            import_layer(archive, lock.layers[LAYER_FORMAT])


def _compared(session: Session, original: Run, done: Done, trust: Trust) -> Compared:
    if done.run is None:
        return Compared(not_comparable(original, trust, f"The rerun did not finish. {done.error}"), original)
    known = known_entries(session.registry, original.recipe.workload)
    ours = replace(trust, names={**trust.names, done.run.sealed.signed.fingerprint: "you"})
    comparison = compare(original, done.run, known, ours, done.rescored)
    notes = (*comparison.notes, *_notes(session.registry, original, done.run))
    return Compared(comparison.replace(notes=notes), original, done.run)


def _notes(registry: Registry, original: Run, rerun: Run) -> Iterator[str]:
    recipe, theirs, ours = original.recipe, original.report.image, rerun.report.image
    if ours.platform != theirs.platform:
        yield f"The original ran on {theirs.platform}. The rerun used the package's lock for {ours.platform}."
    elif ours.origin == "existing":
        yield "The image is pinned by digest, but cannot be rebuilt from a lock."
    elif ours.digest == theirs.digest:
        how = (
            "rebuilt from the lock"
            if ours.origin == "built"
            else "made from the package's copy of the package layer"
        )
        yield f"The image was {how}, and has the recorded digest."
    if recipe.checkpoint:
        yield f"The checkpoint of {recipe.checkpoint.workload} was taken from the package, and was not trained again."
    if recipe.workload in registry.workloads:
        try:
            expected = plan_workload(registry, recipe.workload, recipe.profile).recipe
        except HarnessError:
            return
        if changed := expected.replace(seed=recipe.seed, checkpoint=recipe.checkpoint).differs_from(recipe):
            yield f"Its recipe is not this registry's {recipe.workload}: it differs in {', '.join(changed)}."
