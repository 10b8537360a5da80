"""The verdict of `reproduce` and `compare` on two runs. The first rule that fails gives the verdict and reason."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.machine import Machine
from mlperf_harness.formats.reproduction import Comparison, Speed, Verdict
from mlperf_harness.formats.scores import Measurement, Quality
from mlperf_harness.trust.agreement import (
    same_value,
    why_bits_may_differ,
)
from mlperf_harness.trust.bounds import headline_metric
from mlperf_harness.trust.checkpoints import other_checkpoint
from mlperf_harness.trust.old_results import only_repeats
from mlperf_harness.trust.outputs import sameness
from mlperf_harness.trust.pairs import (
    RunPair,
    against,
    other_counts,
    other_score,
    rewritten_alike,
    scored_from_withheld,
    shown,
)
from mlperf_harness.trust.registered import same_definition
from mlperf_harness.trust.runs import InspectedRun, claims, contradictions, false_page, unwritten
from mlperf_harness.trust.stored_models import is_checkpoint
from mlperf_harness.trust.timings import (
    adds_up,
    clock_marks,
    timing_problems,
)

PAIR = Rule("reproduce.pair", "They are two different runs of one workload and profile.")
SAME_SCORE = Rule(
    "reproduce.same-score", "Where equal bits are promised, equal outputs give equal quality metrics."
)
TOLERANCE = Rule("reproduce.tolerance", "Every quality metric is within its tolerance.")
CLAIMS = Rule("reproduce.claims", "What the original claims follows from its own outputs and logs.")
CHECKS = Rule("reproduce.checks", "The rerun passes every check that the original passed.")
KNOWN_BITS = Rule(
    "reproduce.known-bits", "A recipe that a registry has reference runs of gives the same bits."
)
COUNTS = Rule("reproduce.counts", "Both runs timed the same amount of work.")
CONSISTENT = Rule("reproduce.consistent", "Neither run contradicts itself.")
OUTPUTS = Rule("reproduce.outputs", "The original wrote every output that it declares.")
REGISTRY = Rule("reproduce.registry", "A registry's code is scored as that registry says.")
IMAGE = Rule("reproduce.image", "The original's lock and code build the image that it names.")
MEASURED = Rule(
    "reproduce.measured", "The rerun did more than copy its headline score from a file that it was given."
)
BITS = Rule(
    "reproduce.bits", "The deterministic outputs are equal, one is evidence, and quality metrics are equal."
)
SOMETHING = Rule("reproduce.something", "Short of equal bits, there is a quality metric to compare.")


def _no_pair(pair: RunPair) -> Iterator[str]:
    names = [f"{run.recipe.workload} at {run.recipe.profile}" for run in (pair.original, pair.rerun)]
    if names[0] != names[1]:
        yield f"One is {names[0]}, and the other {names[1]}."
    for name, metric in pair.original.recipe.metrics.items():
        if not same_definition(metric, pair.rerun.recipe.metrics.get(name, metric)):
            yield f"The two runs compute {name} in different ways."
    theirs, ours = ([step.seconds for step in run.report.steps] for run in (pair.original, pair.rerun))
    if theirs == ours or clock_marks(pair.original) & clock_marks(pair.rerun):
        yield "They are one run, whoever signed each copy: their clock readings are equal to the last digit."


def _promised_other_score(pair: RunPair) -> Iterator[str]:
    if other_score(pair) and not any(why_bits_may_differ(pair.original.report, pair.rerun.report)):
        yield "So the claim cannot be confirmed. Measuring it may take something that varies, such as the clock."


def _unexpected_bits(pair: RunPair) -> Iterator[str]:
    if (
        pair.changed
        and pair.registry.repeats
        and not any(why_bits_may_differ(pair.original.report, pair.rerun.report))
    ):
        yield "It runs a registry's workload that has reference runs, and so must repeat bit for bit."


def _outside(pair: RunPair) -> Iterator[str]:
    for m in pair.metrics:
        if not m.within:
            yield f"{against(m)}, with a tolerance of {m.tolerance:g}."


def _refuted(pair: RunPair) -> Iterator[str]:
    run, earned = pair.original, pair.rescored
    if pair.unlike_its_copy:
        yield f"The original's {pair.unlike_its_copy} differs in more than timings from the copy that is compared."
    if earned is None:
        yield from _read_differently(pair)
        return
    # Of a partial rerun's original, papers.py checks the other metrics.
    values = {metric.name: metric for metric in earned.metrics if metric.name in run.recipe.metrics}
    for name, files in scored_from_withheld(run).items():
        del values[name]
        if rewritten_alike(pair, files):
            values |= {m.name: m for m in pair.rerun.report.metrics if m.name == name}
    yield from refutations(run, values, earned.quality)


def refutations(run: InspectedRun, values: Mapping[str, Measurement], quality: Quality) -> Iterator[str]:
    """What an original's report states that these measurements of its own outputs, or its logs, do not bear out."""
    for stated in run.report.metrics:
        if stated.name in values and values[stated.name].self_reported > stated.self_reported:
            yield f"The report hides that {stated.name} is a number which the workload itself states."
    for name, claim in claims(run.report):
        if name in values and not same_value(claim, values[name].value):
            yield (
                f"{name} is claimed as {shown(claim)}, but the original's own outputs give"
                f" {shown(values[name].value)}. A tolerance covers reruns, not claims."
            )
    problems = [f"{m.name}: {m.problem}." for m in values.values() if not m.passed]
    if quality.value is not None and quality.passed is False:
        problems.append(f"{quality.metric} misses its target.")
    for step in run.report.steps:
        problems += timing_problems(step.seconds, run.events.get(step.name, ()))
    if run.report.passed and problems:
        yield f"The original claims to have passed, but by its own outputs it did not. {problems[0]}"


