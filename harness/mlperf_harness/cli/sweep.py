"""The options and the output of a sweep, for `mlperf run` and `mlperf report`."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Option

from mlperf_harness.cli.forecast import finish_forecast
from mlperf_harness.cli.output import print_table, print_text

if TYPE_CHECKING:
    from mlperf_harness.commands.sweeps.plan import Sweep
    from mlperf_harness.commands.sweeps.run import Estimate
    from mlperf_harness.execution.session import Job, Session
    from mlperf_harness.formats.sweep import SweepReport

Axes = Annotated[
    list[str] | None,
    Option("--sweep", metavar="KEY=A,B", help="Run each value of a parameter, threads, numerics or device."),
]
Seeds = Annotated[str | None, Option("--seeds", metavar="A,B", help="Run each point with these seeds.")]
Repeat = Annotated[int | None, Option("--repeat", metavar="N", min=1, help="Run each point N times.")]
Points = Annotated[
    list[str] | None,
    Option("--point", metavar="KEY=VALUE", help="Only the runs of a sweep that have this value."),
]


def print_report(report: "SweepReport") -> None:
    from mlperf_harness.commands.sweeps.export import by_machine, terminal_table
    from mlperf_harness.host.console import human_bytes
    from mlperf_harness.results.pages.wording import terms_rows

    for sweep in report.sweeps:
        totals = sweep.machine.totals
        print_text(f"{sweep.workload} at {sweep.profile}, sweep {sweep.id}, data: {sweep.data_mode}")
        for machine, points in by_machine(sweep).items():
            print_text(f"Medians on {machine}")
            print_table(*terminal_table(sweep, points))
        if sweep.absent_runs:
            print_text(f"Incomplete. Runs that are absent from its grid: {sweep.absent_runs:,}.")
        print_text(
            f"Machines: {totals.hosts}, with {totals.logical_cores} cores"
            f" and {human_bytes(totals.memory_bytes)} in all."
        )
        print_table([], terms_rows(sweep.datasets))
        print_text()


def finish_dry_run(session: "Session", sweeps: Sequence["Sweep"], output_format: str) -> NoReturn:
    """GPU points are listed even without a GPU, since the plan may be for another machine."""
    from mlperf_harness.commands.sweeps.run import estimates
    from mlperf_harness.execution.workloads import with_sources

    expected = {job: estimate for sweep in sweeps for job, estimate in estimates(session, sweep).items()}
    sources = Counter[str](estimate.source for estimate in expected.values())
    total = None if "nothing" in sources else sum(estimate.seconds or 0 for estimate in expected.values())
    if output_format == "table":
        _print_plan(expected, total, sources)
    fields = ("workload", "profile", "seed", "threads", "numerics", "device", "data_mode")
    planned = [
        {name: getattr(job.plan.recipe, name) for name in fields} | {"sweep": job.sweep, "estimate": estimate}
        for job, estimate in expected.items()
    ]
    # Points differ in their needs only by device, and by the disk that a sized dataset takes.
    needs = {(j.plan.recipe.workload, j.plan.recipe.device, j.plan.recipe.limits.disk): j for j in expected}
    plans = with_sources(session.registry, [job.plan for job in needs.values()])
    more = {"expected_seconds": total, "estimated_from": sources}
    finish_forecast(plans, session.setting, output_format, planned=planned, **more)


def _print_plan(expected: dict["Job", "Estimate"], total: float | None, sources: Counter[str]) -> None:
    from mlperf_harness.commands.sweeps.axes import label
    from mlperf_harness.results.render.numbers import seconds

    points: dict[tuple[str, str], list[Estimate]] = {}
    for job, estimate in expected.items():
        assert job.sweep
        points.setdefault((job.plan.recipe.workload, label(job.sweep.axes)), []).append(estimate)
    # Plain lines, since laying out a table of thousands of rows takes seconds.
    for (workload, point), runs in points.items():
        left = [estimate for estimate in runs if estimate.source != "finished"]
        each = f", about {seconds(left[0].seconds)} each" if left and left[0].seconds else ""
        print_text(f"{f'{workload} {point}'.strip()}: {len(left)} of {len(runs)} runs to do{each}")
    finished = sources.get("finished", 0)
    print_text(f"Points: {len(points):,}. Runs: {len(expected):,}, of which finished: {finished:,}.")
    if total is None:
        print_text("Expected time: unknown, with no earlier run and no `runtime_budget_seconds`.")
    elif total:
        basis = ", ".join(f"{name} for {count:,}" for name, count in sources.items() if name != "finished")
        print_text(
            f"Expected time: about {seconds(total)} on one machine, after builds. It comes from {basis}."
        )
