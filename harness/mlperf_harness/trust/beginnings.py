"""The verdict on a rerun that was stopped early, from the digests of the weights that it had logged by then."""

from collections.abc import Iterable, Mapping, Sequence

from mlperf_harness.formats.events import Event, Weights
from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.trust.runs import InspectedRun
from mlperf_harness.trust.verdicts import CONSISTENT, own_faults

BEGINNING = Rule("reproduce.beginning", "As far as the rerun got, its weights were the original's.")


def logged_digests(events: Iterable[Event]) -> dict[int, list[str]]:
    """By training step, in order. A digest stands once for each process that it covers."""
    found: dict[int, list[str]] = {}
    for event in (event for event in events if isinstance(event, Weights)):
        found.setdefault(event.step, []).extend([event.digest] * event.processes)
    return {step: sorted(digests) for step, digests in sorted(found.items())}


def judge_beginning(
    found: Comparison, original: InspectedRun, logged: Mapping[str, Sequence[Event]], excuse: str
) -> Comparison:
    """Give `found` its verdict. `logged` are the rerun's events, and `excuse` is why its bits may differ."""

    def decided(verdict: str, reason: str, rule: Rule = BEGINNING) -> Comparison:
        return found.replace(verdict=verdict, rule=rule.id, reason=reason)

    if fault := next(own_faults(original), None):
        return decided("not-comparable", fault, CONSISTENT)
    theirs = {step.name: logged_digests(original.events.get(step.name, ())) for step in original.report.steps}
    equal = []
    for name in theirs:
        for step, digests in logged_digests(logged.get(name, ())).items():
            if len(digests) < len(theirs[name].get(step, ())):
                continue  # some of its processes had not come this far
            if digests != theirs[name].get(step):
                found = found.replace(first_diverging_step=step)
                text = f"The weights differ from the original's at training step {step:,}."
                if excuse:
                    return decided("not-comparable", f"{text} Equal bits are not promised, since {excuse}.")
                return decided("outside-tolerance", f"{text} A whole rerun can tell why.")
            equal.append(step)
    if not equal:
        return decided(
            "not-comparable", "In that time, no digest of the weights came to compare. Give it longer."
        )
    return decided(
        "partial",
        f"The weights were the original's up to training step {equal[-1]:,}, in {len(equal):,} of the"
        f" {sum(map(len, theirs.values())):,} digests that it logged. This proves nothing of the later steps,"
        " the outputs or the metrics.",
    )
