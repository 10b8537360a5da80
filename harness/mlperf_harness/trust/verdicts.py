"""The verdict of `reproduce` and `compare` on two runs. The first rule that fails gives the verdict and reason."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.reproduction import Comparison, MetricComparison, OutputComparison, Speed, Verdict
from mlperf_harness.formats.scores import Score
from mlperf_harness.formats.workloads import Workload
from mlperf_harness.trust.agreement import (
    changed_outputs,
    given_files,
    same_value,
    why_bits_may_differ,
    within,
)
from mlperf_harness.trust.bounds import headline_metric
from mlperf_harness.trust.old_results import copied_outputs, only_repeats, rewritten_data, sealed_files_read
from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.runs import InspectedRun, claims, contradictions, false_page, matching, unwritten
from mlperf_harness.trust.stored_models import is_checkpoint, stored_models
from mlperf_harness.trust.timings import (
    adds_up,
    clock_marks,
    counted_spans,
    doubtful_spans,
    span_counts,
    timing_problems,
)

PAIR = Rule("reproduce.pair", "They are two different runs of one workload and profile.")
SAME_SCORE = Rule(
    "reproduce.same-score", "Where equal bits are promised, equal outputs give equal quality metrics."
)
TOLERANCE = Rule("reproduce.tolerance", "Every quality metric is within its tolerance.")
CLAIMS = Rule("reproduce.claims", "What the original claims follows from its own outputs and logs.")
CHECKS = Rule("reproduce.checks", "The rerun passes every check that the original passed.")
COUNTS = Rule("reproduce.counts", "Both runs timed the same amount of work.")
CONSISTENT = Rule("reproduce.consistent", "Neither run contradicts itself.")
OUTPUTS = Rule("reproduce.outputs", "The original wrote every output that it declares.")
REGISTRY = Rule("reproduce.registry", "A registry's code is scored as that registry says.")
IMAGE = Rule("reproduce.image", "The original's lock and code build the image that it names.")
MEASURED = Rule("reproduce.measured", "The rerun did more than copy its scores from files that it was given.")
BITS = Rule(
    "reproduce.bits", "The deterministic outputs are equal, one is evidence, and quality metrics are equal."
)
SOMETHING = Rule("reproduce.something", "Short of equal bits, there is a quality metric to compare.")


@dataclass(frozen=True)
class RunPair:
    original: InspectedRun
    rerun: InspectedRun
    registry: RegistryMatch
    rescored: Score | None = None
    """What the original's own outputs earn. `compare` has no labels to find that out with."""

    @cached_property
    def copies(self) -> dict[str, str]:
        """What each of the rerun's outputs is that proves nothing, such as `empty`."""
        given = given_files(self.original.recipe) | given_files(self.rerun.recipe, self.rerun.report.datasets)
        return copied_outputs(self.rerun, given)

    @cached_property
    def outputs(self) -> tuple[OutputComparison, ...]:
        """Those that either recipe, or a registry, calls deterministic."""
        declared: tuple[Recipe | Workload, ...] = (
            self.original.recipe,
            self.rerun.recipe,
            *self.registry.entries,
        )
        patterns = [pattern for source in declared for pattern in source.deterministic]
        theirs, ours = matching(self.original.outputs, patterns), matching(self.rerun.outputs, patterns)
        return tuple(
            OutputComparison(
                name=n, original=theirs.get(n), rerun=ours.get(n), no_evidence=self.copies.get(n, "")
            )
            for n in sorted(theirs | ours)
        )

    @cached_property
    def changed(self) -> list[str]:
        return [output.name for output in self.outputs if output.original != output.rerun]

    @cached_property
    def evidence(self) -> list[str]:
        """The deterministic outputs that show something, if all deterministic outputs are equal."""
        return [] if self.changed else [output.name for output in self.outputs if not output.no_evidence]

    @cached_property
    def metrics(self) -> tuple[MetricComparison, ...]:
        """Calling a quality metric one of performance, or leaving it out of the recipe, does not excuse it."""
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


def _shown(value: float | None) -> str:
    return "missing" if value is None else f"{value:.10g}"


def _against(metric: MetricComparison) -> str:
    return f"{metric.name} is {_shown(metric.rerun)} against the claimed {_shown(metric.original)}"


def _listed(names: list[str], unnamed: int = 0) -> str:
    more = len(names[5:]) + unnamed
    return ", ".join(names[:5]) + (f" and {more:,} more" if more else "")


