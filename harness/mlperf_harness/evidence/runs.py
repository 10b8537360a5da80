"""What makes a run fit to be evidence, and when two runs are the same."""

import math
from pathlib import Path

from mlperf_harness.errors import CheckError, InputError
from mlperf_harness.provenance.keys import PrivateKey, key_fingerprint
from mlperf_harness.provenance.seal import check_seal
from mlperf_harness.report.model import Report
from mlperf_harness.result.run import Run
from mlperf_harness.score.model import Score


def own_run(folder: Path, key: PrivateKey) -> Run | None:
    """An earlier run, if it is intact and this key signed it: nobody vouches for another's run."""
    try:
        sealed = check_seal(folder, folder.name)[0] if folder.is_dir() else None
        if sealed and sealed.kind == "run" and sealed.signed.fingerprint == key_fingerprint(key.public_key()):
            run = Run(folder.name, sealed)
            return None if run.contradictions() else run
    except (CheckError, InputError):
        pass
    return None


def functional_problems(judged: Report | Score) -> list[str]:
    """All but a missed target, which reference runs are there to set."""
    only_missed = judged.quality.passed is False and len(judged.problems) == 1
    return [] if only_missed and all(metric.passed for metric in judged.metrics) else list(judged.problems)


def value_of(report: Report, metric: str) -> float | None:
    return next((found.value for found in report.metrics if found.name == metric), None)


def same_bits(first: Report, second: Report) -> bool:
    """Runs that declare no deterministic output have no bits to compare."""
    return (
        bool(first.deterministic_outputs)
        and first.deterministic_outputs == second.deterministic_outputs
        and first.quality.metric == second.quality.metric
        and math.isclose(first.quality.value or 0, second.quality.value or 0, rel_tol=1e-12)
    )
