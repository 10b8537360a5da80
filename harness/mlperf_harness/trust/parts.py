"""Partial reruns: which instances a reviewer's choice needs, and the original as far as those go.

A part is a recipe of its own, with another execution digest, so that its run can never pass for a whole one.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.events import Weights
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import WeightsRecord
from mlperf_harness.formats.scores import Quality
from mlperf_harness.formats.stages import Instance, Part, unfold
from mlperf_harness.trust.bounds import headline_metric, score
from mlperf_harness.trust.claims import measured_by
from mlperf_harness.trust.runs import InspectedRun, SignedRun, matching
from mlperf_harness.trust.stages import Chain, chain_faults, leading_image, stage_recipe, untimed_copies


def claim_sources(recipe: Recipe) -> dict[str, set[str]]:
    """For each claim, the instances that its numbers or its figure come straight from."""
    if not recipe.stages:
        return {name: set() for name in recipe.claims}
    chain, found = Chain(recipe), {}
    for name, sides in measured_by(recipe).items():
        metrics = [recipe.metrics[metric] for side in sides for metric in side if metric in recipe.metrics]
        sources = {source for metric in metrics for source in chain.sources(metric)}
        found[name] = sources or set(chain.writers(recipe.claims[name].output or "") or chain.instances)
    return found


def with_ancestors(instances: Mapping[str, Instance], names: Iterable[str]) -> set[str]:
    """These instances, and all whose outputs lead up to them."""
    found, groups = set(names), set()
    for name, instance in reversed(list(instances.items())):
        for group in instance.needs if name in found else ():
            if id(group) not in groups:  # instances that need the same ones share a group
                groups.add(id(group))
                found.update(group)
    return found


def chosen_instances(recipe: Recipe, claims: Collection[str], start: Collection[str]) -> list[str]:
    """The instances that these claims need, from these stages on. Either may be empty, and then limits nothing."""
    instances, later = unfold(recipe.stages), set(start)
    for instance in instances.values():
        if not later.isdisjoint(recipe.stages[instance.stage].needs):
            later.add(instance.stage)
    sources = claim_sources(recipe)
    needed = (
        with_ancestors(instances, (name for claim in claims for name in sources[claim]))
        if claims
        else instances
    )
    chosen = [name for name, one in instances.items() if name in needed and (one.stage in later or not start)]
    for claim in claims:
        if not sources[claim] <= set(chosen):
            stage = min(instances[name].stage for name in sources[claim] - set(chosen))
            raise InputError(
                f"The claim {claim} comes from the stage {stage}, which --from leaves out.",
                f"Use --from {stage}, or no --from.",
            )
    return chosen


def partial_recipe(original: SignedRun, names: Collection[str]) -> Recipe:
    """The recipe that runs only these instances, on the original's outputs of whatever else they need."""
    if fault := next(chain_faults(original), None):
        raise CheckError(f"No part of it can stand alone, since its stages do not fit together: {fault}.")
    recipe, chain, chosen = original.recipe, Chain(original.recipe), set(names)
    records = {step.name: step.stage for step in original.report.steps if step.stage}
    groups = {id(group): group for name in chosen for group in chain.instances[name].needs}
    needed = (chain.instances[name] for group in groups.values() for name in group)
    taken = {
        one.name: records[one.name].outputs for one in needed if not (one.is_final and one.name in chosen)
    }
    # Whatever the original declares, a segment's state must repeat.
    states = [one.stored(one.state) for one in chain.to_run if one.state and one.name in chosen]
    written = _written(original, chosen)
    metrics = {name: m for name, m in recipe.metrics.items() if chosen.issuperset(chain.sources(m))}
    stages = {chain.instances[name].stage for name in chosen}
    used = {item.id for stage in stages for item in stage_recipe(recipe, stage).inputs}
    sources = claim_sources(recipe)
    repeating = [pattern for pattern in recipe.deterministic if matching(written, [pattern])]
    return recipe.replace(
        part=Part(run=tuple(name for name in records if name in chosen), taken=dict(sorted(taken.items()))),
        inputs=tuple(item for item in recipe.inputs if item.id in used),
        metrics=metrics,
        quality_target=recipe.quality_target
        if headline_metric(recipe.metrics, recipe.quality_target) in metrics
        else None,
        deterministic=(*repeating, *(state for state in states if not matching({state: ""}, repeating))),
        withhold=tuple(pattern for pattern in recipe.withhold if matching(written, [pattern])),
        claims={name: claim for name, claim in recipe.claims.items() if sources[name] <= chosen},
    )


def _written(run: SignedRun, names: Collection[str]) -> dict[str, str]:
    records = (step.stage for step in run.report.steps if step.stage and step.name in names)
    written = {
        path: sha256 for record in records for path, sha256 in (record.outputs | record.undeclared).items()
    }
    copies = untimed_copies(run.recipe, written)
    return written | {path: sha256 for path, sha256 in run.outputs.items() if path in copies}


def as_far_as(original: InspectedRun, rerun: SignedRun) -> InspectedRun:
    """The original as if it had run only the part that the rerun did, so that the usual rules can compare them.

    That leaves out whatever is wrong with the rest, so `papers.py` checks the whole original too.
    """
    part, known = rerun.recipe.part, {step.name for step in original.report.steps if step.stage}
    if part is None or original.recipe.part or not known.issuperset(part.run) or any(chain_faults(original)):
        return original
    recipe, whole, chosen = partial_recipe(original, part.run), original.report, set(part.run)
    steps, written = tuple(step for step in whole.steps if step.name in chosen), _written(original, chosen)
    # A metric that the recipe does not declare stays, since the rules must see that the report has one.
    metrics = {
        m.name: m for m in whole.metrics if m.name in recipe.metrics or m.name not in original.recipe.metrics
    }
    judged = score(metrics, recipe.quality_target, ()) if metrics.keys() >= recipe.metrics.keys() else None
    events = {name: found for name, found in original.events.items() if name in chosen}
    logged = (event for found in events.values() for event in found)
    report = whole.replace(
        execution_digest=recipe.execution_digest,
        steps=steps,
        image=leading_image(recipe, steps),
        datasets=tuple(data for data in whole.datasets if data.id in {item.id for item in recipe.inputs}),
        metrics=tuple(metrics.values()),
        quality=judged.quality if judged else Quality(),
        claims=tuple(claim for claim in whole.claims if claim.id in recipe.claims),
        performance=whole.performance.replace(
            seconds=sum(step.seconds for step in steps),
            metrics={name: value for name, value in whole.performance.metrics.items() if name in metrics},
        ),
        deterministic_outputs=matching(written, recipe.deterministic),
        weights=tuple(WeightsRecord(step=e.step, digest=e.digest) for e in logged if isinstance(e, Weights)),
        plots=(),
    )
    files = {name: sha256 for name, sha256 in original.files.items() if not name.startswith("outputs/")}
    files |= {f"outputs/{name}": sha256 for name, sha256 in written.items()}
    files |= {f"recipe/given/{sha256}": sha256 for sha256 in recipe.given_digests}
    withheld = frozenset(name for name in original.withheld if name in written)
    return replace(original, recipe=recipe, report=report, files=files, withheld=withheld, events=events)