def _read_differently(pair: RunPair) -> Iterator[str]:
    """All that `compare` can refute: one number, read from equal files in one way, cannot have two values."""
    for metric in pair.metrics:
        declared = pair.original.recipe.metrics.get(metric.name)
        file = declared and declared.file
        if file and metric.self_reported and not metric.equal and rewritten_alike(pair, [file]):
            yield f"{against(metric)}, although both runs read it from the same {file}."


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


def _miscounted(pair: RunPair) -> Iterator[str]:
    remedy = "A metric whose work runs for a set time must say `time_boxed: true`."
    yield from (f"{found} {remedy}" for found, fixed in other_counts(pair) if fixed)
    if pair.evidence and all(metric.equal for metric in pair.metrics):
        yield from other_checkpoint(pair.original, pair.rerun)


def _contradictions(pair: RunPair) -> Iterator[str]:
    for label, run in (("original", pair.original), ("rerun", pair.rerun)):
        yield from _self_contradiction(label, run)


def _self_contradiction(label: str, run: InspectedRun) -> Iterator[str]:
    if found := list(filter(None, [*contradictions(run), false_page(run), *_misstatements(run)])):
        yield f"The {label} contradicts itself: {'; '.join(found[:3])}."


def own_faults(original: InspectedRun) -> Iterator[str]:
    """Where an original contradicts itself or is incomplete. That counts however little of it was rerun."""
    yield from _self_contradiction("original", original)
    yield from _unwritten(original)


def _misstatements(run: InspectedRun) -> Iterator[str]:
    """`grade` holds these to its registry's recipe, and here there is only the run's own."""
    report = run.report
    if report.quality.metric != headline_metric(run.recipe.metrics, run.recipe.quality_target):
        yield "the report's headline metric is not the recipe's"
    if report.public.status != run.recipe.public.status:
        yield "the report's public status is not the recipe's"
    if report.passed and report.problems:
        yield "the report says that it passed, and lists problems"
    if report.machine.machine_class != Machine.of(report.machine.hosts).machine_class:
        yield "the report's machine class is not that of its hosts"
    if not adds_up(report):
        yield "its total time is not the sum of its steps"


