"""What a registry of the checker's own says about a stranger's recipe that bears one of its workloads' names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Baseline
from mlperf_harness.formats.workloads import PUBLIC_STATUSES, Workload
from mlperf_harness.trust.bounds import headline_metric
from mlperf_harness.trust.checkpoints import times_whole_training

_DEFINITION = {"scorer", "file", "against", "labels", "key", "pattern", "options", "better"}
_SHARED_BY_PROFILES = ("code", "locks", "image", "layer_format")
_OF_ONE_PROFILE = ("steps", "env", "params", "prepare_params", "threads", "numerics")


@dataclass(frozen=True)
class Registered:
    """A registry's recipe for a workload at one profile."""

    recipe: Recipe
    unused_code: Collection[str] = ()
    """Modules in the workload's folders that no step imports."""
    baseline: Baseline | None = None
    reference: Recipe | None = None
    """The recipe of its fresh reference evidence, at the seed that a carry-over reruns."""
    carried_over: Collection[str] = ()
    """The execution digests of earlier recipes that gave the same bits as `reference`, by signed evidence."""

    def expected(self, claimed: Recipe) -> Recipe:
        """The recipe that the registry would have given for this run, at its seed and in its day."""
        # git keeps no empty folder, so two honest copies of one registry can differ in them.
        ours = self.recipe.as_version(claimed.version).replace(seed=claimed.seed, folders=claimed.folders)
        if self.reference:
            same_profile = claimed.profile == self.reference.profile
            fields = (*_SHARED_BY_PROFILES, *(_OF_ONE_PROFILE if same_profile else ()))
            theirs = {name: getattr(claimed, name) for name in fields}
            earlier = self.reference.as_version(claimed.version).model_copy(update=theirs)
            if earlier.execution_digest in self.carried_over:
                return ours.model_copy(update=theirs)
        return ours.replace(code=ours.code | {n: f for n, f in claimed.code.items() if n in self.unused_code})

    def baseline_for(self, claimed: Recipe) -> Baseline | None:
        """The baseline, if the run did the work of the reference runs. A point of `pro` may do just that.

        `min` does less, and so has even less reason to beat them.
        """
        if self.reference is None:
            return None
        if claimed.profile == "min":
            return self.baseline
        # These change the last bits of a score, and not the work.
        claimed = claimed.replace(
            **{name: getattr(self.reference, name) for name in ("threads", "numerics", "device")}
        )
        expected = replace(self, recipe=self.reference).expected(
            claimed.replace(profile=self.reference.profile)
        )
        return (
            None if expected.replace(checkpoint=claimed.checkpoint).differs_from(claimed) else self.baseline
        )


@dataclass(frozen=True)
class RegistryMatch:
    entries: tuple[Workload, ...] = ()
    """The registries' entries that it is a run of. Their tolerances are a ceiling, and their outputs a floor."""
    notes: tuple[str, ...] = ()
    objection: str = ""
    """Why it cannot pass for the workload whose code it runs."""
    repeats: bool = False
    """Whether it does the work of a registry's recipe, of a workload that has fresh reference runs."""


def entries_for(recipe: Recipe, workloads: Mapping[str, Workload]) -> list[str]:
    """The names of a registry's entries that a recipe may be a run of. A new name hides no public workload."""
    if recipe.workload in workloads:
        return [recipe.workload]
    if recipe.public.status not in PUBLIC_STATUSES:
        return []
    return [name for name, entry in workloads.items() if entry.steps and entry.steps == recipe.steps]


def match(recipe: Recipe, namesakes: Iterable[tuple[Workload, Registered | None]]) -> RegistryMatch:
    """Hold a recipe to each of its `entries_for`. None stands for an entry that has no recipe at its profile."""
    entries, notes, objection, repeats = [], [], "", False
    for entry, registered in namesakes:
        if not _is_run_of(recipe, entry, registered):
            notes.append(f"It shares only its name with a registry's {recipe.workload}.")
            continue
        entries.append(entry)
        if registered is None:
            notes.append(f"The registry has no {recipe.profile} recipe of {recipe.workload} to hold it to.")
            continue
        expected = registered.expected(recipe).replace(checkpoint=recipe.checkpoint)
        changed, redefined = expected.differs_from(recipe), _redefined(recipe, expected)
        repeats |= registered.baseline is not None and _does_its_work(recipe, expected)
        if redefined and not {"code", "steps"} & set(changed):
            objection = f"It runs the registry's code, but computes {', '.join(redefined)} in another way."
        same = {
            "name": recipe.workload == expected.workload,
            "metrics": recipe.metrics.keys() == expected.metrics.keys() and not redefined,
            "target": _target(recipe) == _target(expected),
            "bounds": all(
                _bounds(recipe).get(name, ours) == ours for name, ours in _bounds(expected).items()
            ),
            "data label": recipe.data_mode == expected.data_mode,
            "status": recipe.public.status == expected.public.status,
        }
        if changed := [*changed, *(name for name, holds in same.items() if not holds)]:
            notes.append(
                f"Its recipe is not the registry's {expected.workload}: it differs in {', '.join(changed)}."
            )
    if recipe.public.status in PUBLIC_STATUSES and not entries:
        notes.append(f"It calls itself {recipe.public.status}, on its author's word alone.")
    return RegistryMatch(tuple(entries), tuple(notes), objection, repeats)


def _does_its_work(recipe: Recipe, expected: Recipe) -> bool:
    """Whether it runs the registry's code and steps with its parameters, whatever it adds or labels otherwise."""
    # Version 1 does not pin the number of cores, which caps the threads of some libraries.
    pinned = recipe.version > 1 or recipe.threads == expected.threads
    return (
        pinned
        and all(
            name in recipe.code and recipe.code[name].sha256 == f.sha256 for name, f in expected.code.items()
        )
        and expected.params.items() <= recipe.params.items()
        and all(step.command in (own.command for own in recipe.steps) for step in expected.steps)
    )


def _is_run_of(recipe: Recipe, entry: Workload, registered: Registered | None) -> bool:
    """An author may well call their own experiment `lora`, so the name alone is not enough.

    Any one further sign is, which leaves a forger no single field to change.
    """
    ours = registered.recipe if registered else None
    return (
        recipe.public.status in PUBLIC_STATUSES
        or any(same_definition(m, recipe.metrics.get(name)) for name, m in entry.metrics.items())
        or (
            entry.has_working_copy == recipe.writable_code
            and bool(entry.metrics.keys() & recipe.metrics.keys())
        )
        or bool({step.command for step in entry.steps} & {step.command for step in recipe.steps})
        or (ours is not None and bool(ours.code.items() & recipe.code.items()))
    )


def same_definition(ours: Metric, theirs: Metric | None) -> bool:
    return theirs is not None and ours.model_dump(include=_DEFINITION) == theirs.model_dump(
        include=_DEFINITION
    )


def _redefined(recipe: Recipe, expected: Recipe) -> list[str]:
    """The registry's metrics that the recipe computes in another way. Dropping the headline counts too."""
    headline = headline_metric(expected.metrics, expected.quality_target)
    return [
        name
        for name, metric in expected.metrics.items()
        if (name == headline or name in recipe.metrics)
        and not same_definition(metric, recipe.metrics.get(name))
        and not times_whole_training(metric, recipe.metrics.get(name))
    ]


def _bounds(recipe: Recipe) -> dict[str, tuple[float | None, float | None]]:
    return {name: (metric.at_least, metric.at_most) for name, metric in recipe.metrics.items()}


def _target(recipe: Recipe) -> float | None:
    return recipe.quality_target.value if recipe.quality_target else None
