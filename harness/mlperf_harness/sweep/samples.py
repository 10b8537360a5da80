"""Which runs may be pooled into one sample."""

from collections import defaultdict
from collections.abc import Iterable

from mlperf_harness.model import value_digest
from mlperf_harness.result.run import Run


def sample_key(run: Run) -> str:
    """Equal for runs of one recipe, whatever its seed, in one machine class and one engine."""
    report = run.report
    where = [report.machine.machine_class, report.engine.name, report.image.platform, report.image.emulated]
    return value_digest([report.workload, report.profile, run.recipe.execution() | {"seed": None}, where])


def samples(runs: Iterable[Run]) -> dict[str, list[Run]]:
    found = defaultdict(list)
    for run in runs:
        found[sample_key(run)].append(run)
    return dict(found)
