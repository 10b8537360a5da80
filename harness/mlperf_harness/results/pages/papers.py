"""The phrases for a run's stages and claims."""

from collections import Counter

from mlperf_harness.formats.claims import ClaimResult
from mlperf_harness.formats.report import Report
from mlperf_harness.results.render.numbers import number


def claim_text(claim: ClaimResult) -> str:
    place = f" ({claim.at})" if claim.at else ""
    if claim.status == "unchecked":
        return f"unchecked, since {claim.reason}"
    return f"{'holds' if claim.status == 'holds' else 'FAILS'}: {claim.paper}{place}, measured {claim.shown}"


def spreads(report: Report) -> list[tuple[str, str]]:
    """For each metric that several instances have, its name and the range of its values."""
    values: dict[str, list[float]] = {}
    for metric in report.metrics:
        if "/" in metric.name and metric.value is not None:
            values.setdefault(metric.name.partition("/")[0], []).append(metric.value)
    return [
        (name, f"{number(min(found))} to {number(max(found))}, in {len(found):,} instances")
        for name, found in values.items()
    ]


def stage_tally(report: Report) -> str:
    """Such as `train (10 reused), plot (1 ran)`. Empty for a run without stages."""
    counts: dict[str, Counter[str]] = {}
    for step in report.steps:
        if step.stage:
            counts.setdefault(step.name.partition("/")[0], Counter())[
                "reused" if step.stage.reused else "ran"
            ] += 1
    return ", ".join(
        f"{stage} ({', '.join(f'{count:,} {how}' for how, count in found.items())})"
        for stage, found in counts.items()
    )
