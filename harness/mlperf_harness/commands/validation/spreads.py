"""Measure a performance-bearing workload's spread, and keep the runs in the registry for the audit."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import mlperf_harness
from mlperf_harness.execution.jobs import run_jobs
from mlperf_harness.execution.session import Job, Session
from mlperf_harness.execution.workloads import with_lineage
from mlperf_harness.formats.errors import CheckError, HarnessError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.spreads import LIMIT, RUNS, Spread
from mlperf_harness.host.console import say
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.registry.spreads import Benchmark, load_spread, read_benchmark, spread_dir, store_spread
from mlperf_harness.results.run import Run
from mlperf_harness.trust.runs import work
from mlperf_harness.trust.spreads import describe_spread, measurement_problems, spread_of

SPREAD = Rule("validate.spread", f"{RUNS} runs pass, and no performance metric varies by over {LIMIT:.0%}.")


def measure_spread(
    session: Session, name: str, made: Sequence[Run], check: Callable[[Run], Sequence[str]]
) -> tuple[Spread | None, Finding]:
    """Run a workload at `max` until there are enough runs, and judge their spread.

    `made` are the passing runs that this validation has of it already, oldest first. `check` is given each new
    run, and returns its problems.
    """
    path, benchmark = f"{name} at max", read_benchmark(session.registry, name)
    if not benchmark.metrics:
        return None, SPREAD.warns(path, "It has no performance metric, so it has no spread.")
    try:
        runs = _enough_runs(session, name, made, check)
    except CheckError as error:
        return None, SPREAD.fails(path, f"A run for its spread did not pass: {error.message}", error.remedy)
    reports = [run.report for run in runs]
    if problem := next(measurement_problems(name, benchmark.metrics, reports), None):
        return None, SPREAD.warns(path, f"Its spread was not measured. {problem}")
    spread = spread_of(benchmark.metrics, reports)
    message = f"{describe_spread(spread)} {_keep(session, benchmark, runs)}"
    if spread.steady:
        return spread, SPREAD.passes(path, message)
    # A warning, since a busy machine is no fault of the workload. It is the public audit that blocks.
    return spread, SPREAD.warns(path, message, "If the machine was busy, run it again on a quiet one.")


def _enough_runs(
    session: Session, name: str, made: Sequence[Run], check: Callable[[Run], Sequence[str]]
) -> list[Run]:
    """The runs go one at a time, even on a cluster, so that none slows another."""
    plan = with_lineage(session, plan_workload(session.registry, name, "max"), lambda done: None)
    runs = [run for run in made if work(run.recipe) == work(plan.recipe)][-RUNS:]
    while len(runs) < RUNS:
        say(f"{name} at max: run {len(runs) + 1} of {RUNS}, for its spread.")
        (done,) = run_jobs(session, [Job(plan)])
        if done.run is None:
            raise done.error or CheckError("It gave no result.")
        if problems := check(done.run):
            raise CheckError(" ".join(problems))
        runs.append(done.run)
    return runs


def _keep(session: Session, benchmark: Benchmark, runs: Sequence[Run]) -> str:
    """Store the runs if the registry needs them, and return a sentence that says what was done.

    A registry that already passes stays as it is, so that validating a release does not change it.
    """
    registry = session.registry
    if _has_steady_spread(registry, benchmark):
        return "The registry keeps the steady measurement that it has."
    is_installed = registry.root.is_relative_to(Path(mlperf_harness.__file__).resolve().parent)
    if is_installed or not os.access(registry.root, os.W_OK):
        return "The runs are not stored, because the registry is installed or read-only."
    store_spread(registry, benchmark, runs, session.key)
    folder = spread_dir(registry, benchmark.recipe.workload).relative_to(registry.root)
    return f"The runs are stored in the registry's {folder.as_posix()}. Commit that and allowed_signers."


def _has_steady_spread(registry: Registry, benchmark: Benchmark) -> bool:
    try:
        stored = load_spread(registry, benchmark.recipe.workload)
    except HarnessError:
        return False
    return bool(stored and not stored.staleness(benchmark) and stored.spread(benchmark).steady)
