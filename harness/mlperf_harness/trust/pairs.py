"""An original and its rerun side by side: which outputs and metrics are compared, and how they differ."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.reproduction import MetricComparison, OutputComparison
from mlperf_harness.formats.scores import Score
from mlperf_harness.formats.workloads import Workload
from mlperf_harness.trust.agreement import (
    given_files,
    same_value,
    within,
)
from mlperf_harness.trust.names import files_named, pair_names, scored_files
from mlperf_harness.trust.old_results import copied_outputs
from mlperf_harness.trust.outputs import Readings, compared
from mlperf_harness.trust.outputs import listed as listed
from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.runs import InspectedRun, claims, matching
from mlperf_harness.trust.stored_models import is_checkpoint
from mlperf_harness.trust.timings import (
    counted_spans,
    span_counts,
)


@dataclass(frozen=True)
class RunPair:
    original: InspectedRun
    rerun: InspectedRun
    registry: RegistryMatch
    rescored: Score | None = None
    """What the original's own outputs earn. `compare` has no labels to find that out with."""
    readings: Readings = field(default_factory=dict)
    """What the host found inside the outputs whose bits differ."""
    unlike_its_copy: str | None = None
    """An output of the original from which its copy in `_untimed/` does not follow, as the host found."""

    @cached_property
    def copies(self) -> dict[str, str]:
        """What each of the rerun's outputs is that proves nothing, such as `empty`."""
        given = given_files(self.original.recipe) | given_files(self.rerun.recipe, self.rerun.report.datasets)
        return copied_outputs(self.rerun, given)

    @cached_property
    def deterministic(self) -> list[str]:
        """The patterns of the outputs that either recipe, or a registry, calls deterministic."""
        declared: tuple[Recipe | Workload, ...] = (
            self.original.recipe,
            self.rerun.recipe,
            *self.registry.entries,
        )
        return [pattern for source in declared for pattern in source.deterministic]

    @cached_property
    def outputs(self) -> tuple[OutputComparison, ...]:
        """Compare the deterministic outputs."""
        theirs, ours = (matching(run.outputs, self.deterministic) for run in (self.original, self.rerun))
        return tuple(
            output.replace(no_evidence=self.copies.get(output.rerun_name or output.name, ""))
            for output in compared(theirs, ours, self.readings)
        )

    @cached_property
    def changed(self) -> list[str]:
        return [output.name for output in self.outputs if not output.equal]

    @cached_property
    def evidence(self) -> list[str]:
        """The deterministic outputs that show something, if all deterministic outputs are equal."""
        return [] if self.changed else [output.name for output in self.outputs if not output.no_evidence]

    @cached_property
    def metrics(self) -> tuple[MetricComparison, ...]:
        """Compare the two runs' quality metrics.

        An author cannot exempt one by calling it a performance metric, or by leaving it out of the recipe.
        """
        report, declared = self.original.report, self.original.recipe.metrics
        names = [name for name, metric in declared.items() if metric.kind == "quality"]
        names += [metric.name for metric in report.metrics if metric.kind == "quality"]
        names += [name for name, _ in claims(report) if name not in declared]
        for entry in self.registry.entries:
            names += [name for name, m in entry.metrics.items() if m.kind == "quality" and name in declared]
        return tuple(map(self._metric, dict.fromkeys(names)))

    def _metric(self, name: str) -> MetricComparison:
        declared: tuple[Recipe | Workload, ...] = (self.original.recipe, *self.registry.entries)
        tolerances = [source.metrics[name].tolerance if name in source.metrics else 0 for source in declared]
        measured = next((metric for metric in self.rerun.report.metrics if metric.name == name), None)
        value = measured.value if measured else None
        # A report states a metric in more than one place, and the one furthest out counts.
        stated = [claim for claimed, claim in claims(self.original.report) if claimed == name] or [None]
        claim = max(stated, key=lambda c: float("inf") if c is None or value is None else abs(c - value))
        return MetricComparison(
            name=name,
            original=claim,
            rerun=value,
            tolerance=min(tolerances),
            signed_tolerance=tolerances[0],
            self_reported=measured is not None and measured.self_reported,
            equal=within(claim, value, 0),
            within=within(claim, value, min(tolerances)),
        )


