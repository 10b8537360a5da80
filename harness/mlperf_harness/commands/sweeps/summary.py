"""From signed runs to a sweep's report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from mlperf_harness.commands.sweeps.absent import absent_from
from mlperf_harness.commands.sweeps.axes import SETTINGS, label
from mlperf_harness.commands.sweeps.statistics import NOISY_ABOVE, median, summarise
from mlperf_harness.execution.job import is_pinned
from mlperf_harness.formats.base import Scalar, value_digest
from mlperf_harness.formats.machine import Host, Machine
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.sweep import TIME, Measure, Point, SweepReport, SweepResult, SweepRun
from mlperf_harness.results.contents.compare import same_outputs
from mlperf_harness.results.run import Run


def sample_key(run: Run) -> str:
    """A key that is equal for runs of one recipe, whatever its seed, in one machine class and one engine."""
    report = run.report
    where = [report.machine.machine_class, report.engine.name, report.image.platform, report.image.emulated]
    return value_digest([report.workload, report.profile, run.recipe.execution() | {"seed": None}, where])


def samples(runs: Iterable[Run]) -> dict[str, list[Run]]:
    found = defaultdict(list)
    for run in runs:
        found[sample_key(run)].append(run)
    return dict(found)


def sweep_machine(reports: Iterable[Report]) -> Machine:
    """List the machines that a sweep ran on, without counting one twice.

    A machine has another id in each command, and after each restart, so a resumed sweep names it twice. Two ids of
    one machine class therefore count as two machines only if they were at work at the same time.
    """
    spans: dict[str, tuple[float, float, Host]] = {}
    for report in sorted(reports, key=lambda report: (report.started, report.machine.hosts[0].id)):
        start = report.started.timestamp()
        for host in report.machine.hosts:
            first, last, record = spans.get(host.id, (start, start, host))
            spans[host.id] = (first, max(last, start + report.performance.seconds), record)
    machines: list[Host] = []
    busy_until: dict[str, float] = {}
    for first, last, host in sorted(spans.values(), key=lambda span: span[:2]):
        # Version 1 rounds a run's start down to a second, so an overlap shorter than that proves nothing.
        idle = (m for m in machines if m.machine_class == host.machine_class and busy_until[m.id] < first + 1)
        if (machine := next(idle, host)) is host:
            machines.append(host)
        busy_until[machine.id] = last
    return Machine.of(machines)


def sweep_report(runs: Sequence[Run]) -> SweepReport:
    """Group runs into their sweeps, and summarise each. The order of the runs makes no difference."""
    sweeps: dict[tuple[str, str, str], list[Run]] = defaultdict(list)
    others: list[Run] = []
    for run in sorted(runs, key=lambda run: (run.report.started, run.sealed.signed.digest)):
        report = run.report
        (sweeps[report.workload, report.profile, report.sweep.sweep] if report.sweep else others).append(run)
    checkpoints = (run.recipe.checkpoint for members in sweeps.values() for run in members)
    sources = {checkpoint.statement for checkpoint in checkpoints if checkpoint}
    return SweepReport(
        passed=all(run.report.passed for run in runs),
        sweeps=tuple(_result(key[2], sweeps[key]) for key in sorted(sweeps)),
        other_runs=tuple(_observed(run) for run in others if run.sealed.signed.digest not in sources),
    )


def _result(sweep: str, runs: Sequence[Run]) -> SweepResult:
    reports = [run.report for run in runs]
    first, measures, absent = reports[0], _measures(reports), absent_from(sweep, reports)
    # `reproduce --threads N` keeps a run in its sweep, so a setting may vary without being an axis.
    varied = [name for name in SETTINGS if len({getattr(report, name) for report in reports}) > 1]
    axes = tuple(dict.fromkeys([*(name for r in reports if r.sweep for name in r.sweep.axes), *varied]))
    placed = sorted(
        ((_place(sample[0].report, axes), sample) for sample in samples(runs).values()),
        key=lambda entry: [(isinstance(value, str), value) for value in entry[0].values()],
    )
    numbers: dict[str, int] = {}
    points = tuple(
        _point(numbers.setdefault(label(place), len(numbers) + 1), place, sample, measures)
        for place, sample in placed
    )
    return SweepResult(
        id=sweep,
        workload=first.workload,
        title=first.title,
        profile=first.profile,
        data_mode=first.data_mode,
        axes=axes,
        seeds=tuple(sorted({report.seed for report in reports})),
        headline=first.quality.metric,
        measures=measures,
        absent_runs=absent.count,
        absent=absent if absent.count else None,
        machine=sweep_machine(reports),
        datasets=first.datasets,
        points=points,
    )


def _place(report: Report, axes: Sequence[str]) -> dict[str, Scalar]:
    swept = report.sweep.axes if report.sweep else {}
    return {name: getattr(report, name) if name in SETTINGS else swept.get(name, "") for name in axes}


def _measures(reports: Sequence[Report]) -> tuple[Measure, ...]:
    """The time and the headline first, then performance, then the rest."""
    metrics = {metric.name: metric for report in reports for metric in report.metrics}
    headline = reports[0].quality.metric
    ordered = sorted(metrics.values(), key=lambda m: (m.name != headline, m.kind != "performance"))
    return (
        Measure(name=TIME, kind="performance", unit="s", better="lower"),
        *(Measure(**{name: getattr(metric, name) for name in Measure.model_fields}) for metric in ordered),
    )


def _observed(run: Run) -> SweepRun:
    report = run.report
    return SweepRun(
        path=run.path,
        statement=run.sealed.signed.digest,
        workload=report.workload,
        profile=report.profile,
        seed=report.seed,
        repetition=report.sweep.repetition if report.sweep else None,
        machine_class=report.machine.machine_class + " (emulated)" * report.image.emulated,
        engine=report.engine.name,
        passed=report.passed,
        problems=report.problems,
        values={TIME: report.performance.seconds, **{m.name: m.value for m in report.metrics}},
    )


def _point(
    number: int, axes: Mapping[str, Scalar], sample: Sequence[Run], measures: Sequence[Measure]
) -> Point:
    runs = sorted(map(_observed, sample), key=lambda run: (run.seed, run.repetition))
    is_one_result = _seeds_changed_nothing(sample)
    summaries = {
        m.name: summarise(values[:1] if is_one_result and m.kind == "quality" else values)
        for m in measures
        if (values := list(_values(runs, m, is_pinned(sample[0].recipe))))
    }
    noisy = tuple(
        m.name
        for m in measures
        if m.kind == "performance"
        and m.name in summaries
        and (summaries[m.name].variation or 0) > NOISY_ABOVE
    )
    return Point(
        number=number,
        axes=dict(axes),
        machine_class=runs[0].machine_class,
        engine=runs[0].engine,
        passed=all(run.passed for run in runs),
        noisy=bool(noisy),
        noisy_measures=noisy,
        seeds_changed_nothing=is_one_result,
        summaries=summaries,
        runs=tuple(runs),
    )


def _seeds_changed_nothing(sample: Sequence[Run]) -> bool:
    """A script that sets a seed of its own gives one result many times, which is no sample."""
    first, declared = sample[0], sample[0].recipe.deterministic
    qualities = {
        tuple((m.name, m.value) for m in run.report.metrics if m.kind == "quality") for run in sample
    }
    has_result = qualities != {()} or bool(first.report.deterministic_outputs if declared else first.outputs)
    if len({run.report.seed for run in sample}) == 1 or len(qualities) > 1 or not has_result:
        return False
    return all(same_outputs(first, run, declared or None) for run in sample[1:])


def _values(runs: Sequence[SweepRun], measure: Measure, share_entropy: bool) -> Iterator[float]:
    """Repeating a seed gives the same quality again, which is no new evidence and must not narrow an interval.

    Where repetitions that `share_entropy` differ, as on a GPU, their spread is far smaller than that of seeds.
    """
    by_seed = defaultdict(list)
    for run in runs:
        if (value := run.values.get(measure.name)) is not None:
            by_seed[run.seed].append(value)
    for values in by_seed.values():
        is_unseeded = not share_entropy and len(by_seed) == 1 and len(set(values)) > 1
        independent = measure.kind == "performance" or is_unseeded
        yield from values if independent else [median(values)]
