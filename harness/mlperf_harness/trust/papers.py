"""What a rerun shows about a paper: a status for each claim, where its stages part, and the verdict `partial`.

These rules come after those of verdicts.py, and can only take a yes away or narrow it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from mlperf_harness.formats.claims import ClaimResult, ClaimStatus
from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.reproduction import ClaimComparison, Comparison, OutputComparison, Verdict
from mlperf_harness.formats.scores import Measurement, Score
from mlperf_harness.formats.stages import state_folder, unfold
from mlperf_harness.trust.agreement import given_files
from mlperf_harness.trust.claims import judge_claims, measured_by, misjudged_claims
from mlperf_harness.trust.names import files_named
from mlperf_harness.trust.old_results import copied_outputs
from mlperf_harness.trust.outputs import listed
from mlperf_harness.trust.pairs import scored_from_withheld
from mlperf_harness.trust.parts import claim_sources, with_ancestors
from mlperf_harness.trust.runs import InspectedRun, claims, contradictions, matching
from mlperf_harness.trust.segments import with_states, worth
from mlperf_harness.trust.stages import chain_faults
from mlperf_harness.trust.verdicts import CLAIMS, CONSISTENT, PAIR, own_faults, refutations

STAGES = Rule("reproduce.stages", "In both runs, the inputs and outputs of the stages fit together.")
PARTIAL = Rule("reproduce.partial", "The part that was rerun agrees with the original.")

_SAME_WORK = {"part", "threads", "numerics", "device"}
"""Two recipes that differ only in these, or in the data that a part needs, test the same claims."""


@dataclass(frozen=True)
class PaperPair:
    original: InspectedRun
    """The whole of it, even if only a part was rerun."""
    rerun: InspectedRun | None
    figures: Collection[OutputComparison] = ()
    """The outputs that claims name, compared by content."""
    rescored: Score | None = None
    """What the original's own outputs earn. `compare` has no labels to find that out with."""
    is_drawn: bool = False
    """Whether the reviewer drew the replayed segments at random."""

    @cached_property
    def earned(self) -> list[Measurement]:
        """The original's metrics: from its raw outputs, where those are at hand."""
        stated = {metric.name: metric for metric in self.original.report.metrics}
        withheld = scored_from_withheld(self.original) if self.original.withheld else {}
        scored = {
            m.name: m for m in (self.rescored.metrics if self.rescored else ()) if m.name not in withheld
        }
        return list((stated | scored).values())

    @cached_property
    def shared(self) -> list[str]:
        """The instances that ran once and stand in both runs, as their equal times show."""
        times = {step.name: step.seconds for step in self.original.report.steps}
        steps = self.rerun.report.steps if self.rerun else ()
        return [step.name for step in steps if step.stage and times.get(step.name) == step.seconds]

    @cached_property
    def replayed(self) -> list[str]:
        steps, shared = self.rerun.report.steps if self.rerun else (), set(self.shared)
        return [step.name for step in steps if step.stage and step.name not in shared]

    @cached_property
    def on_trust(self) -> list[str]:
        """The instances whose outputs the rerun was given, and did not make."""
        part = self.rerun.recipe.part if self.rerun else None
        return [*(part.on_trust if part else ()), *self.shared]

    @cached_property
    def copies(self) -> dict[str, str]:
        assert self.rerun
        given = given_files(self.original.recipe) | given_files(self.rerun.recipe, self.rerun.report.datasets)
        return copied_outputs(self.rerun, given)