def _unwritten(original: InspectedRun) -> Iterator[str]:
    return (f"The original is incomplete. {found}" for found in unwritten(original.outputs, original.recipe))


def _other_image(pair: RunPair) -> Iterator[str]:
    original, rerun = pair.original, pair.rerun
    # An instance's digest covers its lock and code.
    rebuilt = {step.stage.digest: step.stage.image for step in rerun.report.steps if step.stage}
    records = (step.stage for step in original.report.steps if step.stage)
    images = [(record.image, rebuilt[record.digest]) for record in records if record.digest in rebuilt]
    if {"environment", "code", "layer format"}.isdisjoint(original.recipe.differs_from(rerun.recipe)):
        images.append((original.report.image, rerun.report.image))
    for theirs, ours in images:
        if theirs.digest != ours.digest and theirs.platform == ours.platform:
            yield f"The original names the image {theirs.digest}, but its lock and code build {ours.digest}."


def _unmeasured(pair: RunPair) -> Iterator[str]:
    """Equal weights show a real training. A trivial output, such as a list of versions, excuses no copied score."""
    headline = [metric.name for metric in pair.metrics if metric.name == pair.rerun.report.quality.metric]
    if only_repeats(pair.rerun, headline) and not any(map(is_checkpoint, pair.evidence)):
        yield (
            f"Its headline metric, {headline[0]}, is read from a copy of a file that the run was given, and no"
            " deterministic output is a model that it trained."
        )


_RULES: tuple[tuple[Rule, Verdict, Callable[[RunPair], Iterator[str]]], ...] = (
    (PAIR, "not-comparable", _no_pair),
    (TOLERANCE, "outside-tolerance", _outside),
    (CLAIMS, "outside-tolerance", _refuted),
    (SAME_SCORE, "outside-tolerance", _promised_other_score),
    (KNOWN_BITS, "outside-tolerance", _unexpected_bits),
    (CHECKS, "outside-tolerance", _broken_checks),
    (COUNTS, "outside-tolerance", _miscounted),
    (CONSISTENT, "not-comparable", _contradictions),
    (OUTPUTS, "not-comparable", lambda pair: _unwritten(pair.original)),
    (REGISTRY, "not-comparable", lambda pair: filter(None, [pair.registry.objection])),
    (IMAGE, "not-comparable", _other_image),
    (MEASURED, "not-comparable", _unmeasured),
)


def decide(pair: RunPair) -> tuple[Verdict, Rule, str]:
    """The verdict, the rule that decided it, and the reason."""
    for rule, verdict, faults in _RULES:
        if found := list(dict.fromkeys(faults(pair)))[:3]:
            first = "" if rule is PAIR else other_score(pair)
            return verdict, rule, " ".join(filter(None, [first, *found]))
    if pair.evidence and all(metric.equal for metric in pair.metrics):
        equal = " The quality metrics are equal." if pair.metrics else ""
        return "identical", BITS, sameness([o for o in pair.outputs if not o.no_evidence]) + equal
    unproven = "" if pair.outputs else "It names no deterministic output to compare."
    if pair.outputs and not pair.changed and not pair.evidence:
        unproven = (
            "Each deterministic output is empty, or a copy of what the run was given, and so shows nothing."
        )
    if not pair.metrics:
        return "not-comparable", SOMETHING, f"It has no quality metric to compare. {unproven}".strip()
    reasons = [other_score(pair), "Every quality metric is within its tolerance.", unproven]
    return "within-tolerance", SOMETHING, " ".join(filter(None, reasons))


def failed_runs(pair: RunPair) -> Iterator[str]:
    """Say so if the original did not pass its own checks. Repeating such a run gives a verdict, but never a yes."""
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
        elif self.max_slowdown is not None and result.verdict == "partial":
            unmet.append("--max-slowdown cannot be checked, since the rerun did not finish.")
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
