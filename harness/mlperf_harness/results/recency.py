"""Which of several runs is an author's latest word."""

from collections.abc import Callable, Iterable
from datetime import datetime

from mlperf_harness.formats.reproduction import Reproduction
from mlperf_harness.host.files import read_model
from mlperf_harness.results.find import OpenedResult
from mlperf_harness.results.run import Run

Recency = Callable[[Run], tuple[bool, datetime]]


def recency(results: Iterable[OpenedResult]) -> Recency:
    """A key that sorts the latest last. What `reproduce` ran comes before all else, since it repeats older work."""
    folders = (one.sealed.folder for one in results if one.sealed and one.sealed.kind == "reproduction")
    compared = (c for f in folders for c in read_model(Reproduction, f / "reproduction.json").results)
    reruns = {comparison.rerun.statement for comparison in compared if comparison.rerun}
    return lambda run: (run.sealed.signed.digest not in reruns, run.report.started)
