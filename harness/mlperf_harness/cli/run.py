"""`mlperf run`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn

import typer

from mlperf_harness.cli import options as o
from mlperf_harness.cli import sweep
from mlperf_harness.cli.forecast import finish_forecast
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.cli.session import open_session
from mlperf_harness.host.console import human_bytes, say

if TYPE_CHECKING:
    from mlperf_harness.commands.sweeps.plan import Sweep
    from mlperf_harness.execution.session import RunOutcome, Session
    from mlperf_harness.results.plan import Plan


def run(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    profile: o.Profile = "min",
    registry: o.RegistryDir = None,
    output_dir: o.OutputDir = o.RESULTS,
    engine: o.EngineName = "auto",
    seed: o.Seed = None,
    threads: o.Threads = None,
    numerics: o.NumericsName = None,
    device: o.DeviceName = None,
    axes: sweep.Axes = None,
    seeds: sweep.Seeds = None,
    repeat: sweep.Repeat = None,
    scheduler: o.Scheduler = None,
    mirrors: o.Mirrors = None,
    key: o.KeyFile = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Run workloads in isolated containers, then score, sign and verify each result.

    A sweep (`--profile pro`, `--sweep`, `--seeds` or `--repeat`) resumes when you run it again.

    Example: `mlperf run -w resnet-fashion-train --profile max`
    """
    from mlperf_harness.commands.sweeps.plan import parse_sweep_options, plan_sweeps
    from mlperf_harness.execution.workloads import plan_workloads, run_plans
    from mlperf_harness.registry.plans import Overrides

    session = open_session(registry, output_dir, engine, mirrors, key, scheduler=scheduler)
    names = session.registry.select(workloads or (), suite)
    options = parse_sweep_options(axes or (), seeds, repeat, Overrides(seed, threads, numerics, device))
    if not dry_run and "cuda" in options.axes.get("device", (device,)):
        session.require_device("cuda")
    if sweeps := plan_sweeps(session.registry, names, profile, options):
        show_code(session, [planned.base for planned in sweeps], every_file=dry_run)
        _sweep(session, sweeps, dry_run, output_format)
    plans = plan_workloads(session.registry, names, profile, options.pinned)
    show_code(session, plans, every_file=dry_run)
    if dry_run:
        _dry_run(session, plans, output_format)
    else:
        finish_runs(run_plans(session, plans), output_format)


def _sweep(session: "Session", sweeps: Sequence["Sweep"], dry_run: bool, output_format: str) -> NoReturn:
    if dry_run:
        sweep.finish_dry_run(session, sweeps, output_format)
    from mlperf_harness.commands.sweeps.export import write_report
    from mlperf_harness.commands.sweeps.run import run_sweeps
    from mlperf_harness.commands.sweeps.summary import sweep_report

    swept = run_sweeps(session, sweeps)
    report = sweep_report(swept.runs)
    page = write_report(report, session.output_dir) if swept.runs else None
    passed = sum(done.passed for done in swept.outcomes)
    if output_format == "json":
        runs = [
            run_entry(done) | {"sweep": done.job.sweep, "resumed": done.job in swept.resumed}
            for done in swept.outcomes
        ]
        summary = {"left_out": swept.left_out, "page": page, "sweeps": report.sweeps}
        print_json({"passed": passed == len(runs), "runs": runs, **summary})
    else:
        sweep.print_report(report)
        left_out = f" Left out, for want of a GPU: {swept.left_out}." if swept.left_out else ""
        print_text(f"{passed} of {len(swept.outcomes)} runs passed.{left_out}")
        if page:
            print_text(f"Report: {page}, with sweep.csv and sweep.json beside it.")
    raise typer.Exit(0 if passed == len(swept.outcomes) else 1)


def show_code(session: "Session", plans: Sequence["Plan"], *, every_file: bool) -> None:
    """An author's folder is about to be signed and shared, so say what goes in, and what it lacks."""
    from mlperf_harness.registry.plans import workload_code
    from mlperf_harness.results.pages.wording import incomparable

    for warning in incomparable(plan.recipe for plan in plans):
        say(warning)
    for recipe in (plan.recipe for plan in plans if plan.recipe.writable_code):
        if recipe.device == "cuda":
            say(f"{recipe.workload} gets the GPU, and must use it itself: MLPERF_DEVICE tells it to.")
        code = workload_code(session.registry, recipe.workload, [item.id for item in recipe.inputs])
        names = sorted(code.sources)
        shown = names if every_file or len(names) <= 20 else [*names[:20], "... (--dry-run lists all)"]
        say(f"Sealing the code of {recipe.workload}, {human_bytes(code.bytes)}: {', '.join(shown)}")
        if code.left_out:
            say(f"Left out: {', '.join(f'{name} ({why})' for name, why in code.left_out.items())}")


def _dry_run(session: "Session", plans: Sequence["Plan"], output_format: str) -> None:
    from mlperf_harness.execution.workloads import with_sources

    plans = with_sources(session.registry, plans)
    header = ["workload", "profile", "seed", "threads", "numerics", "device", "data_mode"]
    planned = [{name: getattr(plan.recipe, name) for name in header} for plan in plans]
    if output_format == "table":
        print_table(header, [list(entry.values()) for entry in planned])
    finish_forecast(plans, session.setting, output_format, planned=planned)


def run_entry(done: "RunOutcome") -> dict[str, object]:
    """One of `runs` in the JSON of `run` and `validate`."""
    recipe = done.job.plan.recipe
    return {
        "workload": recipe.workload,
        "profile": recipe.profile,
        "path": done.run.folder.absolute() if done.run else None,
        "passed": done.passed,
        "quality": done.run.report.quality if done.run else None,
        "problems": done.run.report.problems if done.run else [str(done.error)],
    }


def finish_runs(outcomes: Iterable["RunOutcome"], output_format: str) -> None:
    from mlperf_harness.results.pages.wording import summary_rows

    finished = []
    for done in outcomes:
        finished.append(done)
        if done.run is None:
            say(f"error: {done.error}")
        elif output_format == "table":
            signed = ("Signed and verified", done.run.sealed.signed.fingerprint)
            print_table(
                [], [*summary_rows(done.run.report), signed, ("Report", done.run.folder / "report.html")]
            )
            print_text()
    passed = all(done.passed for done in finished)
    if output_format == "json":
        print_json({"passed": passed, "runs": [run_entry(done) for done in finished]})
    elif len(finished) > 1:
        print_text(f"{sum(done.passed for done in finished)} of {len(finished)} runs passed.")
    raise typer.Exit(0 if passed else 1)