def _no_pair(pair: RunPair) -> Iterator[str]:
    names = [f"{run.recipe.workload} at {run.recipe.profile}" for run in (pair.original, pair.rerun)]
    if names[0] != names[1]:
        yield f"One is {names[0]}, and the other {names[1]}."
    theirs, ours = ([step.seconds for step in run.report.steps] for run in (pair.original, pair.rerun))
    if theirs == ours or clock_marks(pair.original) & clock_marks(pair.rerun):
        yield "They are one run, whoever signed each copy: their clock readings are equal to the last digit."


def _other_score(pair: RunPair) -> str:
    """Says so if the deterministic outputs are equal and a quality metric is not.

    Whoever raises a claim must edit the file that it is read from, so that file may differ. Then the weights must be
    among the equal outputs, since equal labels or settings say nothing about the training.
    """
    scored = {
        file for metric in pair.original.recipe.metrics.values() for file in (metric.file, metric.against)
    }
    found = "; ".join(_against(metric) for metric in pair.metrics if not metric.equal)
    equal = [
        output.name for output in pair.outputs if output.original == output.rerun and not output.no_evidence
    ]
    shows = any(map(is_checkpoint, equal)) if pair.changed else equal
    if not (found and shows and scored.issuperset(pair.changed)):
        return ""
    which = f"Apart from {_listed(pair.changed)}, the" if pair.changed else "The"
    return f"{which} deterministic outputs are the same bit for bit, and yet {found}."


def _promised_other_score(pair: RunPair) -> Iterator[str]:
    if _other_score(pair) and not any(why_bits_may_differ(pair.original.report, pair.rerun.report)):
        yield "Either the claim was not measured on these outputs, or measuring it takes something that varies."


def _outside(pair: RunPair) -> Iterator[str]:
    for m in pair.metrics:
        if not m.within:
            yield f"{_against(m)}, with a tolerance of {m.tolerance:g}."


def _refuted(pair: RunPair) -> Iterator[str]:
    run, earned = pair.original, pair.rescored
    if earned is None:
        yield from _read_differently(pair)
        return
    values = {metric.name: metric for metric in earned.metrics}
    for name, files in _scored_from_withheld(run).items():
        del values[name]
        if _rewritten(pair, files):
            values |= {m.name: m for m in pair.rerun.report.metrics if m.name == name}
    for stated in run.report.metrics:
        if stated.name in values and values[stated.name].self_reported > stated.self_reported:
            yield f"The report hides that {stated.name} is a number which the workload itself states."
    for name, claim in claims(run.report):
        if name in values and not same_value(claim, values[name].value):
            yield (
                f"{name} is claimed as {_shown(claim)}, but the original's own outputs give"
                f" {_shown(values[name].value)}. A tolerance covers reruns, not claims."
            )
    problems = [f"{m.name}: {m.problem}." for m in values.values() if not m.passed]
    if earned.quality.value is not None and earned.quality.passed is False:
        problems.append(f"{earned.quality.metric} misses its target.")
    for step in run.report.steps:
        problems += timing_problems(step.seconds, run.events.get(step.name, ()))
    if run.report.passed and problems:
        yield f"The original claims to have passed, but by its own outputs it did not. {problems[0]}"


def _read_differently(pair: RunPair) -> Iterator[str]:
    """All that `compare` can refute: one number, read from equal files in one way, cannot have two values."""
    for metric in pair.metrics:
        declared = pair.original.recipe.metrics.get(metric.name)
        if not (declared and declared.file and declared == pair.rerun.recipe.metrics.get(metric.name)):
            continue
        if metric.self_reported and not metric.equal and _rewritten(pair, [declared.file]):
            yield f"{_against(metric)}, although both runs read it from the same {declared.file}."


def _scored_from_withheld(run: InspectedRun) -> dict[str, list[str]]:
    """The files of each metric that reads a withheld output. Only a rerun that writes the same can score it."""
    files = {name: list(filter(None, (m.file, m.against))) for name, m in run.recipe.metrics.items()}
    return {name: read for name, read in files.items() if set(read) & set(run.withheld)}


def _rewritten(pair: RunPair, files: list[str]) -> bool:
    return all(pair.original.outputs.get(file, "") == pair.rerun.outputs.get(file) for file in files)


