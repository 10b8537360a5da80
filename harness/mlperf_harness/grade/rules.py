"""The grading rules: pure functions from a run, and what the grader's registry expects, to findings."""

import math
from collections.abc import Iterator

from mlperf_harness.findings.model import Finding, Rule
from mlperf_harness.image.model import Image
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.registry.workloads import PUBLIC_SCENARIOS, PUBLIC_STATUSES
from mlperf_harness.report.model import Report
from mlperf_harness.result.run import Run
from mlperf_harness.score.model import Score

SIGNER = Rule("grade.signer", "The signer is known or, with a roster, is on it.")
ARTIFACTS = Rule("grade.artifacts", "The result has JSON, HTML and CSV reports, a recipe and logs.")
CONSISTENT = Rule("grade.consistent", "The report, the recipe and the files agree with one another.")
RECIPE = Rule("grade.recipe", "The recipe is the registry's, unmodified but for its seed.")
IMAGE = Rule("grade.image", "The image's packages are those of the registry's lock.")
DATA = Rule(
    "grade.data", "A public result used the real data, and any other is labelled as the registry says."
)
SCENARIO = Rule("grade.scenario", "The scenario is the registry's, and a public one for a public result.")
SCORE = Rule("grade.score", "Every claimed metric follows from the raw outputs.")
TARGET = Rule("grade.target", "The outputs meet the registry's target and checks, and claim no easier ones.")
LINEAGE = Rule("grade.lineage", "A checkpoint comes from an intact, passing run of its source workload.")
PUBLIC = Rule("grade.public", "Only a max result of a score- or performance-bearing workload is public.")
RECOMPUTE = Rule("grade.recompute", "The checkpoint really gives these raw outputs.")
COPY = Rule("grade.copy", "No two submissions are one run.")
RULES = (
    SIGNER,
    ARTIFACTS,
    CONSISTENT,
    RECIPE,
    IMAGE,
    DATA,
    SCENARIO,
    SCORE,
    TARGET,
    LINEAGE,
    PUBLIC,
    RECOMPUTE,
    COPY,
)

_SWEPT = {"parameters", "threads", "numerics", "device"}


def is_public(expected: Recipe) -> bool:
    return expected.profile == "max" and expected.public.status in PUBLIC_STATUSES


def artifacts(run: Run) -> Finding:
    needed = ["report.json", "report.html", "report.csv", "recipe/recipe.json"]
    needed += [f"recipe/locks/{platform}.json" for platform in run.recipe.locks]
    needed += [
        f"logs/{step.name}.{kind}" for step in run.recipe.steps for kind in ("stdout.log", "events.jsonl")
    ]
    if absent := [name for name in needed if name not in run.sealed.files]:
        return ARTIFACTS.fails(run.path, f"Required files are absent: {', '.join(absent)}.")
    return ARTIFACTS.passes(run.path, "All required files are there.")


def consistent(run: Run) -> Finding:
    if found := run.contradictions():
        return CONSISTENT.fails(run.path, f"It contradicts itself: {'; '.join(found[:5])}.")
    return CONSISTENT.passes(run.path, "The report, the recipe and the files agree.")


def recipe(run: Run, expected: Recipe) -> Finding:
    changed = expected.differs_from(run.recipe)
    if not changed:
        return RECIPE.passes(
            run.path, f"It is the registry's {expected.profile} recipe, at seed {expected.seed}."
        )
    message = f"It differs from the registry's {expected.profile} recipe in: {', '.join(changed)}."
    if expected.profile == "pro" and _SWEPT.issuperset(changed):
        return RECIPE.warns(run.path, f"{message} The pro profile allows that.", differs=list(changed))
    return RECIPE.fails(
        run.path, message, "Run the unmodified workload, with this registry.", differs=list(changed)
    )


def image(run: Run, package_layer: str | None) -> Finding:
    claimed = run.report.image
    if package_layer is None or claimed.layers[:1] != (package_layer,):
        return IMAGE.fails(
            run.path, f"Its package layer is not that of the registry's lock for {claimed.platform}."
        )
    if Image(claimed.platform, claimed.layers).digest != claimed.digest:
        return IMAGE.fails(run.path, "Its image digest is not that of its layers.")
    return IMAGE.passes(run.path, "Its package layer is the lock's.")


def data(run: Run, expected: Recipe) -> Finding:
    if [item.identity() for item in run.recipe.inputs] != [item.identity() for item in expected.inputs]:
        return DATA.fails(run.path, "It used other data than the registry pins.")
    if run.report.data_mode != expected.data_mode:
        return DATA.fails(
            run.path, f"It labels its data {run.report.data_mode}, but that data is {expected.data_mode}."
        )
    if is_public(expected) and expected.data_mode != "real":
        return DATA.fails(run.path, f"A public result needs real data, and this is {expected.data_mode}.")
    return DATA.passes(run.path, f"Its data is the registry's ({expected.data_mode}).")


