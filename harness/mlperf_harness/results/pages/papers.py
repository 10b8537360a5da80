"""The phrases for a run's stages and claims."""

from collections import Counter

from mlperf_harness.formats.claims import ClaimResult
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.reproduction import ClaimComparison
from mlperf_harness.results.render.numbers import number


def claim_text(claim: ClaimResult | ClaimComparison) -> str:
    """A claim's status, with what the paper says and what was measured."""
    place = f"{claim.at} has" if claim.at else "The paper has"
    stated = f"{place} {claim.paper}" + (f" (within {claim.within})" if claim.within else "")
    if claim.status == "unchecked":
        return f"unchecked, since {claim.reason}"
    if isinstance(claim, ClaimResult):
        return (
            f"{'holds' if claim.status == 'holds' else 'FAILS'}. {stated}, and the run gives {claim.shown}."
        )
    if claim.status == "fails":
        return f"FAILS: {claim.reason}."
    given = f", given the original's outputs of {claim.on_trust}" if claim.on_trust else ""
    return f"holds{given}. {stated}, and the rerun gives {rerun_text(claim)}."


def rerun_text(claim: ClaimComparison) -> str:
    """What the rerun gave for a claim. A figure's digest would tell a reader nothing."""
    if not claim.outputs:
        return claim.rerun_shown
    if not all(output.equal for output in claim.outputs):
        return "other content"
    return "the same content" if any(output.metadata for output in claim.outputs) else "the same bits"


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
