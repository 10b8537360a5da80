"""How a stranger's recipe stands to the registries that the reviewer has."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.workloads import Workload
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.registry.load import Registry, load_registry
from mlperf_harness.registry.locks import fresh_locks
from mlperf_harness.registry.plans import plan_workload

_DEFINITION = {"scorer", "file", "against", "labels", "key", "pattern", "options", "better"}


@dataclass(frozen=True)
class RegistryMatch:
    entries: tuple[Workload, ...] = ()
    """The registries' entries that it is a run of. They bound its tolerances."""
    notes: tuple[str, ...] = ()
    objection: str = ""
    """Why it cannot pass for the workload that it otherwise is exactly."""


@dataclass
class Registries:
    """Naming another registry does not lift the ceiling that ours puts on its own workloads."""

    named: Registry
    _all: list[Registry] = field(init=False)
    _recipes: dict[tuple[int, str, str], Recipe | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        is_ours = self.named.root == (bundled_dir() / "registry").resolve()
        self._all = [self.named] if is_ours else [self.named, load_registry()]

    def standing(self, recipe: Recipe) -> RegistryMatch:
        entries, notes, objection = [], [], ""
        for index, registry in enumerate(self._all):
            if (entry := registry.workloads.get(recipe.workload)) is None:
                continue
            if not _is_run_of(recipe, entry):
                notes.append(f"It shares only its name with a registry's {recipe.workload}.")
                continue
            entries.append(entry)
            if (expected := self._expected(index, recipe)) is None:
                notes.append(
                    f"The registry has no {recipe.profile} recipe of {recipe.workload} to hold it to."
                )
                continue
            changed = (
                expected.as_version(recipe.version)
                .replace(seed=recipe.seed, checkpoint=recipe.checkpoint)
                .differs_from(recipe)
            )
            redefined = _redefined(recipe, expected)
            if redefined and not {"code", "steps"} & set(changed):
                objection = (
                    f"It runs the registry's code, but computes {', '.join(redefined)} in another way."
                )
            if changed := [*changed, *_other_terms(recipe, expected)]:
                notes.append(
                    f"Its recipe is not the registry's {recipe.workload}: it differs in {', '.join(changed)}."
                )
        return RegistryMatch(tuple(entries), tuple(notes), objection)

    def _expected(self, index: int, recipe: Recipe) -> Recipe | None:
        if (key := (index, recipe.workload, recipe.profile)) not in self._recipes:
            self._recipes[key] = None
            with suppress(HarnessError):
                self._recipes[key] = plan_workload(self._all[index], recipe.workload, recipe.profile).recipe
        return self._recipes[key]

    def package_layers(self, recipe: Recipe) -> dict[str, str]:
        """The layer that each of this workload's locks makes, by the lock's digest, as the registries say."""
        layers: dict[str, str] = {}
        for registry in self._all:
            entry = registry.workloads.get(recipe.workload)
            for environment in filter(None, (entry.environment, entry.cuda_environment) if entry else ()):
                with suppress(HarnessError):
                    locks = [found.lock for found in fresh_locks(registry, environment).values()]
                    layers |= {lock.digest: lock.layer for lock in locks if lock.layer}
        return layers


def _is_run_of(recipe: Recipe, entry: Workload) -> bool:
    """An author may well call their own experiment `lora` or `pruning`."""
    if bool(entry.command) != recipe.writable_code:
        return False
    return bool(entry.metrics.keys() & recipe.metrics.keys()) or entry.steps == recipe.steps


def _redefined(recipe: Recipe, expected: Recipe) -> list[str]:
    headline = expected.quality_target.metric if expected.quality_target else None
    return [
        name
        for name, metric in expected.metrics.items()
        if (name == headline and name not in recipe.metrics)
        or (
            name in recipe.metrics
            and recipe.metrics[name].model_dump(include=_DEFINITION) != metric.model_dump(include=_DEFINITION)
        )
    ]


def _other_terms(recipe: Recipe, expected: Recipe) -> Sequence[str]:
    targets = [target and target.value for target in (recipe.quality_target, expected.quality_target)]
    same = {
        "metrics": recipe.metrics.keys() == expected.metrics.keys() and not _redefined(recipe, expected),
        "target": targets[0] == targets[1],
        "data label": recipe.data_mode == expected.data_mode,
        "status": recipe.public.status == expected.public.status,
    }
    return [name for name, holds in same.items() if not holds]
