"""The options and the output of a sweep, for `mlperf run` and `mlperf report`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mlperf_harness.cli.output import print_table, print_text

if TYPE_CHECKING:
    from mlperf_harness.commands.runs import SweepDryRun
    from mlperf_harness.formats.sweep import Estimate, SweepResult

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


def print_sweeps(sweeps: Sequence["SweepResult"]) -> None:
    from mlperf_harness.commands.sweeps.export import by_machine, terminal_table
    from mlperf_harness.host.console import human_bytes
    from mlperf_harness.results.pages.wording import terms_rows

    for sweep in sweeps:
        totals = sweep.machine.totals
        print_text(f"{sweep.workload} at {sweep.profile}, sweep {sweep.id}, data: {sweep.data_mode}")
        for machine, points in by_machine(sweep).items():
            print_text(f"Medians on {machine}")
            print_table(*terminal_table(sweep, points))
        print_text(f"Seeds: {', '.join(map(str, sweep.seeds))}.")
        if sweep.seed_warning:
            print_text(sweep.seed_warning)
        if sweep.absent:
            print_text(f"Incomplete. {sweep.absent.message}")
        print_text(
            f"Machines: {totals.hosts}, with {totals.logical_cores} cores"
            f" and {human_bytes(totals.memory_bytes)} in all."
        )
        print_table([], terms_rows(sweep.datasets))
        print_text()


def print_plan(plan: "SweepDryRun") -> None:
    from mlperf_harness.commands.sweeps.axes import label
    from mlperf_harness.results.render.numbers import seconds

    points: dict[tuple[str, str], list[Estimate]] = {}
    for planned in plan.planned:
        points.setdefault((planned.workload, label(planned.sweep.axes)), []).append(planned.estimate)
    # Plain lines, since laying out a table of thousands of rows takes seconds.
    for (workload, point), runs in points.items():
        left = [estimate for estimate in runs if estimate.source != "finished"]
        each = f", about {seconds(left[0].seconds)} each" if left and left[0].seconds else ""
        print_text(f"{f'{workload} {point}'.strip()}: {len(left)} of {len(runs)} runs to do{each}")
    total, sources = plan.expected_seconds, plan.estimated_from
    finished = sources.get("finished", 0)
    print_text(f"Points: {len(points):,}. Runs: {len(plan.planned):,}, of which finished: {finished:,}.")
    if total is None:
        print_text("Expected time: unknown, with no earlier run and no `runtime_budget_seconds`.")
    elif total:
        basis = ", ".join(f"{name} for {count:,}" for name, count in sources.items() if name != "finished")
        print_text(
            f"Expected time: about {seconds(total)} on one machine, after builds. It comes from {basis}."
        )
