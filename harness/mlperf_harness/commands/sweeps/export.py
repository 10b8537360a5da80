"""A sweep's report as a page, a tidy table and terminal rows, and the folder that holds the three files."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mlperf_harness.commands.sweeps.axes import label
from mlperf_harness.formats.base import as_word, value_digest
from mlperf_harness.formats.sweep import Measure, Point, Summary, SweepReport, SweepResult, SweepRun
from mlperf_harness.host.scratch import write_file
from mlperf_harness.results.pages.wording import DATA_CAVEATS, TERMS_COLUMNS, terms_cells
from mlperf_harness.results.render import chart
from mlperf_harness.results.render.chart import Axis, Chart, Trace
from mlperf_harness.results.render.html import render
from mlperf_harness.results.render.numbers import MISSING, number
from mlperf_harness.results.render.spreadsheet import Cell, to_csv
from mlperf_harness.results.run import Run

_MOST_TRACES = 8  # the page has that many colours
_LOG_FROM = 8  # the ratio of an axis's ends


def charts(sweep: SweepResult, points: Sequence[Point], measures: Sequence[Measure]) -> Iterator[Chart]:
    """What quality costs, and then each measure along the numeric axis that has the most values."""
    headline = next((m for m in sweep.measures if m.name == sweep.headline and m.kind == "quality"), None)
    varied = [name for name in sweep.axes if len({point.axes[name] for point in points}) > 1]
    if (
        headline
        and len({p.summaries[headline.name].median for p in points if headline.name in p.summaries}) > 1
    ):
        for measure in (measure for measure in measures if measure.kind == "performance"):
            yield _trade_off(points, headline, measure, varied)
    numeric = [name for name in varied if all(type(p.axes[name]) in (int, float) for p in points)]
    across = max(numeric, key=lambda name: len({point.axes[name] for point in points}), default=None)
    for measure in measures:
        if across is None:
            traces = _traces(points, measure, varied, lambda point: point.number, "scatter")
            yield Chart(f"{measure.name} at each point", Axis("point"), _axis(measure), traces)
        else:
            yield _along(points, across, measure, [name for name in varied if name != across])


def _trade_off(points: Sequence[Point], quality: Measure, cost: Measure, varied: Sequence[str]) -> Chart:
    scored = [point for point in points if quality.name in point.summaries]
    traces = _traces(scored, cost, varied, lambda point: point.summaries[quality.name].median, "scatter")
    return Chart(f"Trade-off: {cost.name} against {quality.name}", _axis(quality), _axis(cost), traces)


def _along(points: Sequence[Point], across: str, measure: Measure, others: Sequence[str]) -> Chart:
    places = [float(point.axes[across]) for point in points]
    axis = Axis(across, "log" if 0 < min(places) * _LOG_FROM <= max(places) else "linear")
    traces = _traces(points, measure, others, lambda point: float(point.axes[across]), "line")
    return Chart(f"{measure.name} by {across}", axis, _axis(measure), traces)


def _axis(measure: Measure) -> Axis:
    remark = ", ".join(filter(None, [measure.unit, f"{measure.better} is better"]))
    return Axis(f"{measure.name} ({remark})", from_zero=measure.kind == "performance")


def _traces(
    points: Sequence[Point],
    measure: Measure,
    by: Sequence[str],
    x_of: Callable[[Point], float],
    kind: Literal["line", "scatter"],
) -> tuple[Trace, ...]:
    """One for each combination of the axes `by`, or of as many of them as colours can tell apart."""
    groups = defaultdict(list)
    for point in points:
        if summary := point.summaries.get(measure.name):
            drawn = chart.Point(x_of(point), summary.median, summary.low, summary.high)
            groups[label({name: point.axes[name] for name in by})].append(drawn)
    if len(groups) > _MOST_TRACES:
        return _traces(points, measure, by[:-1], x_of, "scatter")
    return tuple(Trace(name, tuple(sorted(drawn, key=lambda p: p.x)), kind) for name, drawn in groups.items())


_MEASURES_A_TABLE = 3
_RUN_COLUMNS = ("workload", "profile", "seed", "repetition", "machine_class", "engine", "path", "passed")
_SUMMARY_COLUMNS = ("n", "median", "low", "high", "confidence", "variation")
_COLUMNS = (
    "sweep",
    "point",
    *_RUN_COLUMNS,
    "metric",
    "unit",
    "value",
    *_SUMMARY_COLUMNS,
    "noisy",
    *TERMS_COLUMNS,
)


def write_report(report: SweepReport, output_dir: Path) -> Path:
    """Write a sweep's three report files, and return the page's path.

    A resumed sweep replaces its own report, and no other.
    """
    ids = [sweep.id for sweep in report.sweeps]
    folder = output_dir.absolute() / f"sweep-{ids[0] if len(ids) == 1 else value_digest(ids)[-16:]}"
    write_file(folder / "sweep.json", report.to_json())
    write_file(folder / "sweep.csv", sweep_csv(report))
    write_file(folder / "sweep.html", sweep_page(report))
    return folder / "sweep.html"


def by_machine(sweep: SweepResult) -> dict[str, list[Point]]:
    groups = defaultdict(list)
    for point in sweep.points:
        groups[f"{point.machine_class}; {point.engine}"].append(point)
    return dict(sorted(groups.items()))


def interval_text(summary: Summary | None) -> str:
    """An interval with its confidence, as text. The confidence is rounded down, so that it never reads 100%."""
    if summary is None or summary.low is None or summary.confidence is None:
        return ""
    return f"{number(summary.low)} to {number(summary.high)} ({math.floor(100 * summary.confidence)}%)"


def heading(measure: Measure) -> str:
    return f"{measure.name} ({measure.unit})" if measure.unit else measure.name


@dataclass(frozen=True)
class _Panel:
    measures: Sequence[Measure]
    charts: Sequence[Chart]


def _panels(sweep: SweepResult, points: Sequence[Point]) -> Iterator[_Panel]:
    for start in range(0, len(sweep.measures), _MEASURES_A_TABLE):
        measures = sweep.measures[start : start + _MEASURES_A_TABLE]
        yield _Panel(measures, list(charts(sweep, points, measures)) if len(points) > 1 else [])


def sweep_page(report: SweepReport) -> str:
    runs = [run for sweep in report.sweeps for point in sweep.points for run in point.runs]
    return render(
        "sweep.html",
        report=report,
        runs=[*runs, *report.other_runs],
        by_machine=by_machine,
        panels=_panels,
        heading=heading,
        interval_text=interval_text,
        as_word=as_word,
        caveats=DATA_CAVEATS,
    )


def sweep_csv(report: SweepReport, runs: Sequence[Run] = ()) -> str:
    """A row for each run and measure. The columns after `value` describe the run's whole point.

    `runs` give the datasets of the report's other runs.
    """
    axes = list(dict.fromkeys(name for sweep in report.sweeps for name in sweep.axes))
    rows: list[list[Cell]] = []
    for sweep in report.sweeps:
        terms = terms_cells(sweep.datasets)
        for point in sweep.points:
            place = [sweep.id, point.number, *map(point.axes.get, axes)]
            for run in point.runs:
                for measure in sweep.measures:
                    summary = point.summaries.get(measure.name)
                    value = [measure.name, measure.unit, run.values.get(measure.name)]
                    pooled = [getattr(summary, column, None) for column in _SUMMARY_COLUMNS]
                    noisy = measure.name in point.noisy_measures
                    rows.append([*place, *_cells(run), *value, *pooled, noisy, *terms])
    no_place, no_summary = [None] * (2 + len(axes)), [None] * (len(_SUMMARY_COLUMNS) + 1)
    datasets = {held.sealed.signed.digest: held.report.datasets for held in runs}
    for run in report.other_runs:
        rest = [*no_summary, *terms_cells(datasets.get(run.statement, ()))]
        rows += [[*no_place, *_cells(run), name, None, v, *rest] for name, v in run.values.items()]
    named = [f"axis.{name}" if name in _COLUMNS else name for name in axes]
    return to_csv([*_COLUMNS[:2], *named, *_COLUMNS[2:]], rows)


def _cells(run: SweepRun) -> list[Cell]:
    return [getattr(run, column) for column in _RUN_COLUMNS]


def terminal_table(sweep: SweepResult, points: Sequence[Point]) -> tuple[list[str], list[list[object]]]:
    time, *metrics = sweep.measures[:3]
    header = ["point", *sweep.axes, "runs", heading(time), "interval", *map(heading, metrics), ""]
    rows: list[list[object]] = []
    for point in points:
        timing = point.summaries[time.name]
        medians = (number(s.median) if (s := point.summaries.get(m.name)) else MISSING for m in metrics)
        remarks = ", ".join(filter(None, ["NOT PASSED" * (not point.passed), "noisy" * point.noisy]))
        place = [point.number, *map(as_word, point.axes.values()), len(point.runs)]
        rows.append([*place, number(timing.median), interval_text(timing), *medians, remarks])
    return header, rows
