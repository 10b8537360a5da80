"""The phrases and rows that the terminal, the run's page and the overview share."""

from collections.abc import Iterable, Mapping, Sequence

from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import NOTICE, DatasetRecord, Report
from mlperf_harness.formats.scores import Measurement
from mlperf_harness.formats.workloads import DataMode
from mlperf_harness.host.console import printable
from mlperf_harness.results.pages.papers import claim_text, spreads, stage_tally
from mlperf_harness.results.render.numbers import against, number, seconds, size

Row = tuple[str, str]
"""A label and its value."""

DATA_CAVEATS: Mapping[DataMode, str] = {
    "micro-shard": "This run used a small slice of the real dataset. Its quality is not a benchmark score.",
    "tiny": "This run used tiny data. It checks the setup, and is not a benchmark score.",
    "synthetic": "This run used generated data. It says nothing about quality on a real task.",
    "random-weights": "This run used an untrained model. It says nothing about quality on a real task.",
    "none": "This run used no dataset.",
    "unspecified": "The workload does not say whether its data is real.",
}


def headline(report: Report) -> Measurement | None:
    return next((metric for metric in report.metrics if metric.name == report.quality.metric), None)


def leading(report: Report) -> list[Measurement]:
    """The headline, and the first performance metric."""
    first = headline(report)
    speeds = [metric for metric in report.metrics if metric.kind == "performance" and metric is not first]
    return [first, *speeds[:1]] if first else speeds[:2]


def reading(metric: Measurement, report: Report) -> str:
    """The value, never rounded onto a bound that it misses."""
    if metric.value is None:
        return "no value"
    target = report.quality.target if metric.name == report.quality.metric else None
    return against(metric.value, metric.at_least, metric.at_most, target)


def requirement(metric: Measurement, report: Report) -> str:
    """The metric's bounds, tightened by the quality target if it is the headline."""
    lows, highs, quality = [metric.at_least], [metric.at_most], report.quality
    if metric.name == quality.metric:
        (lows if quality.better == "higher" else highs).append(quality.target)
    bounds = (
        ("at least", max((low for low in lows if low is not None), default=None)),
        ("at most", min((high for high in highs if high is not None), default=None)),
    )
    return " and ".join(f"{words} {number(bound, 12)}" for words, bound in bounds if bound is not None)


def holds(metric: Measurement, report: Report) -> bool:
    """Whether a metric meets its bounds and, if it is the headline, the quality target.

    `metric.passed` alone covers only the bounds.
    """
    return metric.passed and not (metric.name == report.quality.metric and report.quality.passed is False)


def outcome(metric: Measurement, report: Report) -> str:
    """A metric's value with what is required of it, such as `0.9052 (needs at least 0.9; self-reported)`."""
    needs = requirement(metric, report)
    remarks = "; ".join(filter(None, [needs and f"needs {needs}", "self-reported" * metric.self_reported]))
    unit = "" if metric.value is None else metric.unit
    return " ".join(filter(None, [reading(metric, report), unit, remarks and f"({remarks})"]))


def incomparable(recipes: Iterable[Recipe]) -> list[str]:
    """A warning for each workload that gives a rerun nothing to compare."""
    names = (
        recipe.workload
        for recipe in recipes
        if not recipe.deterministic and all(metric.kind != "quality" for metric in recipe.metrics.values())
    )
    return [
        f"{name} has neither a quality metric nor a deterministic output, so `mlperf reproduce` can only call"
        " it not-comparable. Declare `metrics` or `deterministic` in workloads.yaml."
        for name in dict.fromkeys(names)
    ]


_STATUSES = ("license_status", "public_release_status")
TERMS_COLUMNS = ("datasets", *_STATUSES, "notice")


def terms_cells(datasets: Sequence[DatasetRecord]) -> list[str]:
    """The table cells that give the datasets' ids and terms, and then the notice.

    Several datasets share a cell, in the same order in each.
    """
    return [*(" | ".join(_stated(data, name) for data in datasets) for name in ("id", *_STATUSES)), NOTICE]


def terms_rows(datasets: Sequence[DatasetRecord]) -> list[Row]:
    licences = [
        ("Licence", f"{data.id}: " + ", ".join(f"{name} {_stated(data, name)}" for name in _STATUSES))
        for data in datasets
    ]
    return [*licences, ("Notice", NOTICE)]


def _stated(dataset: DatasetRecord, name: str) -> str:
    return getattr(dataset, name) or "not stated"


def summary_rows(report: Report) -> list[Row]:
    """The labelled rows that sum up a run. Each label and value is one line of printable text."""
    first, peak = headline(report), report.performance.peak_memory_bytes
    data = ", ".join(dataset.id for dataset in report.datasets)
    caveat = DATA_CAVEATS.get(report.data_mode)
    rows = [
        ("Workload", f"{report.workload} ({report.profile}, seed {report.seed}, {report.public.status})"),
        ("Result", "passed" if report.passed else "NOT PASSED"),
        *(("Problem", problem) for problem in report.problems),
        *(
            (m.name, outcome(m, report))
            for m in sorted(report.metrics, key=lambda m: m is not first)
            if "/" not in m.name
        ),
        *spreads(report),
        *((f"Claim {claim.id}", claim_text(claim)) for claim in report.claims),
        ("Stages", stage_tally(report)),
        ("Time", seconds(report.performance.seconds) + (f", peak memory {size(peak)}" if peak else "")),
        ("Data", report.data_mode + (f" ({data})" if data else "") + (f". {caveat}" if caveat else "")),
        ("Checkpoint", report.shared_checkpoint or ""),
        ("Machine", report.machine.machine_class),
        ("Engine", f"{report.engine.implementation}, {report.numerics} numerics"),
        ("Image", report.image.digest),
        *terms_rows(report.datasets),
    ]
    return [(_one_line(label), _one_line(value)) for label, value in rows if value]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
