"""Whether a paper's claims follow from one run's measurements and outputs."""

import hashlib
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.claims import Claim, ClaimResult, PrintedNumber, Statistic, chosen_metrics
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.scores import Measurement
from mlperf_harness.formats.stages import unfold
from mlperf_harness.trust.agreement import same_value
from mlperf_harness.trust.runs import SignedRun, matching

GRADE_CLAIMS = Rule("grade.claims", "Each of the paper's claims follows from the raw outputs.")

_STATISTICS: Mapping[Statistic, Callable[[Sequence[float]], float]] = {
    "mean": statistics.mean,
    "std": statistics.stdev,
    "median": statistics.median,
    "min": min,
    "max": max,
}
_LARGEST = 1e150
"""Past this, a statistic could overflow."""
_ROUNDING = Fraction(1, 10**9)
"""The share by which a distance may be passed, since 0.8345 is not exactly that as a float."""


def measured_by(recipe: Recipe) -> dict[str, list[list[str]]]:
    """For each claim, the names of the metrics on each of its sides. A claim on an output has no side."""
    owners = {name: metric.instance for name, metric in recipe.metrics.items()}
    instances = unfold(recipe.stages) if recipe.claims else {}
    return {
        name: chosen_metrics(claim, owners, instances) if claim.metric else []
        for name, claim in recipe.claims.items()
    }


def judge_claims(
    recipe: Recipe, metrics: Iterable[Measurement], outputs: Mapping[str, str]
) -> tuple[ClaimResult, ...]:
    """Hold each of a recipe's claims to these measurements, and to these outputs' digests."""
    values, results = {metric.name: metric.value for metric in metrics}, []
    for name, sides in measured_by(recipe).items():
        claim = recipe.claims[name]
        unit = next((recipe.metrics[m].unit for side in sides for m in side if m in recipe.metrics), "")
        found = _on_output(claim.output, outputs) if claim.output else _on_numbers(claim, sides, values, unit)
        result = ClaimResult(
            id=name,
            at=claim.at,
            status="fails" if found.problem else "holds",
            paper=claim.is_ or wording(claim),
            within=claim.within or "",
            value=found.value,
            shown=found.shown,
            reason=found.problem,
        )
        if recipe.claims_aside:
            result = result.replace(status="unchecked", reason=recipe.claims_aside)
        results.append(result)
    return tuple(results)


def claim_problems(results: Iterable[ClaimResult]) -> list[str]:
    """A sentence for each claim that fails."""
    return [
        f"The claim {result.id}{f' ({result.at})' if result.at else ''} fails: {result.reason}."
        for result in results
        if result.status == "fails"
    ]


def misjudged_claims(run: SignedRun) -> Iterator[str]:
    """Where a report's account of the claims is not what its own metrics and outputs give."""
    stated, due = run.report.claims, judge_claims(run.recipe, run.report.metrics, run.outputs)
    if [result.id for result in stated] != [result.id for result in due]:
        yield "the report's claims are not the recipe's"
        return
    for ours, theirs in zip(due, stated, strict=True):
        if ours.replace(value=None, reason="") != theirs.replace(value=None, reason=""):
            yield f"the report misstates the claim {ours.id}, which is {ours.shown} against {ours.paper}"
    if run.report.passed and (problems := claim_problems(due)):
        yield f"the report says that it passed. {problems[0].rstrip('.')}"


def claim_findings(run: SignedRun, graded: Sequence[ClaimResult]) -> list[Finding]:
    """`graded` are the registry's claims, held to the run's raw outputs. No finding if nobody claims anything."""
    if faults := [*misjudged_claims(run), *(problem.rstrip(".") for problem in claim_problems(graded))]:
        return [GRADE_CLAIMS.fails(run.path, f"Its claims do not follow: {'; '.join(faults[:5])}.")]
    stated = {(result.id, result.paper, result.within, result.status) for result in run.report.claims}
    if differing := sorted(
        {name for name, *_ in stated ^ {(r.id, r.paper, r.within, r.status) for r in graded}}
    ):
        message = f"This run and the registry differ in the claims {', '.join(differing)}. The registry's were used."
        return [GRADE_CLAIMS.warns(run.path, message)]
    held = sum(result.status == "holds" for result in graded)
    return (
        [GRADE_CLAIMS.passes(run.path, f"{held} of its {len(graded)} claims hold, and none fails.")]
        if graded
        else []
    )


