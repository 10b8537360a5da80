"""Say which seeds a package shows, where its runs were made one by one and no sweep signed a plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from mlperf_harness.formats.base import Identifier, Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.statement import RECIPE
from mlperf_harness.formats.workloads import Seed
from mlperf_harness.host.files import read_model
from mlperf_harness.results.run import Run, earlier_folders
from mlperf_harness.trust.signatures import SignedStatement

PARAMETER = "other_seeds"
"""Their name in a package's signed statement."""
_MOST_NAMED = 20


class OtherSeeds(Model):
    """The seeds at which the author also ran a packaged recipe, and that the package lacks."""

    workload: Identifier
    seeds: tuple[Seed, ...]

    @property
    def message(self) -> str:
        return f"The author also ran the recipe of {self.workload} at {_named(self.seeds)}, which the package lacks."


def _named(seeds: Sequence[int]) -> str:
    more = f" and {len(seeds) - _MOST_NAMED:,} more" if len(seeds) > _MOST_NAMED else ""
    return f"seed{'s' if seeds[1:] else ''} {', '.join(map(str, seeds[:_MOST_NAMED]))}{more}"


def _but_for_seed(recipe: Recipe) -> tuple[str, str, str]:
    return recipe.workload, recipe.profile, recipe.model_copy(update={"seed": 0}).execution_digest


def _by_recipe(runs: Iterable[Run]) -> Iterable[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[_but_for_seed(run.recipe)].append(run)
    return groups.values()


def _planned(runs: Iterable[Run]) -> set[int]:
    sweeps = filter(None, (run.report.sweep for run in runs))
    return {seed for sweep in sweeps if sweep.planned for seed in sweep.planned.seeds}


def other_seeds(chosen: Sequence[Run], found: Iterable[Run], output_dir: Path) -> tuple[OtherSeeds, ...]:
    """Look for the chosen runs' recipes at other seeds: among the runs `found`, beside them, and in `output_dir`.

    A seed that a chosen run's sweep planned is left to `absent_runs`.
    """
    found = list(found)
    places = {output_dir.resolve(), *(run.folder.resolve().parent for run in found)}
    recipes = [run.recipe for run in found]
    kinds = {(run.recipe.workload, run.recipe.profile): run.recipe for run in chosen}.values()
    beside = {folder for place in places for recipe in kinds for folder in earlier_folders(place, recipe)}
    for folder in beside - {run.folder.resolve() for run in found}:
        with suppress(InputError, OSError):  # it is no run
            recipes.append(read_model(Recipe, folder / RECIPE))
    tried = defaultdict(set)
    for recipe in recipes:
        tried[_but_for_seed(recipe)].add(recipe.seed)
    others: dict[str, set[int]] = defaultdict(set)
    for runs in _by_recipe(chosen):
        known = {run.recipe.seed for run in runs} | _planned(runs)
        others[runs[0].recipe.workload] |= tried[_but_for_seed(runs[0].recipe)] - known
    return tuple(
        OtherSeeds(workload=name, seeds=tuple(sorted(seeds))) for name, seeds in others.items() if seeds
    )


def stated_seeds(package: SignedStatement) -> tuple[OtherSeeds, ...]:
    """What `other_seeds` found when a package was made."""
    stated = package.statement.predicate.build_definition.external_parameters.get(PARAMETER, ())
    try:
        return TypeAdapter(tuple[OtherSeeds, ...]).validate_python(stated)
    except ValidationError as error:
        raise InputError(f"The package's signed {PARAMETER} is not a list of workloads and seeds.") from error


def picked_seeds(runs: Iterable[Run]) -> Iterator[str]:
    """A sentence for each recipe whose seeds may be the best of more, going by the runs alone."""
    for group in _by_recipe(runs):
        seeds = sorted({run.recipe.seed for run in group})
        sweeps = {run.report.sweep and run.report.sweep.sweep for run in group}
        if (None in sweeps or len(sweeps) > 1) and seeds != [0]:
            yield (
                f"{group[0].recipe.workload} was run at {_named(seeds)} outside any one sweep, so no signed plan"
                " shows which other seeds were tried."
            )