def _broken_checks(pair: RunPair) -> Iterator[str]:
    theirs, ours = pair.original.report, pair.rerun.report
    held = {metric.name for metric in theirs.metrics if metric.passed}
    broken = [m for m in ours.metrics if m.name in held and not m.passed]
    problems = ours.problems if theirs.passed else [f"{m.name}: {m.problem}." for m in broken]
    if problems:
        slower = theirs.machine.machine_class != ours.machine.machine_class
        slower &= any(metric.kind == "performance" for metric in broken)
        excuse = (
            f" The original's machine was of another class: {theirs.machine.machine_class}." if slower else ""
        )
        yield f"The rerun fails a check that the original passed: {problems[0]}{excuse}"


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


def _miscounted(pair: RunPair) -> Iterator[str]:
    remedy = "A metric whose work runs for a set time must say `time_boxed: true`."
    return (f"{found} {remedy}" for found, fixed in other_counts(pair) if fixed)


def _contradictions(pair: RunPair) -> Iterator[str]:
    for label, run in (("original", pair.original), ("rerun", pair.rerun)):
        if found := list(filter(None, [*contradictions(run), false_page(run), *_misstatements(run)])):
            yield f"The {label} contradicts itself: {'; '.join(found[:3])}."


def _misstatements(run: InspectedRun) -> Iterator[str]:
    """`grade` holds these to its registry's recipe, and here there is only the run's own."""
    report = run.report
    if report.quality.metric != headline_metric(run.recipe.metrics, run.recipe.quality_target):
        yield "the report's headline metric is not the recipe's"
    if report.public.status != run.recipe.public.status:
        yield "the report's public status is not the recipe's"
    if report.passed and report.problems:
        yield "the report says that it passed, and lists problems"
    if not adds_up(report):
        yield "its total time is not the sum of its steps"


def _unwritten(pair: RunPair) -> Iterator[str]:
    return (
        f"The original is incomplete. {found}"
        for found in unwritten(pair.original.outputs, pair.original.recipe)
    )


def _other_image(pair: RunPair) -> Iterator[str]:
    theirs, ours = pair.original.report.image, pair.rerun.report.image
    same_sources = not {"environment", "code", "layer format"} & set(
        pair.original.recipe.differs_from(pair.rerun.recipe)
    )
    if theirs.digest != ours.digest and theirs.platform == ours.platform and same_sources:
        yield f"The original names the image {theirs.digest}, but its lock and code build {ours.digest}."


def _unmeasured(pair: RunPair) -> Iterator[str]:
    if not pair.evidence and only_repeats(pair.rerun, (metric.name for metric in pair.metrics)):
        yield (
            "Every quality metric is read from a copy of a file that the run was given, and no deterministic"
            " output shows that it computed anything."
        )


_RULES: tuple[tuple[Rule, Verdict, Callable[[RunPair], Iterator[str]]], ...] = (
    (PAIR, "not-comparable", _no_pair),
    (TOLERANCE, "outside-tolerance", _outside),
    (CLAIMS, "outside-tolerance", _refuted),
    (SAME_SCORE, "outside-tolerance", _promised_other_score),
    (CHECKS, "outside-tolerance", _broken_checks),
    (COUNTS, "outside-tolerance", _miscounted),
    (CONSISTENT, "not-comparable", _contradictions),
    (OUTPUTS, "not-comparable", _unwritten),
    (REGISTRY, "not-comparable", lambda pair: filter(None, [pair.registry.objection])),
    (IMAGE, "not-comparable", _other_image),
    (MEASURED, "not-comparable", _unmeasured),
)


def decide(pair: RunPair) -> tuple[Verdict, Rule, str]:
    """The verdict, the rule that decided it, and the reason."""
    for rule, verdict, faults in _RULES:
        if found := list(dict.fromkeys(faults(pair)))[:3]:
            first = "" if rule is PAIR else _other_score(pair)
            return verdict, rule, " ".join(filter(None, [first, *found]))
    if pair.evidence and all(metric.equal for metric in pair.metrics):
        equal = " The quality metrics are equal." if pair.metrics else ""
        return "identical", BITS, f"The same bit for bit: {_listed(pair.evidence)}.{equal}"
    unproven = "" if pair.outputs else "It names no deterministic output to compare."
    if pair.outputs and not pair.changed and not pair.evidence:
        unproven = (
            "Each deterministic output is empty, or a copy of what the run was given, and so shows nothing."
        )
    if not pair.metrics:
        return "not-comparable", SOMETHING, f"It has no quality metric to compare. {unproven}".strip()
    reasons = [_other_score(pair), "Every quality metric is within its tolerance.", unproven]
    return "within-tolerance", SOMETHING, " ".join(filter(None, reasons))


