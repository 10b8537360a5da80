"""`mlperf run`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import typer

from mlperf_harness.cli import options as o
from mlperf_harness.cli.forecast import finish_forecast
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.cli.session import open_session
from mlperf_harness.console import human_bytes, say

if TYPE_CHECKING:
    from mlperf_harness.plan.folder import Plan
    from mlperf_harness.runner.session import Done, Session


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
    mirrors: o.Mirrors = None,
    key: o.KeyFile = None,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Run workloads in isolated containers, then score, sign and verify each result.

    Example: `mlperf run -w resnet-fashion-train --profile max`
    """
    from mlperf_harness.plan.from_registry import Overrides
    from mlperf_harness.run.execute import require_device
    from mlperf_harness.runner.workloads import plan_workloads, run_plans

    session = open_session(registry, output_dir, engine, mirrors, key)
    names = session.registry.select(workloads or (), suite)
    if not dry_run:
        require_device(device or "cpu")
    plans = plan_workloads(session.registry, names, profile, Overrides(seed, threads, numerics, device))
    show_code(session, plans, every_file=dry_run)
    if dry_run:
        _dry_run(session, plans, output_format)
    else:
        finish_runs(run_plans(session, plans), output_format)


def show_code(session: "Session", plans: Sequence["Plan"], *, every_file: bool) -> None:
    """An author's folder is about to be signed and shared, so say what goes in."""
    from mlperf_harness.plan.from_registry import workload_code

    for recipe in (plan.recipe for plan in plans if plan.recipe.writable_code):
        code = workload_code(session.registry, recipe.workload, [item.id for item in recipe.inputs])
        names = sorted(code.sources)
        shown = names if every_file or len(names) <= 20 else [*names[:20], "... (--dry-run lists all)"]
        say(f"Sealing the code of {recipe.workload}, {human_bytes(code.bytes)}: {', '.join(shown)}")
        if code.left_out:
            say(f"Left out: {', '.join(f'{name} ({why})' for name, why in code.left_out.items())}")


def _dry_run(session: "Session", plans: Sequence["Plan"], output_format: str) -> None:
    from mlperf_harness.runner.workloads import with_sources

    plans = with_sources(session.registry, plans)
    header = ["workload", "profile", "seed", "threads", "numerics", "device", "data_mode"]
    planned = [{name: getattr(plan.recipe, name) for name in header} for plan in plans]
    if output_format == "table":
        print_table(header, [list(entry.values()) for entry in planned])
    finish_forecast(plans, session.setting, output_format, planned=planned)


def run_entry(done: "Done") -> dict[str, object]:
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


def finish_runs(outcomes: Iterable["Done"], output_format: str) -> None:
    from mlperf_harness.report.summary import summary_rows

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