def scenario(run: Run, expected: Recipe) -> Finding:
    if run.report.scenario != expected.scenario:
        return SCENARIO.fails(
            run.path, f"It claims {run.report.scenario}, and the registry says {expected.scenario}."
        )
    if is_public(expected) and expected.scenario not in PUBLIC_SCENARIOS:
        return SCENARIO.fails(run.path, f"{expected.scenario} is not one of: {', '.join(PUBLIC_SCENARIOS)}.")
    return SCENARIO.passes(run.path, f"The scenario is {expected.scenario}.")


def same_value(first: float | None, second: float | None) -> bool:
    """Equal but for the rounding in which two hosts' sums may differ."""
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=1e-12)


def claims(report: Report) -> Iterator[tuple[str, float | None]]:
    """Every place where a report states a metric's value."""
    yield from ((metric.name, metric.value) for metric in report.metrics)
    yield from report.performance.metrics.items()
    if report.quality.metric:
        yield report.quality.metric, report.quality.value


def score(run: Run, actual: Score) -> Finding:
    report, values = run.report, {metric.name: metric.value for metric in actual.metrics}
    wrong = {
        f"{name} is claimed as {value}, and the outputs give {values.get(name, 'no such metric')}"
        for name, value in claims(report)
        if name not in values or not same_value(value, values[name])
    }
    if report.quality.metric != actual.quality.metric:
        wrong.add(f"its headline metric is {report.quality.metric}, and should be {actual.quality.metric}")
    if not same_value(report.performance.seconds, sum(step.seconds for step in report.steps)):
        wrong.add("its total time is not the sum of its steps")
    if wrong:
        return SCORE.fails(run.path, f"{'; '.join(sorted(wrong))}.", value=actual.quality.value)
    stated = (
        " The workload states them itself." if any(metric.self_reported for metric in actual.metrics) else ""
    )
    return SCORE.passes(
        run.path, f"All {len(values)} metrics follow from the outputs.{stated}", value=actual.quality.value
    )


def target(run: Run, actual: Score) -> Finding:
    quality = actual.quality
    if actual.problems:
        return TARGET.fails(run.path, " ".join(actual.problems), value=quality.value, target=quality.target)
    if not run.report.passed:
        return TARGET.fails(run.path, f"The run itself says that it failed. {' '.join(run.report.problems)}")
    if quality.target is None:
        return TARGET.passes(run.path, "It has no quality target, and breaks none of its bounds.")
    declared = run.recipe.quality_target.value if run.recipe.quality_target else None
    sign = 1 if quality.better == "higher" else -1
    for claimed in (run.report.quality.target, *([] if declared is None else [declared])):
        if claimed is None or sign * claimed < sign * quality.target:
            return TARGET.fails(
                run.path, f"It claims the target {claimed}, and the registry's is {quality.target:g}."
            )
    message = f"{quality.metric} is {quality.value:.6g}, against a target of {quality.target:g}."
    return TARGET.passes(run.path, message, value=quality.value, target=quality.target)


def public(run: Run, expected: Recipe) -> Finding:
    status = expected.public.status
    if run.report.public.status in PUBLIC_STATUSES and status not in PUBLIC_STATUSES:
        return PUBLIC.fails(
            run.path, f"It claims to be {run.report.public.status}, and the registry says {status}."
        )
    if is_public(expected):
        return PUBLIC.passes(run.path, f"A max run of a {status} workload can be a public result.")
    reason = f"its profile is {expected.profile}, not max" if expected.profile != "max" else f"it is {status}"
    return PUBLIC.warns(run.path, f"Not a public result: {reason}.")


def recomputed(run: Run, submitted: Score, again: Score, changed: list[str], exact: bool) -> Finding:
    """`changed` are the deterministic outputs that the evaluation step now wrote differently."""
    wrong = [
        f"{ours.name} is {ours.value} from the checkpoint, and {theirs.value} from the submitted outputs"
        for ours, theirs in zip(again.metrics, submitted.metrics, strict=True)
        if ours.kind == "quality"
        and not same_value(ours.value, theirs.value)
        and (
            exact
            or ours.value is None
            or theirs.value is None
            or abs(ours.value - theirs.value) > ours.tolerance
        )
    ]
    if exact and changed:
        wrong.append(f"the checkpoint does not give the submitted {', '.join(changed)}")
    if wrong or again.problems:
        return RECOMPUTE.fails(
            run.path, f"{'; '.join([*wrong, *again.problems]).rstrip('.')}.", value=again.quality.value
        )
    how = "the same metrics within their tolerances" if changed else "the same outputs"
    return RECOMPUTE.passes(
        run.path, f"Evaluating the checkpoint again gives {how}.", value=again.quality.value
    )