def for_settings(declared: Recipe, used: Recipe) -> Recipe:
    """The declared recipe, with its claims set aside if a run used another seed or other parameters."""
    is_seeded = not declared.stages or any("seed" not in stage.foreach for stage in declared.stages.values())
    if not declared.claims or (
        declared.params == used.params and (declared.seed == used.seed or not is_seeded)
    ):
        return declared
    return declared.replace(claims_aside="it is about a run with another seed or other parameters")


def wording(claim: Claim) -> str:
    """What a claim says, such as `81.5% (within 1%)` or `ours above base`."""
    if claim.output:
        return claim.output
    if claim.is_ is not None:
        return claim.is_ if claim.within is None else f"{claim.is_} (within {claim.within})"
    ours, theirs = claim.sides
    axes = [axis for axis in theirs if ours.get(axis) != theirs[axis]]
    first, second = (", ".join(side.get(axis, f"every {axis}") for axis in axes) for side in (ours, theirs))
    return f"{first} {'below' if claim.above is None else 'above'} {second}"


@dataclass(frozen=True)
class _Reading:
    value: float | str | None
    shown: str
    problem: str = ""


def _on_output(pattern: str, outputs: Mapping[str, str]) -> _Reading:
    if not (files := matching(outputs, [pattern])):
        return _Reading(None, "not written", f"{pattern} was not written")
    if set(files.values()) == {hashlib.sha256().hexdigest()}:
        return _Reading(None, "empty", f"{pattern} is empty")
    digest = files[pattern] if pattern in files else value_digest(files).removeprefix("sha256:")
    return _Reading(digest, f"sha256:{digest[:12]}")


def _on_numbers(
    claim: Claim, sides: list[list[str]], values: Mapping[str, float | None], unit: str
) -> _Reading:
    numbers = []
    for names in sides:
        found = {n: value for n in names if (value := values.get(n)) is not None and abs(value) < _LARGEST}
        if absent := [name for name in names if name not in found]:
            return _Reading(None, "no value", f"{absent[0]} has no usable value")
        numbers.append(_STATISTICS[claim.statistic](list(found.values())))
    subject = f"the {claim.statistic} of {claim.metric}" if sides[0][1:] else str(claim.metric)
    if claim.is_ is not None:
        return _on_printed(claim, PrintedNumber.parse(claim.is_), numbers[0], subject, unit)
    ours, theirs = numbers
    digits = next((count for count in range(4, 13) if f"{ours:.{count}g}" != f"{theirs:.{count}g}"), 4)
    shown = f"{ours:.{digits}g} against {theirs:.{digits}g}"
    holds = not same_value(ours, theirs) and (ours > theirs) == (claim.above is not None)
    return _Reading(
        ours - theirs, shown, "" if holds else f"the paper has {wording(claim)}, and {subject} is {shown}"
    )


def _on_printed(claim: Claim, printed: PrintedNumber, value: float, subject: str, unit: str) -> _Reading:
    scale, exponent = printed.scale(unit), int(printed.digits.as_tuple().exponent)
    allowed = Fraction(10) ** exponent / 2 / scale
    if claim.within is not None:
        distance = PrintedNumber.parse(claim.within)
        allowed = Fraction(distance.digits) / distance.scale(unit)

    def is_near(number: Fraction) -> bool:
        return abs(number - Fraction(printed.digits) / scale) <= allowed * (1 + _ROUNDING)

    holds = is_near(Fraction(value)) or same_value(value, float(printed.digits / scale))
    # One more digit than the paper has shows which way the number rounds.
    measured = Decimal(value) * scale
    places = max(len(printed.digits.as_tuple().digits), 1)
    text = f"{measured:.{places}e}" if "e" in str(claim.is_).lower() else f"{measured:.{1 - exponent}f}"
    shown = text + ("%" if printed.is_percent else "")
    if holds:
        return _Reading(value, shown)
    hint = ""
    if scale > 1 and is_near(Fraction(value) / 100):
        hint = '; if the metric is a percentage already, give it `unit: "%"`'
    elif not printed.is_percent and is_near(Fraction(value) * 100):
        hint = f"; if the paper's number is a percentage, write `is: {claim.is_}%`"
    return _Reading(value, shown, f"the paper has {wording(claim)}, and {subject} is {shown}{hint}")
