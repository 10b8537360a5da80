"""A run in a few lines, for the terminal."""

from mlperf_harness.console import printable
from mlperf_harness.render.numbers import seconds, size
from mlperf_harness.report.model import Report
from mlperf_harness.report.terms import terms_rows
from mlperf_harness.report.wording import DATA_CAVEATS, Row, headline, outcome


def summary_rows(report: Report) -> list[Row]:
    """Each label and value is one line of printable text."""
    first, peak = headline(report), report.performance.peak_memory_bytes
    data = ", ".join(dataset.id for dataset in report.datasets)
    caveat = DATA_CAVEATS.get(report.data_mode)
    rows = [
        ("Workload", f"{report.workload} ({report.profile}, seed {report.seed}, {report.public.status})"),
        ("Result", "passed" if report.passed else "NOT PASSED"),
        *(("Problem", problem) for problem in report.problems),
        *((m.name, outcome(m, report)) for m in sorted(report.metrics, key=lambda m: m is not first)),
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
