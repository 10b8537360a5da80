"""The verdict on two runs. Nothing that the original claims is believed if its files can tell.

`identical` needs at least one deterministic output, all of them equal, and equal quality metrics.
For a workload that a registry knows, its tolerances are a ceiling, and its deterministic outputs a floor.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlperf_harness.commands.reproduction.registries import RegistryMatch
from mlperf_harness.execution.grading_rules import claims, pages, same_value
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.reproduction import (
    Comparison,
    Difference,
    MetricComparison,
    OutputComparison,
    Side,
    Speed,
    Verdict,
)
from mlperf_harness.formats.scores import Score
from mlperf_harness.formats.workloads import Workload
from mlperf_harness.host.keys import TrustedSigners
from mlperf_harness.results.run import Run, matching


def shown(value: float | None) -> str:
    return "missing" if value is None else f"{value:.10g}"


def refuted(run: Run, earned: Score) -> Iterator[str]:
    """`earned` is what the run's own outputs and logs give."""
    values = {metric.name: metric.value for metric in earned.metrics}
    for name, claim in claims(run.report):
        if name in values and not same_value(claim, values[name]):
            yield (
                f"{name} is claimed as {shown(claim)}, but the original's own outputs give"
                f" {shown(values[name])}. A tolerance covers reruns, not claims."
            )
    if run.report.passed and earned.problems:
        yield f"The original claims to have passed, but by its own outputs it did not. {earned.problems[0]}"


def contradictions(run: Run) -> list[str]:
    found = run.contradictions()
    try:
        if (drawn := pages(run)).blocking:
            found.append(drawn.message.rstrip("."))
    except (InputError, KeyError):
        found.append("its report.csv or report.html is missing or unreadable")
    return found


_CHANGES_THE_WORK = {"threads", "numerics", "device", "parameters", "data", "steps"}


def _facts(run: Run) -> dict[str, object]:
    report, hosts = run.report, run.report.machine.hosts
    inside = next((step.allowance for step in report.steps if step.allowance), None)
    return {
        "image": report.image.digest,
        "platform": report.image.platform + (" (emulated)" if report.image.emulated else ""),
        **run.recipe.execution(),
        "data": {f"{item.id}/{file.name}": file.sha256 for item in run.recipe.inputs for file in item.files},
        "cpu": inside.cpu_model if inside else hosts[0].cpu.model,
        "instruction sets": dict.fromkeys(hosts[0].cpu.instruction_sets, "present"),
        "accelerators": [
            f"{gpu.model}, driver {gpu.driver}" for gpu in hosts[0].accelerators if report.device == "cuda"
        ],
        "engine": report.engine.name,
    }


def setup_differences(original: Run, rerun: Run) -> Iterator[Difference]:
    theirs, ours = _facts(original), _facts(rerun)
    for what in theirs | ours:
        first, second = theirs.get(what), ours.get(what)
        if first == second:
            continue
        if isinstance(first, dict) and isinstance(second, dict):
            keys = [key for key in {**first, **second} if first.get(key) != second.get(key)][:12]
            first, second = ({key: side.get(key) for key in keys} for side in (first, second))
        yield Difference(what=what, original=_shown(first), rerun=_shown(second))


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{key}: {'absent' if part is None else _shown(part)}" for key, part in value.items()
        )
    return value if isinstance(value, str) else json.dumps(value)


def first_divergence(original: Report, rerun: Report) -> int | None:
    """The first step, among those that both logged, at which the weights' digests differ."""
    digests = {record.step: record.digest for record in reversed(rerun.weights)}
    seen: set[int] = set()
    for record in original.weights:
        if record.step not in seen and digests.get(record.step, record.digest) != record.digest:
            return record.step
        seen.add(record.step)
    return None


def speed(original: Report, rerun: Report, differences: list[Difference]) -> Speed:
    changed = [difference.what for difference in differences if difference.what in _CHANGES_THE_WORK]
    if original.image.emulated or rerun.image.emulated:
        obstacle = "a run was emulated"
    elif original.machine.machine_class != rerun.machine.machine_class:
        obstacle = (
            f"the machine classes differ ({original.machine.machine_class}; {rerun.machine.machine_class})"
        )
    elif changed:
        obstacle = f"the runs differ in {', '.join(changed)}"
    else:
        obstacle = ""
    before, after = (sum(step.seconds for step in report.steps) for report in (original, rerun))
    comparable = not obstacle and before > 0
    return Speed(
        original_seconds=before,
        rerun_seconds=after,
        slowdown=after / before if comparable else None,
        remark="One run each, in one machine class."
        if comparable
        else f"Not judged: {obstacle or 'no times'}.",
        metrics={
            name: (value, rerun.performance.metrics.get(name))
            for name, value in original.performance.metrics.items()
        },
    )


