"""The notes beside a verdict. They decide nothing, but a reader needs them to know what the verdict shows."""

from collections.abc import Iterator

from mlperf_harness.trust.names import files_named
from mlperf_harness.trust.old_results import rewritten_data, sealed_files_read
from mlperf_harness.trust.pairs import (
    RunPair,
    listed,
    other_changes,
    other_counts,
    other_score,
    rewritten_alike,
    scored_from_withheld,
    shown,
)
from mlperf_harness.trust.stored_models import is_checkpoint, stored_models
from mlperf_harness.trust.timings import (
    doubtful_spans,
)


def caveats(pair: RunPair) -> Iterator[str]:
    """What a reader must know beside the verdict, since it bounds what the verdict shows."""
    if models := stored_models(pair.original.recipe):
        yield f"The run started from stored models, which the rerun did not train: {listed(models)}."
    if data := rewritten_data(pair.rerun):
        yield f"The run started from data that it then rewrote, as it would a checkpoint: {listed(data)}."
    if read := sealed_files_read(pair.rerun):
        unnamed = sum(step.more_files_read for step in pair.rerun.report.steps)
        yield f"The run read sealed files that are not source, and may hold earlier results: {listed(read, unnamed)}."
    if pair.original.recipe.version == 1:
        yield "Its recipe is of version 1, which notices neither a crash behind a pipe nor work resumed from old files."
    headline = pair.original.report.quality
    if headline.metric and all(metric.name != headline.metric for metric in pair.metrics):
        yield (
            f"Its headline, {headline.metric}, was NOT CHECKED, since the author calls it performance. It is"
            f" {shown(pair.rerun.report.quality.value)} against the claimed {shown(headline.value)}."
        )
    if not other_score(pair) and not all(metric.equal for metric in pair.metrics):
        declared = {output.name for output in pair.outputs}
        alike = pair.original.outputs.items() & pair.rerun.outputs.items()
        if models := sorted(name for name, _ in alike if is_checkpoint(name) or name in declared):
            yield f"A quality metric differs, although both runs wrote the same {listed(models)}."
    if idle := [f"{output.name} is {output.no_evidence}" for output in pair.outputs if output.no_evidence]:
        yield f"Not counted as evidence: {listed(idle)}."
    for name, metric in pair.original.recipe.metrics.items():
        for file in files_named(metric.file, pair.copies):
            yield f"{name} is read from {file}, which is {pair.copies[file]}."
    if others := other_changes(pair):
        yield f"{len(others):,} other output{'s differ' if others[1:] else ' differs'}: {listed(others)}."
    if pair.original.withheld:
        yield f"The package has only the digests of: {listed(sorted(pair.original.withheld))}."
    for name, files in scored_from_withheld(pair.original).items():
        if not rewritten_alike(pair, files):
            yield f"The claim for {name} could not be held to the original's own {listed(files)}, which is withheld."
    for m in pair.metrics:
        if m.signed_tolerance > m.tolerance:
            yield (
                f"The signed tolerance of {m.name}, {m.signed_tolerance:g}, is wider"
                f" than the registry's {m.tolerance:g}, which applies."
            )
    yield from (found for found, fixed in other_counts(pair) if not fixed)
    yield from doubtful_spans(pair.rerun)
    compared = {metric.name for metric in pair.metrics}
    if stated := [m.name for m in pair.rerun.report.metrics if m.self_reported and m.name not in compared]:
        yield f"Shown but not compared, since the author calls them performance: {listed(stated)}."
    if wheels := [name for name in pair.original.files if name.startswith("recipe/wheels/")]:
        yield f"Some of its code is in wheels that the author built, which no lock vouches for: {listed(wheels)}."
    yield from pair.registry.notes