def judged(pair: PaperPair, found: Comparison, asked: Collection[str] = ()) -> Comparison:
    """Add the claims and the stages to a comparison. `asked` are the claims that the reviewer wants checked."""
    results = tuple(_claims(pair, is_rerun=found.rerun is not None))
    # An original that admits to a failing claim did not pass, which `unmet` already says.
    admitted = {claim.id for claim in pair.original.report.claims if found.unmet and claim.status == "fails"}
    failing = (claim for claim in results if claim.status == "fails" and claim.id not in admitted)
    unmet = [f"The claim {claim.id} fails: {claim.reason}." for claim in failing]
    unmet += [
        f"The claim {claim.id} could not be checked: {claim.reason}."
        for claim in results
        if claim.id in asked and claim.status == "unchecked"
    ]
    found = found.replace(claims=results, unmet=(*found.unmet, *unmet))
    if pair.rerun is None or found.rerun is None:
        return found
    reason = " ".join(filter(None, [found.reason, _departure(pair.original, pair.rerun, found)]))
    found = found.replace(reason=reason, replayed=tuple(pair.replayed), on_trust=tuple(pair.on_trust))
    objection = next(_objections(pair, pair.rerun), None)
    if not objection:
        found = with_states(found, pair.original, pair.rerun, is_drawn=pair.is_drawn)
        reason = found.reason
    is_yes = found.verdict in ("identical", "within-tolerance")
    if objection:
        verdict, rule, text = objection
        if is_yes:
            return found.replace(verdict=verdict, rule=rule.id, reason=text)
        return found.replace(reason=f"{reason} {text}")
    is_whole = pair.rerun.recipe.part is None or pair.replayed == pair.original.recipe.step_names()
    if is_whole and not pair.original.recipe.part:
        return found
    found = found.replace(
        reason=" ".join([reason, _extent(pair), *(worth(found.segments) if is_yes else ())])
    )
    return found.replace(verdict="partial", rule=PARTIAL.id) if is_yes else found


def _objections(pair: PaperPair, rerun: InspectedRun) -> Iterator[tuple[Verdict, Rule, str]]:
    original = pair.original
    if pair.shared:
        text = (
            f"Both runs hold one execution of {tally(pair.shared)}, which `run` reused. Use `run --no-reuse`."
        )
        yield "not-comparable", PAIR, text
    for label, run in (("original", original), ("rerun", rerun)):
        if faults := list(chain_faults(run)):
            yield (
                "not-comparable",
                STAGES,
                f"The {label}'s stages do not fit together: {'; '.join(faults[:3])}.",
            )
        if faults := list(misjudged_claims(run)):
            yield "not-comparable", CONSISTENT, f"The {label} contradicts itself: {'; '.join(faults[:3])}."
    if rerun.recipe.part is None:  # then the other rules have seen all of the original
        return
    yield from (("not-comparable", CONSISTENT, fault) for fault in own_faults(original))
    earned = {metric.name: metric for metric in pair.earned}
    for name in (name for name, _ in claims(original.report) if name not in earned):
        yield "outside-tolerance", CLAIMS, f"The original states {name}, which its recipe does not measure."
    quality = (pair.rescored or original.report).quality
    yield from (("outside-tolerance", CLAIMS, text) for text in refutations(original, earned, quality))


def tally(instances: Iterable[str]) -> str:
    """Name instances by their stages, such as `train (10 instances), plot`."""
    names = list(instances)
    kinds = {name.partition("/")[0]: "segments" if state_folder(name) else "instances" for name in names}
    counts = Counter(name.partition("/")[0] for name in names)
    single = {name.partition("/")[0]: name for name in names}
    return listed(
        [single[stage] if n == 1 else f"{stage} ({n:,} {kinds[stage]})" for stage, n in counts.items()]
    )


