"""Leave the earlier drafts of a paper out of its package.

Each mended digit or plot leaves a whole run folder behind. A reviewer would train once for each, and be told of every
claim that the author has since corrected.
"""

from collections.abc import Hashable, Sequence

from mlperf_harness.host.console import say
from mlperf_harness.results.recency import Recency
from mlperf_harness.results.run import Run


def without_drafts(runs: Sequence[Run], recency: Recency) -> list[Run]:
    papers = [run for run in runs if (run.recipe.stages or run.recipe.claims) and not run.report.sweep]
    newest = {_settings(run): run for run in sorted(papers, key=recency)}
    drafts = [run.path for run in papers if not _stands_beside(run, newest[_settings(run)])]
    if drafts:
        say(
            f"Left out, since a newer run replaces each: {', '.join(drafts)}. To package one, name its folder."
        )
    return [run for run in runs if run.path not in drafts]


def _settings(run: Run) -> Hashable:
    """What one varies on purpose."""
    recipe = run.recipe
    chosen = (recipe.profile, recipe.seed, recipe.threads, recipe.numerics, recipe.device)
    return recipe.workload, *chosen, frozenset(recipe.params.items()), run.report.image.platform


def _stands_beside(run: Run, newest: Run) -> bool:
    """A repetition is evidence of its own, unless the two may share an execution."""
    reuses = any(step.stage and step.stage.reused for one in (run, newest) for step in one.report.steps)
    return run is newest or (run.recipe == newest.recipe and not reuses)
