"""`report.html`: one run, on one self-contained page."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from mlperf_harness.formats.machine import Allowance, Host
from mlperf_harness.formats.report import Baseline, Enforcement, Report
from mlperf_harness.formats.scores import Plot
from mlperf_harness.results.pages import wording
from mlperf_harness.results.pages.wording import Row
from mlperf_harness.results.render.chart import Axis, Chart, Marker, Point, Trace
from mlperf_harness.results.render.html import render
from mlperf_harness.results.render.numbers import number, seconds, size

_KINDS: Mapping[str, Literal["line", "scatter", "bars"]] = {
    "line": "line",
    "scatter": "scatter",
    "distribution": "bars",
}


def chart_of(plot: Plot) -> Chart:
    series, kind = plot.series, _KINDS[plot.series.kind]
    return Chart(
        title=series.title,
        x=Axis(series.x, series.x_scale),
        y=Axis(series.y, series.y_scale),
        traces=tuple(
            Trace(line.label, tuple(Point(x, y) for x, y in line.points), kind) for line in plot.lines
        ),
        markers=tuple(Marker(mark.label, mark.x) for mark in plot.marks),
    )


@dataclass(frozen=True)
class Resource:
    name: str
    host_has: str
    asked: str
    seen: str
    """From inside the containers."""
    enforced: Enforcement | None = None


def resources(report: Report) -> list[Resource]:
    hosts, limits, enforced = report.machine.hosts, report.limits, report.engine.enforced

    def seen(describe: Callable[[Allowance], str]) -> str:
        return (
            _distinct(describe(step.allowance) for step in report.steps if step.allowance) or "not recorded"
        )

    return [
        Resource(
            "Processors",
            _distinct(_count(host.cpu.logical_cores, "CPU") for host in hosts),
            _count(report.threads, "thread"),
            seen(lambda a: _count(a.cpus, "CPU") + (f", quota {number(a.cpu_quota)}" if a.cpu_quota else "")),
        ),
        Resource(
            "Memory",
            _distinct(size(host.memory_bytes) for host in hosts),
            size(limits.memory) if limits.memory else "the machine's memory",
            seen(lambda a: _limit(a.memory_limit_bytes, size)),
            enforced.memory,
        ),
        Resource(
            "Shared memory",
            "",
            size(limits.shared_memory),
            seen(lambda a: _limit(a.shared_memory_bytes, size)),
            enforced.shared_memory,
        ),
        Resource(
            "Processes",
            "",
            number(limits.processes),
            seen(lambda a: _limit(a.process_limit, number)),
            enforced.processes,
        ),
        Resource("Time for each step", "", _limit(limits.seconds, seconds), "", enforced.seconds),
    ]


def host_rows(host: Host, report: Report) -> list[Row]:
    cpu = host.cpu
    inside = [step.allowance for step in report.steps if step.allowance and step.host == host.id]
    # A daemon in a virtual machine or on another computer is not the machine that was fingerprinted.
    elsewhere = _distinct(
        f"{a.cpu_model} ({a.architecture}), kernel {a.kernel}, {size(a.memory_total_bytes)}"
        for a in inside
        if (a.architecture, a.kernel) != (cpu.architecture, host.kernel)
        or not 0.95 * host.memory_bytes <= a.memory_total_bytes <= 1.05 * host.memory_bytes
    )
    return [
        ("Processor", f"{cpu.model} ({cpu.architecture})"),
        ("Cores", f"{cpu.physical_cores} physical, {cpu.logical_cores} logical"),
        ("Caches", ", ".join(f"{cache.name} {size(cache.bytes)}" for cache in cpu.caches)),
        ("Instruction sets", " ".join(cpu.instruction_sets)),
        *(
            ("Accelerator", f"{a.model}, {size(a.memory_bytes)}, driver {a.driver}")
            for a in host.accelerators
        ),
        ("System", f"{host.system}, kernel {host.kernel}"),
        ("Virtualisation", host.virtualisation),
        ("Power", host.power_source + (f", {host.governor} governor" if host.governor else "")),
        ("Load at start", number(host.load_at_start)),
        ("Containers saw another machine", elsewhere),
    ]


def _distinct(texts: Iterable[str]) -> str:
    return " / ".join(dict.fromkeys(texts))


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _limit(value: float | None, show: Callable[[float], str]) -> str:
    return "no limit" if value is None else show(value)


_ORIGINS = {
    "built": "built from the lock",
    "package": "built on a package layer that came with the result",
    "existing": "an existing image: pinned, but not rebuildable",
}


def recipe_rows(report: Report) -> list[Row]:
    image, sweep = report.image, report.sweep
    rows = [
        ("Seed", str(report.seed)),
        ("Threads", str(report.threads)),
        ("Numerics", report.numerics),
        ("Device", report.device),
        ("Parameters", ", ".join(f"{name}={_text(value, ' ')}" for name, value in report.params.items())),
        ("Engine", f"{report.engine.name} ({report.engine.implementation})"),
        ("Image", f"{image.platform}{', emulated' * image.emulated}, {_ORIGINS[image.origin]}"),
    ]
    if sweep:
        axes = [f"{name}={value}" for name, value in sweep.axes.items()]
        rows.append(("Sweep", ", ".join([sweep.sweep, *axes, f"repetition {sweep.repetition}"])))
    if sweep and sweep.planned:
        rows.append(("Seeds of the sweep", ", ".join(map(str, sweep.planned.seeds))))
    return rows


def digest_rows(report: Report) -> list[Row]:
    return [
        ("Execution digest", report.execution_digest),
        ("Image digest", report.image.digest),
        *((path, f"sha256:{digest}") for path, digest in report.deterministic_outputs.items()),
    ]


def lineage_rows(report: Report) -> list[Row]:
    rows = [
        ("Shared checkpoint", _text(report.shared_checkpoint)),
        ("Quality dependency", _text(report.quality_dependency)),
    ]
    if source := report.checkpoint_provenance:
        metric = source.source_quality_metric
        rows += [
            ("Source workload", source.source_workload),
            ("Source run", source.source_run_selector),
            ("Source statement", source.source_statement_digest),
            ("Source quality", f"{metric} {number(source.source_quality_value, 6)}" if metric else ""),
            ("Target", _text(source.target)),
            ("Target basis", _text(source.target_basis)),
            ("Reference runs", _text(source.reference_runs)),
            ("Baseline", _baseline(source.verified_baseline)),
            ("Artifact policy", source.artifact_policy),
            *((path, f"sha256:{digest}") for path, digest in source.files.items()),
        ]
    return [row for row in rows if row[1]]


def reference_rows(report: Report) -> list[Row]:
    if not (report.reference_protocol or report.verified_baseline):
        return []
    return [
        ("Baseline", _baseline(report.verified_baseline)),
        *(
            (name.replace("_", " ").capitalize(), _text(value) or "not declared")
            for name, value in report.reference_protocol or ()
        ),
    ]


def _baseline(baseline: Baseline | None) -> str:
    if baseline is None:
        return "none recorded"
    runs = ", ".join(f"seed {s}: {number(v)}" for s, v in zip(baseline.seeds, baseline.values, strict=False))
    return f"{baseline.metric} {number(baseline.value)}, the {baseline.aggregation} of its runs ({runs})"


def _text(value: object, separator: str = ", ") -> str:
    if isinstance(value, tuple):
        return separator.join(map(str, value))
    return "" if value is None else str(value)


def run_page(report: Report) -> str:
    """Draw report.html from the report alone.

    The page is written before signing, so it cannot say that it is verified.
    """
    return render(
        "run.html",
        report=report,
        wording=wording,
        charts=[chart_of(plot) for plot in report.plots],
        resources=resources(report),
        hosts=[(host, host_rows(host, report)) for host in report.machine.hosts],
        lineage=lineage_rows(report),
        reference=reference_rows(report),
        recipe=recipe_rows(report),
        digests=digest_rows(report),
    )
