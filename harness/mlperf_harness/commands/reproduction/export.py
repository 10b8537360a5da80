"""A reproduction for people and for CI: HTML, Markdown, JUnit XML and terminal rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.etree import ElementTree

from mlperf_harness.commands.reproduction.repetitions import judgement
from mlperf_harness.commands.reproduction.rerun import ComparedPair
from mlperf_harness.commands.sweeps.axes import label
from mlperf_harness.formats.report import SweepPoint
from mlperf_harness.formats.reproduction import Comparison, Reproduction, Side, Speed
from mlperf_harness.host.console import printable
from mlperf_harness.results.pages.papers import claim_text, rerun_text
from mlperf_harness.results.pages.run import chart_of
from mlperf_harness.results.render import markdown
from mlperf_harness.results.render.chart import Chart
from mlperf_harness.results.render.html import render
from mlperf_harness.results.render.numbers import against, number, seconds
from mlperf_harness.trust.outputs import described, listed, remarks
from mlperf_harness.trust.timings import FAR

_MOST_OUTPUTS, _MOST_PLACES = 20, 3


def signer_text(side: Side) -> str:
    return f"{side.signer} ({f'trusted: {side.trusted_as}' if side.trusted_as else 'an unknown key, not trusted'})"


def point_text(point: SweepPoint) -> str:
    return label({**point.axes, "repetition": point.repetition})


def ratio_text(timing: Speed, metric: str) -> str:
    """What to say beside a performance metric's two values."""
    found = timing.metric_ratios.get(metric)
    parts = [f"{found.value:.2f} times as much. {judgement(found)}"] if found else []
    if metric in timing.far:
        parts.insert(0, f"FAR APART: they differ by more than {FAR:g} times, in one machine class.")
    return " ".join(parts)


def no_verdict_text(paths: Sequence[str]) -> str:
    return (
        f"There is no verdict on {listed(list(paths))}, which the reviewer could not rerun."
        " That says nothing against the result."
    )


def detail_rows(result: Comparison) -> Iterator[tuple[str, str]]:
    if result.sweep:
        yield "Point", point_text(result.sweep)
    if result.seed is not None:
        yield "Seed", str(result.seed)
    yield "Verdict", result.verdict
    yield "Why", result.reason
    if result.original:
        yield "Original signed by", signer_text(result.original)
    yield from ((f"Claim {claim.id}", claim_text(claim)) for claim in result.claims)
    agreeing = Counter(m.name.partition("/")[0] for m in result.metrics if "/" in m.name and m.equal)
    yield from ((name, f"equal in {count:,} instances") for name, count in agreeing.items())
    for metric in (m for m in result.metrics if "/" not in m.name or not m.equal):
        values = f"{against(metric.original, metric.rerun)}, then {against(metric.rerun, metric.original)}"
        yield (
            metric.name,
            f"{values} (tolerance {metric.tolerance:g}{', self-reported' if metric.self_reported else ''})",
        )
    yield from _output_rows(result)
    for kind, found in (("Differs", result.differences), ("Despite", result.despite)):
        yield from ((f"{kind}: {d.what}", f"{d.original}, then {d.rerun}") for d in found)
    if result.first_diverging_step is not None:
        yield "First diverging step", str(result.first_diverging_step)
    if timing := result.speed:
        ratio = "" if timing.slowdown is None else f" ({timing.slowdown:.2f} times as long)"
        yield (
            "Time",
            f"{seconds(timing.original_seconds)}, then {seconds(timing.rerun_seconds)}{ratio}. {timing.remark}",
        )
        for name, (a, b) in timing.metrics.items():
            yield name, ": ".join(filter(None, [f"{number(a)}, then {number(b)}", ratio_text(timing, name)]))
    yield from (("Note", note) for note in result.notes)
    yield from (("Not met", condition) for condition in result.unmet)


def _output_rows(result: Comparison) -> Iterator[tuple[str, str]]:
    """A row for each output of which there is more to say than that its bits are equal. Differences come first."""
    remarked = sorted(filter(described, result.outputs), key=lambda output: output.equal)
    for output in remarked[:_MOST_OUTPUTS]:
        first, rest = output.places[:_MOST_PLACES], len(output.places[_MOST_PLACES:]) + output.more_places
        heading = f"{'Equal' if output.equal else 'Differs'}: {output.name}"
        yield heading, described(output.replace(places=first, more_places=rest))
    if more := len(remarked[_MOST_OUTPUTS:]):
        yield "More outputs", f"{more:,}, which the page and `--format json` list."


def as_markdown(reproduction: Reproduction) -> str:
    parts = [f"# Reproduction: {'passed' if reproduction.passed else 'not passed'}\n"]
    parts += [f"{markdown.escape(note)}\n" for note in reproduction.notes]
    for result in reproduction.results:
        parts.append(f"## {markdown.escape(result.workload)}: {result.verdict}\n")
        parts.append(markdown.table(["", "Original, then rerun"], detail_rows(result)))
    return "\n".join([*parts, f"{reproduction.notice}\n"])


def as_junit(reproduction: Reproduction) -> str:
    def text(value: str) -> str:
        return re.sub("[\ufffe\uffff]", "?", printable(value))  # XML 1.0 cannot hold these, even escaped

    results = reproduction.results
    counts = {
        "tests": str(len(results) + len(reproduction.unjudged)),
        "failures": str(sum(not result.passed for result in results)),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        counts,
        name="mlperf reproduce",
        errors=str(len(reproduction.unjudged)),
        skipped="0",
    )
    for path in reproduction.unjudged:
        case = ElementTree.SubElement(suite, "testcase", classname="unjudged", name=text(path), time="0")
        ElementTree.SubElement(case, "error", message=text(no_verdict_text([path])))
    for result in results:
        name = result.original.path if result.original else result.workload
        time = f"{result.speed.rerun_seconds:.3f}" if result.speed else "0"
        case = ElementTree.SubElement(
            suite, "testcase", classname=text(result.workload), name=text(name), time=time
        )
        if not result.passed:
            message = text(" ".join([result.reason, *result.unmet]))
            ElementTree.SubElement(case, "failure", type=result.verdict, message=message)
        details = "\n".join(f"{what}: {value}" for what, value in detail_rows(result))
        ElementTree.SubElement(case, "system-out").text = text(details)
    return ElementTree.tostring(root, "unicode", xml_declaration=False) + "\n"


def as_html(reproduction: Reproduction, compared: Sequence[ComparedPair]) -> str:
    sections = [(entry, list(_both_curves(entry))) for entry in compared]
    phrases = {
        "signer_text": signer_text,
        "point_text": point_text,
        "ratio_text": ratio_text,
        "rerun_text": rerun_text,
    }
    return render(
        "reproduction.html", reproduction=reproduction, sections=sections, remarks=remarks, **phrases
    )


def _both_curves(entry: ComparedPair) -> Iterator[Chart]:
    if entry.original is None or entry.rerun is None:
        return
    reruns = {plot.name: chart_of(plot).traces for plot in entry.rerun.report.plots}
    for plot in entry.original.report.plots:
        chart = chart_of(plot)
        traces = [replace(trace, label=f"original {trace.label}".strip()) for trace in chart.traces]
        traces += [
            replace(t, label=f"rerun {t.label}".strip(), dashed=True) for t in reruns.get(plot.name, ())
        ]
        yield replace(chart, traces=tuple(traces))