def shown(value: float | None) -> str:
    return "missing" if value is None else f"{value:.10g}"


def against(metric: MetricComparison) -> str:
    return f"{metric.name} is {shown(metric.rerun)} against the claimed {shown(metric.original)}"


def other_score(pair: RunPair) -> str:
    """Says so if the deterministic outputs are equal and a quality metric is not.

    Whoever raises a claim must edit the file that it is read from, so that file may differ. Then the weights must be
    among the equal outputs, since equal labels or settings say nothing about the training.
    """
    scored = set(scored_files(pair.original.recipe.metrics.values(), pair.changed))
    found = "; ".join(against(metric) for metric in pair.metrics if not metric.equal)
    equal = [output.name for output in pair.outputs if output.equal and not output.no_evidence]
    shows = any(map(is_checkpoint, equal)) if pair.changed else equal
    if not (found and shows and scored.issuperset(pair.changed)):
        return ""
    which = f"Apart from {listed(pair.changed)}, the" if pair.changed else "The"
    how = "but for metadata" if any(output.metadata for output in pair.outputs) else "bit for bit"
    return f"{which} deterministic outputs are the same {how}, and yet {found}."


def scored_from_withheld(run: InspectedRun) -> dict[str, list[str]]:
    """The files of each metric that reads a withheld output. Only a rerun that writes the same can score it."""
    files = {name: scored_files([m], run.outputs) for name, m in run.recipe.metrics.items()}
    return {name: read for name, read in files.items() if set(read) & set(run.withheld)}


def rewritten_alike(pair: RunPair, files: list[str]) -> bool:
    """Whether the rerun wrote the same bits as the original, for each of these names or wildcards."""
    theirs, ours = pair.original.outputs, pair.rerun.outputs
    partners = pair_names(theirs, ours)
    named = [files_named(file, theirs) for file in files]
    return all(named) and all(n in partners and theirs[n] == ours[partners[n]] for ns in named for n in ns)


def other_counts(pair: RunPair) -> Iterator[tuple[str, bool]]:
    """Each span that two runs of one recipe counted differently, and whether the recipe fixes that count."""
    recipe = pair.original.recipe
    if recipe.execution_digest != pair.rerun.recipe.execution_digest:
        return
    for name, metric in recipe.metrics.items():
        registered = [entry.metrics[name] for entry in pair.registry.entries if name in entry.metrics]
        if all(declared.time_boxed for declared in registered or [metric]):
            continue
        # Version 1 had no `time_boxed`, and a run that does not repeat may honestly stop at another step.
        repeats = pair.evidence or (pair.metrics and not pair.changed and all(m.equal for m in pair.metrics))
        fixed = bool(registered or (recipe.version > 1 and repeats))
        for span in counted_spans(metric):
            (spans, items), (our_spans, our_items) = (
                span_counts(pair.original, span),
                span_counts(pair.rerun, span),
            )
            if spans != our_spans or not same_value(items, our_items):
                yield (
                    f"{name} rests on {items:.10g} items in {spans} spans named {span!r}, and the rerun counted"
                    f" {our_items:.10g} in {our_spans}.",
                    fixed,
                )


def other_changes(pair: RunPair) -> list[str]:
    """The outputs that differ, and that nobody calls deterministic."""
    declared = {name for output in pair.outputs for name in (output.name, output.rerun_name)}
    theirs, ours = (
        {name: sha256 for name, sha256 in run.outputs.items() if name not in declared}
        for run in (pair.original, pair.rerun)
    )
    return [output.name for output in compared(theirs, ours, pair.readings) if not output.equal]