@dataclass(frozen=True)
class Gate:
    """What CI may demand beyond a passing verdict."""

    identical: bool = False
    max_slowdown: float | None = None

    def applied(self, result: Comparison) -> Comparison:
        unmet = []
        if self.identical and result.verdict != "identical":
            unmet.append(f"identical is required, and it is {result.verdict}.")
        if self.max_slowdown is not None and result.speed:
            if result.speed.slowdown is None:
                unmet.append(f"--max-slowdown cannot be checked. {result.speed.remark}")
            elif result.speed.slowdown > self.max_slowdown:
                unmet.append(
                    f"It took {result.speed.slowdown:.3f} times as long, and {self.max_slowdown:g} is allowed."
                )
        return result.replace(unmet=(*result.unmet, *unmet))


def side(run: Run, trust: TrustedSigners) -> Side:
    signed = run.sealed.signed
    return Side(
        path=run.path,
        statement=signed.digest,
        signer=signed.fingerprint,
        trusted_as=trust.names.get(signed.fingerprint),
    )


def not_comparable(original: Run, trust: TrustedSigners, reason: str) -> Comparison:
    recipe = original.recipe
    return Comparison(
        workload=recipe.workload,
        profile=recipe.profile,
        verdict="not-comparable",
        reason=reason,
        original=side(original, trust),
    )


def compare(
    original: Run, rerun: Run, standing: RegistryMatch, trust: TrustedSigners, rescored: Score | None = None
) -> Comparison:
    """`rescored` is what the original's outputs really earn."""
    known = standing.entries
    names = [f"{run.recipe.workload} at {run.recipe.profile}" for run in (original, rerun)]
    if names[0] != names[1]:
        return not_comparable(original, trust, f"One is {names[0]}, and the other {names[1]}.")
    patterns = [*original.recipe.deterministic, *rerun.recipe.deterministic]
    patterns += [pattern for entry in known for pattern in entry.deterministic]
    theirs, ours = matching(original.outputs, patterns), matching(rerun.outputs, patterns)
    outputs = [
        OutputComparison(name=n, original=theirs.get(n), rerun=ours.get(n)) for n in sorted({*theirs, *ours})
    ]
    metrics = list(_metrics(original, rerun, known))
    differences = list(setup_differences(original, rerun))
    verdict, reason = _decide(original, rerun, outputs, metrics, differences, rescored, standing.objection)
    notes = [
        f"The signed tolerance of {m.name}, {m.signed_tolerance:g}, is wider"
        f" than the registry's {m.tolerance:g}, which applies."
        for m in metrics
        if m.signed_tolerance > m.tolerance
    ]
    if not original.report.passed:
        notes.append(f"The original did not pass its own checks. {' '.join(original.report.problems)}")
    elif not rerun.report.passed:
        notes.append(f"The rerun did not pass the original's checks. {' '.join(rerun.report.problems)}")
    compared = {metric.name for metric in metrics}
    if stated := [m.name for m in rerun.report.metrics if m.self_reported and m.name not in compared]:
        notes.append(f"Shown but not compared, since the author calls them performance: {', '.join(stated)}.")
    return Comparison(
        workload=original.recipe.workload,
        profile=original.recipe.profile,
        verdict=verdict,
        reason=reason,
        original=side(original, trust),
        rerun=side(rerun, trust),
        differences=() if verdict == "identical" else tuple(differences),
        despite=tuple(differences) if verdict == "identical" else (),
        first_diverging_step=None
        if verdict == "identical"
        else first_divergence(original.report, rerun.report),
        outputs=tuple(outputs),
        metrics=tuple(metrics),
        speed=speed(original.report, rerun.report, differences),
        notes=(*notes, *standing.notes),
    )


def _quality_names(original: Run, known: Sequence[Workload]) -> list[str]:
    """Calling a metric one of performance, or leaving it out of the recipe, does not excuse it."""
    declared = original.recipe.metrics
    claimed = [name for name, _ in claims(original.report)]
    names = [name for name, metric in declared.items() if metric.kind == "quality"]
    names += [metric.name for metric in original.report.metrics if metric.kind == "quality"]
    names += [name for name in claimed if name not in declared]
    names += [n for entry in known for n, m in entry.metrics.items() if m.kind == "quality" and n in declared]
    return list(dict.fromkeys(names))