def caveats(pair: RunPair) -> Iterator[str]:
    """What a reader must know beside the verdict, since it bounds what the verdict shows."""
    if models := stored_models(pair.original.recipe):
        yield f"The run started from stored models, which the rerun did not train: {_listed(models)}."
    if data := rewritten_data(pair.rerun):
        yield f"The run started from data that it then rewrote, as it would a checkpoint: {_listed(data)}."
    if read := sealed_files_read(pair.rerun):
        unnamed = sum(step.more_files_read for step in pair.rerun.report.steps)
        yield f"The run read sealed files that are not source, and may hold earlier results: {_listed(read, unnamed)}."
    if pair.original.recipe.version == 1 and pair.original.recipe.writable_code:
        yield "Its recipe is of version 1, which notices neither a crash behind a pipe nor work resumed from old files."
    headline = pair.original.report.quality
    if headline.metric and all(metric.name != headline.metric for metric in pair.metrics):
        yield (
            f"Its headline, {headline.metric}, was NOT CHECKED, since the author calls it performance. It is"
            f" {_shown(pair.rerun.report.quality.value)} against the claimed {_shown(headline.value)}."
        )
    if not _other_score(pair) and not all(metric.equal for metric in pair.metrics):
        alike = pair.original.outputs.items() & pair.rerun.outputs.items()
        if models := sorted(name for name, _ in alike if is_checkpoint(name)):
            yield f"A quality metric differs, although both runs wrote the same {_listed(models)}."
    if idle := [f"{output.name} is {output.no_evidence}" for output in pair.outputs if output.no_evidence]:
        yield f"Not counted as evidence: {_listed(idle)}."
    for name, metric in pair.original.recipe.metrics.items():
        if origin := pair.copies.get(metric.file or ""):
            yield f"{name} is read from {metric.file}, which is {origin}."
    if others := other_changes(pair):
        yield f"{len(others):,} other output{'s differ' if others[1:] else ' differs'}: {_listed(others)}."
    if pair.original.withheld:
        yield f"The package has only the digests of: {_listed(sorted(pair.original.withheld))}."
    for name, files in _scored_from_withheld(pair.original).items():
        if not _rewritten(pair, files):
            yield f"The claim for {name} could not be held to the original's own {_listed(files)}, which is withheld."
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
        yield f"Shown but not compared, since the author calls them performance: {_listed(stated)}."
    yield from pair.registry.notes


def other_changes(pair: RunPair) -> list[str]:
    """The outputs that differ, and that nobody calls deterministic."""
    deterministic = set(pair.changed)
    return [
        name
        for name in changed_outputs(pair.original.outputs, pair.rerun.outputs)
        if name not in deterministic
    ]


def failed_runs(pair: RunPair) -> Iterator[str]:
    """Repeating a run that failed gives a verdict, but never a yes."""
    if not pair.original.report.passed:
        yield f"The original did not pass its own checks. {' '.join(pair.original.report.problems)}".strip()


@dataclass(frozen=True)
class Gate:
    """What CI may demand beyond a passing verdict."""

    identical: bool = False
    max_slowdown: float | None = None

    def applied(self, result: Comparison) -> Comparison:
        unmet = list(result.unmet)
        if self.identical and result.verdict != "identical":
            unmet.append(f"identical is required, and it is {result.verdict}.")
        if self.max_slowdown is not None and result.speed:
            unmet += _too_slow(result.speed, self.max_slowdown)
        return result.replace(unmet=tuple(unmet))


def _too_slow(speed: Speed, most: float) -> Iterator[str]:
    if speed.slowdown is None:
        yield f"--max-slowdown cannot be checked. {speed.remark}"
    elif speed.slowdown > most:
        yield f"It took {speed.slowdown:.3f} times as long, and {most:g} is allowed."
    for name, ratio in speed.metric_slowdowns.items():
        if ratio is None or ratio > most:
            worse = "missing, or worse by no ratio," if ratio is None else f"{ratio:.3f} times worse"
            yield f"{name} is {worse} in the rerun, and {most:g} is allowed."
