"""What differs between two runs: in their setup, their weights and their speed."""

import json
from collections.abc import Iterator

from mlperf_harness.report.model import Report
from mlperf_harness.reproduce.model import Difference, Speed
from mlperf_harness.result.run import Run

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
    for what in theirs:
        first, second = theirs[what], ours[what]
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