def _metrics(original: Run, rerun: Run, known: Sequence[Workload]) -> Iterator[MetricComparison]:
    measured = {metric.name: metric for metric in rerun.report.metrics}
    for name in _quality_names(original, known):
        signed = original.recipe.metrics[name].tolerance if name in original.recipe.metrics else 0
        tolerance = min([signed, *(e.metrics[name].tolerance if name in e.metrics else 0 for e in known)])
        value = measured[name].value if name in measured else None
        stated = [claim for claimed, claim in claims(original.report) if claimed == name] or [None]
        # A report states a metric in more than one place, and the one furthest out counts.
        claim = max(stated, key=lambda c: float("inf") if c is None or value is None else abs(c - value))
        equal = claim is not None and same_value(claim, value)
        near = claim is not None and value is not None and abs(claim - value) <= tolerance * (1 + 1e-9)
        yield MetricComparison(
            name=name,
            original=claim,
            rerun=value,
            tolerance=tolerance,
            signed_tolerance=signed,
            self_reported=name in measured and measured[name].self_reported,
            equal=equal,
            within=equal or near,
        )


def _decide(
    original: Run,
    rerun: Run,
    outputs: list[OutputComparison],
    metrics: list[MetricComparison],
    differences: list[Difference],
    rescored: Score | None,
    objection: str,
) -> tuple[Verdict, str]:
    changed = [output.name for output in outputs if output.original != output.rerun]
    bits = _explain_bits(original, rerun, changed, differences) if changed else ""
    if outside := [
        f"{m.name} is {shown(m.rerun)} against the claimed {shown(m.original)}, with a tolerance of {m.tolerance:g}"
        for m in metrics
        if not m.within
    ]:
        return "outside-tolerance", f"{'; '.join(outside)}. {bits}".strip()
    if rescored and (untrue := next(refuted(original, rescored), None)):
        return "outside-tolerance", untrue
    held = {metric.name for metric in original.report.metrics if metric.passed and metric.kind == "quality"}
    if broken := [m for m in rerun.report.metrics if m.name in held and not m.passed]:
        return (
            "outside-tolerance",
            f"The rerun fails a check that the original passed: {broken[0].name}: {broken[0].problem}.",
        )
    for label, run in (("original", original), ("rerun", rerun)):
        if found := contradictions(run):
            return "not-comparable", f"The {label} contradicts itself: {'; '.join(found[:3])}. {bits}".strip()
    if objection:
        return "not-comparable", objection
    differing = {difference.what for difference in differences}
    same_platform = original.report.image.platform == rerun.report.image.platform
    if "image" in differing and same_platform and not differing & {"environment", "code", "layer format"}:
        return "not-comparable", (
            f"The original names the image {original.report.image.digest}, but its lock and code"
            f" build {rerun.report.image.digest}. {bits}"
        ).strip()
    if outputs and not changed and all(metric.equal for metric in metrics):
        compared = f"{', '.join(output.name for output in outputs[:5])}{', ...' if outputs[5:] else ''}"
        return "identical", f"The same bit for bit: {compared}." + (
            " The quality metrics are equal." if metrics else ""
        )
    if not metrics:
        return (
            "not-comparable",
            f"{bits or 'It names no deterministic output.'} It has no quality metric to compare.",
        )
    unproven = (
        "The deterministic outputs are equal." if outputs else "It names no deterministic output to compare."
    )
    return "within-tolerance", f"Every quality metric is within its tolerance. {bits or unproven}"


def _explain_bits(original: Run, rerun: Run, changed: list[str], differences: list[Difference]) -> str:
    text = f"The bits of {', '.join(changed[:5])} differ."
    if (step := first_divergence(original.report, rerun.report)) is not None:
        text += f" The weights first differ at logged step {step}."
    # An engine never changes bits, and under portable numerics a CPU should not.
    harmless = {"engine", *(("cpu", "instruction sets") if original.recipe.numerics == "portable" else ())}
    if causes := [d for d in differences if d.what not in harmless]:
        named = (
            d.what if len(d.original + d.rerun) > 60 else f"{d.what} ({d.original}, then {d.rerun})"
            for d in causes
        )
        return f"{text} The runs differ in: {'; '.join(named)}."
    return (
        f"{text} Nothing that should matter differs between the runs, so either the workload is not"
        " deterministic, or the original's outputs did not come from this recipe."
    )
