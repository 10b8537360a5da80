"""Describe two runs side by side. `trust.verdicts` decides the verdict, and this adds what differed."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mlperf_harness.formats.events import Weights
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.reproduction import Comparison, Difference, Side, Speed
from mlperf_harness.formats.scores import Score
from mlperf_harness.results.contents.compare import read_outputs
from mlperf_harness.results.derived import unlike_its_copy
from mlperf_harness.results.run import Run
from mlperf_harness.trust import verdicts
from mlperf_harness.trust.caveats import caveats
from mlperf_harness.trust.pairs import RunPair, other_changes
from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.repeats import explanation
from mlperf_harness.trust.signatures import TrustedSigners
from mlperf_harness.trust.stored_models import stored_models
from mlperf_harness.trust.timings import with_metric_slowdowns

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


def first_divergence(pair: RunPair) -> tuple[int | None, str]:
    """The first step that both logged with other weights, and its instance. Each instance counts its own steps."""
    for name, events in pair.original.events.items():
        ours, theirs = _weights(events), _weights(pair.rerun.events.get(name, ()))
        for step, digest in ours.items():
            if theirs.get(step, digest) != digest:
                return step, name if pair.original.recipe.stages else ""
    return None, ""


def _weights(events: Iterable[object]) -> dict[int, str]:
    """The first digest that was logged at each step."""
    found: dict[int, str] = {}
    for event in events:
        if isinstance(event, Weights):
            found.setdefault(event.step, event.digest)
    return found


def _hardware(report: Report) -> set[str]:
    """The machine classes of its hosts. The class that the report states for them all is only a summary."""
    return {" ".join(host.machine_class.split()) for host in report.machine.hosts}


def speed(original: Report, rerun: Report, differences: list[Difference]) -> Speed:
    changed = [difference.what for difference in differences if difference.what in _CHANGES_THE_WORK]
    if original.image.emulated or rerun.image.emulated:
        obstacle = "a run was emulated"
    elif _hardware(original) != _hardware(rerun):
        obstacle = (
            f"the machine classes differ ({original.machine.machine_class}; {rerun.machine.machine_class})"
        )
    elif changed:
        obstacle = f"the runs differ in {', '.join(changed)}"
    else:
        obstacle = "" if original.steps else "the original states no times"
    before, after = (sum(step.seconds for step in report.steps) for report in (original, rerun))
    claimed = {metric.name: metric.value for metric in original.metrics}
    measured = [metric for metric in rerun.metrics if metric.kind == "performance"]
    found = Speed(
        original_seconds=before,
        rerun_seconds=after,
        slowdown=None if obstacle else after / before,
        remark=f"Not judged: {obstacle}." if obstacle else "One run each, in one machine class.",
        metrics={metric.name: (claimed.get(metric.name), metric.value) for metric in measured},
        better={metric.name: metric.better for metric in measured},
    )
    return with_metric_slowdowns(found)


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


def pair_of(original: Run, rerun: Run, match: RegistryMatch, rescored: Score | None = None) -> RunPair:
    """Two runs as the rules take them, with what reading their differing outputs finds."""
    pair = RunPair(original.inspected, rerun.inspected, match, rescored)
    readings = read_outputs(original, rerun, pair.deterministic)
    return replace(pair, readings=readings, unlike_its_copy=unlike_its_copy(original))


def compare(
    original: Run, rerun: Run, match: RegistryMatch, trust: TrustedSigners, rescored: Score | None = None
) -> Comparison:
    """Compare a run with its rerun, and give the verdict. `rescored` is what the original's own outputs earn."""
    pair = pair_of(original, rerun, match, rescored)
    verdict, rule, reason = verdicts.decide(pair)
    if rule is verdicts.PAIR:
        return not_comparable(original, trust, reason).replace(rule=rule.id)
    differences, identical = list(setup_differences(original, rerun)), verdict == "identical"
    first_step, instance = first_divergence(pair)
    reason = f"{reason} {explanation(pair, differences, first_step, instance)}".strip()
    return Comparison(
        workload=original.recipe.workload,
        profile=original.recipe.profile,
        verdict=verdict,
        rule=rule.id,
        reason=reason,
        original=side(original, trust),
        rerun=side(rerun, trust),
        differences=() if identical else tuple(differences),
        despite=tuple(differences) if identical else (),
        first_diverging_step=None if identical else first_step,
        outputs=pair.outputs,
        other_outputs_differing=len(other_changes(pair)),
        stored_models=tuple(stored_models(original.recipe)),
        metrics=pair.metrics,
        speed=speed(original.report, rerun.report, differences),
        notes=tuple(caveats(pair)),
        unmet=tuple(verdicts.failed_runs(pair)),
    )
