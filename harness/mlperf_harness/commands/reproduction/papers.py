"""The reviewer's choice of claims and stages, and the account of a paper beside its verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from mlperf_harness.commands.reproduction.beginnings import require_digests
from mlperf_harness.commands.reproduction.segments import SegmentChoice
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.formats.scores import Score
from mlperf_harness.formats.stages import Part, no_such, unfold
from mlperf_harness.results.contents.compare import compare_outputs
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run
from mlperf_harness.results.states import fetch_states, handed_on
from mlperf_harness.trust.papers import PaperPair, judged, tally
from mlperf_harness.trust.parts import (
    as_far_as,
    chosen_instances,
    claim_sources,
    partial_recipe,
    with_ancestors,
)
from mlperf_harness.trust.runs import InspectedRun, SignedRun


@dataclass(frozen=True)
class PartChoice:
    """What `--claim`, `--from` and the choice of segments ask for. With none, everything is rerun."""

    claims: Sequence[str] = ()
    stages: Sequence[str] = ()
    segments: SegmentChoice = field(default_factory=SegmentChoice)
    only_beginning: bool = False
    """Whether `--first` set the time limit, so that reaching it is no failure."""

    def among(self, runs: Sequence[Run]) -> list[Run]:
        """The runs that it is about. Raises InputError for a name that none of them has."""
        for kind, names, known in (
            ("claim", self.claims, dict.fromkeys(name for run in runs for name in run.recipe.claims)),
            ("stage", self.stages, dict.fromkeys(name for run in runs for name in run.recipe.stages)),
        ):
            if runs and (unknown := [name for name in names if name not in known]):
                raise InputError(f"In that result, {no_such(kind, unknown[0], known)}")
        chosen = [run for run in runs if not self.claims or _shared(self.claims, run.recipe.claims)]
        chosen = [run for run in chosen if not self.stages or _shared(self.stages, run.recipe.stages)]
        if runs and not chosen:
            raise InputError("No run there has both that claim and that stage.")
        return self.segments.among(chosen)

    def narrowed(self, plan: Plan, original: Run, *, fetch: bool = True) -> Plan:
        """The plan of the chosen part of an original. `plan` is that of all of it. A dry run fetches no state."""
        recipe = original.recipe
        if self.only_beginning:
            require_digests(original)
        at_once = self.segments.replays_at_once(original)
        if not (recipe.stages and (self.claims or self.stages or self.segments.is_asked or at_once)):
            return plan
        if recipe.part:
            raise InputError("It is itself a partial rerun.", "Name the result that it was made from.")
        names = chosen_instances(
            recipe, _shared(self.claims, recipe.claims), _shared(self.stages, recipe.stages)
        )
        names = self.segments.narrowed(original, names, self.stages, dry_run=not fetch)
        if names == recipe.step_names() and not at_once:
            return plan
        partial = partial_recipe(original.signed, names)
        assert partial.part
        files = self._taken_files(original, partial.part, fetch=fetch)
        given = {f"given/{sha256}": path for sha256, path in files.items()}
        kept = {item.id for item in partial.inputs}
        inputs = tuple(
            item for item in plan.recipe.inputs if item.id in kept
        )  # with only their safe addresses
        recipe = partial.replace(inputs=inputs, limits=plan.recipe.limits)
        return replace(plan, recipe=recipe, files={**plan.files, **given})

    def _taken_files(self, original: Run, part: Part, *, fetch: bool) -> dict[str, Path]:
        """Where the outputs lie that a part starts from, by their SHA-256."""
        withheld, states, place = original.withheld, handed_on(original), self.segments.states
        files, apart = {}, []
        for instance, outputs in part.taken.items():
            stage = instance.partition("/")[0]
            for name, sha256 in outputs.items():
                if name not in withheld:
                    files[sha256] = original.folder / "outputs" / name
                elif name in states and place:
                    apart.append((name, sha256))
                else:
                    raise InputError(
                        f"Its package has only the digest of {name}, which {stage} wrote.",
                        "Name the author's states with --states, or reproduce all of it."
                        if name in states
                        else f"Use --from {stage}.",
                    )
        return files | (fetch_states(apart, place) if place and fetch else {})


def _shared(names: Sequence[str], known: Collection[str]) -> list[str]:
    return [name for name in names if name in known]


class ClaimCost(Model):
    """What checking one claim alone would take, by the original's times."""

    id: str
    at: str
    stages: str
    seconds: float


def claim_costs(original: Run) -> tuple[ClaimCost, ...]:
    recipe, instances, costs = original.recipe, unfold(original.recipe.stages), []
    for name, sources in claim_sources(recipe).items():
        needed = with_ancestors(instances, sources) if recipe.stages else set(recipe.step_names())
        steps = [step for step in original.report.steps if step.name in needed]
        names, seconds = tally(step.name for step in steps), sum(step.seconds for step in steps)
        costs.append(ClaimCost(id=name, at=recipe.claims[name].at, stages=names, seconds=seconds))
    return tuple(costs)


def expected_seconds(original: Run, plan: Plan, choice: PartChoice) -> float:
    """What the original took for all that the plan runs, one container after another."""
    if choice.only_beginning:
        return sum(min(step.seconds, plan.recipe.limits.seconds or 0) for step in original.report.steps)
    if plan.recipe.part is None:
        return original.report.performance.seconds
    chosen = set(plan.recipe.part.run)
    return sum(step.seconds for step in original.report.steps if step.name in chosen)


@dataclass(frozen=True)
class _PartOfRun(Run):
    """A run whose recipe, report and outputs are those of a part. Its folder and signature are the whole run's."""

    part: InspectedRun

    @cached_property
    def recipe(self) -> Recipe:
        return self.part.recipe

    @cached_property
    def report(self) -> Report:
        return self.part.report

    @cached_property
    def signed(self) -> SignedRun:
        return self.part

    @cached_property
    def inspected(self) -> InspectedRun:
        return self.part


def counterpart(original: Run, rerun: Run | None) -> Run:
    """As much of the original as the rerun can be compared with."""
    if rerun is None or rerun.recipe.part is None:
        return original
    return _PartOfRun(original.path, original.sealed, as_far_as(original.inspected, rerun.signed))


def with_paper(
    found: Comparison,
    original: Run,
    rerun: Run | None,
    rescored: Score | None = None,
    choice: PartChoice | None = None,
) -> Comparison:
    """Add a status for each claim, and what the stages show, to the comparison of a run with its rerun."""
    recipes = [original.recipe, *([rerun.recipe] if rerun else [])]
    if not any(recipe.claims or recipe.stages for recipe in recipes):
        return found
    patterns = [claim.output for claim in original.recipe.claims.values() if claim.output]
    figures = compare_outputs(original, rerun, patterns, draw_equal=True) if rerun and patterns else ()
    choice = choice or PartChoice()
    pair = PaperPair(
        original.inspected,
        rerun.inspected if rerun else None,
        figures,
        rescored,
        bool(choice.segments.sample),
    )
    return judged(pair, found, choice.claims)