def _extent(pair: PaperPair) -> str:
    done, trusted = set(pair.replayed), set(pair.on_trust)
    others = [
        step.name for step in pair.original.report.steps if step.name not in done and step.name not in trusted
    ]
    sentences = [
        f"Only a part was rerun: {tally(pair.replayed)}.",
        trusted and f"Taken on trust from the original: the outputs of {tally(pair.on_trust)}.",
        others and f"Not checked: {tally(others)}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _departure(original: InspectedRun, rerun: InspectedRun, found: Comparison) -> str:
    """Name the instances that got the original's code and inputs, and wrote something else."""
    changed = {output.name for output in found.outputs if not output.equal}
    metrics, outputs = original.recipe.metrics, original.outputs
    for name in (metric.name for metric in found.metrics if not metric.equal and metric.name in metrics):
        changed.update(files_named(metrics[name].file, outputs))
    ours = {step.name: step.stage.digest for step in rerun.report.steps if step.stage}
    parted = [
        f"{step.name} ({listed(files)})"
        for step in original.report.steps
        if step.stage
        and ours.get(step.name) == step.stage.digest
        and (files := [name for name in step.stage.outputs if name in changed])
    ]
    return (
        f"From the original's own code and inputs, these stages gave other outputs: {listed(parted)}."
        * bool(parted)
    )


def _claims(pair: PaperPair, *, is_rerun: bool) -> Iterator[ClaimComparison]:
    recipe, rerun = pair.original.recipe, pair.rerun if is_rerun else None
    if not recipe.claims:
        return
    theirs = judge_claims(recipe, pair.earned, pair.original.outputs)
    ours = judge_claims(recipe, rerun.report.metrics, rerun.outputs) if rerun else (None,) * len(theirs)
    sources, sides, replayed = claim_sources(recipe), measured_by(recipe), set(pair.replayed)
    instances = unfold(recipe.stages)
    obstacle = _obstacle(pair, rerun) if rerun else "there is no rerun to hold it to"
    for own, again in zip(theirs, ours, strict=True):
        unmade = sorted(sources[own.id] - replayed)
        why_not = obstacle or (f"{tally(unmade)} was not rerun" if unmade else "")
        pattern = recipe.claims[own.id].output
        figures = [
            one for one in pair.figures if pattern and not why_not and matching({one.name: ""}, [pattern])
        ]
        status: ClaimStatus
        if own.status == "fails":
            status, reason = own.status, f"by the original's own results, {own.reason}"
        elif own.status == "unchecked" or again is None or why_not:
            status, reason = "unchecked", own.reason or why_not
        else:
            status, reason = _on_rerun(
                pair, again, [name for side in sides[own.id] for name in side], figures
            )
        behind = with_ancestors(instances, sources[own.id]) if status == "holds" and pair.on_trust else set()
        yield ClaimComparison(
            id=own.id,
            at=own.at,
            status=status,
            paper=own.paper,
            within=own.within,
            original=own.value,
            original_shown=own.shown,
            rerun=None if why_not or again is None else again.value,
            rerun_shown="" if why_not or again is None else again.shown,
            reason=reason,
            on_trust=tally(name for name in pair.on_trust if name in behind),
            outputs=tuple(figures),
        )


def _obstacle(pair: PaperPair, rerun: InspectedRun) -> str:
    """Why the rerun says nothing about any claim. Empty if it does."""
    if any(contradictions(rerun)) or any(chain_faults(rerun)):
        return "the rerun contradicts itself"
    ours = rerun.recipe
    # A part leaves out the datasets that it does not need.
    inputs = [
        i
        for i in pair.original.recipe.inputs
        if not ours.part or any(i.id == used.id for used in ours.inputs)
    ]
    theirs = pair.original.recipe.model_copy(update={"inputs": tuple(inputs)})
    if changed := [name for name in theirs.differs_from(ours) if name not in _SAME_WORK]:
        return f"the rerun differs in {listed(changed)}"
    return ""


def _on_rerun(
    pair: PaperPair, again: ClaimResult, metrics: list[str], figures: list[OutputComparison]
) -> tuple[ClaimStatus, str]:
    """Judge a claim that follows from the original's results, and whose instances were all run again."""
    assert pair.rerun
    problem = again.reason and f"in the rerun, {again.reason}"
    if changed := [figure.name for figure in figures if not figure.equal]:
        problem = problem or f"the rerun's {listed(changed)} differs from the original's"
    if problem:
        other = _SAME_WORK.intersection(pair.original.recipe.differs_from(pair.rerun.recipe)) - {"part"}
        return (
            ("unchecked", f"{problem}, but it ran with other {listed(sorted(other))}")
            if other
            else ("fails", problem)
        )
    declared, written = pair.original.recipe.metrics, pair.rerun.outputs
    files = [figure.rerun_name or figure.name for figure in figures]
    files += [file for name in metrics for file in files_named(declared[name].file, written)]
    if copied := [file for file in files if file in pair.copies]:
        return "unchecked", f"{copied[0]} is {pair.copies[copied[0]]}"
    return ("holds", "") if metrics or figures else ("unchecked", "its output was not compared")
