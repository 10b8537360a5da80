"""Look up a stranger's recipe in the registries that the reviewer has."""

from contextlib import suppress
from dataclasses import dataclass, field

from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.registry.evidence import registered
from mlperf_harness.registry.load import Registry, load_registry
from mlperf_harness.registry.locks import environment_of, fresh_locks
from mlperf_harness.registry.plans import plan_workload
from mlperf_harness.registry.stages import with_stage_metrics
from mlperf_harness.trust.registered import Registered, RegistryMatch, entries_for, match


@dataclass
class Registries:
    """Naming another registry does not lift the ceiling that ours puts on its own workloads."""

    named: Registry
    _all: list[Registry] = field(init=False)
    _recipes: dict[tuple[int, str, str], Registered | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        is_ours = self.named.root == (bundled_dir() / "registry").resolve()
        self._all = [self.named] if is_ours else [self.named, load_registry()]

    def match(self, recipe: Recipe) -> RegistryMatch:
        namesakes = (
            (with_stage_metrics(registry, name), self._registered(index, name, recipe.profile))
            for index, registry in enumerate(self._all)
            for name in entries_for(recipe, registry.workloads)
        )
        return match(recipe, namesakes)

    def _registered(self, index: int, name: str, profile: ProfileName) -> Registered | None:
        if (key := (index, name, profile)) not in self._recipes:
            self._recipes[key] = None
            with suppress(HarnessError):
                plan = plan_workload(self._all[index], name, profile)
                self._recipes[key] = registered(self._all[index], plan)
        return self._recipes[key]

    def package_layers(self, recipe: Recipe) -> dict[tuple[str, int], str]:
        """The layers that the registries say this workload's locks make, by the lock's digest and the layer format."""
        layers: dict[tuple[str, int], str] = {}
        for registry in self._all:
            if recipe.workload not in registry.workloads:
                continue
            on_cpu, on_gpu = (environment_of(registry, recipe.workload, d) for d in ("cpu", "cuda"))
            for environment in filter(None, (on_cpu, on_gpu)):
                with suppress(HarnessError):
                    locks = [found.lock for found in fresh_locks(registry, environment).values()]
                    layers |= {(lock.digest, n): layer for lock in locks for n, layer in lock.layers.items()}
        return layers
