"""The grading rules: pure functions from a run, and what the grader's registry expects, to findings."""

import csv
import hashlib
import io
import math
from collections.abc import Iterator

from mlperf_harness.formats.datasets import Dossier
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.image import ExistingImage, Image
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import NOTICE, Baseline, Report
from mlperf_harness.formats.scores import Score
from mlperf_harness.formats.workloads import PUBLIC_SCENARIOS, PUBLIC_STATUSES
from mlperf_harness.host.files import read_text
from mlperf_harness.results.pages.run import run_page
from mlperf_harness.results.pages.tables import report_csv
from mlperf_harness.results.pages.wording import headline, reading
from mlperf_harness.results.run import Run

GRADABLE = Rule("grade.gradable", "The submission holds a run, which could be read and scored.")
SIGNER = Rule("grade.signer", "The signer is known or, with a roster, is on it.")
ARTIFACTS = Rule("grade.artifacts", "The result has JSON, HTML and CSV reports, a recipe and logs.")
CONSISTENT = Rule("grade.consistent", "The report, the recipe and the files agree with one another.")
PAGES = Rule("grade.pages", "report.csv and report.html show what report.json says.")
RECIPE = Rule("grade.recipe", "The recipe is the registry's, unmodified but for its seed.")
IMAGE = Rule("grade.image", "The image's packages are those of the registry's lock.")
DATA = Rule(
    "grade.data", "A public result used the real data, and any other is labelled as the registry says."
)
SCENARIO = Rule("grade.scenario", "The scenario is the registry's, and a public one for a public result.")
SCORE = Rule("grade.score", "Every claimed metric follows from the raw outputs.")
TARGET = Rule("grade.target", "The outputs meet the registry's target and checks, and claim no easier ones.")
TERMS = Rule("grade.terms", "The run states the registry's metrics, limits, licences and baseline.")
LINEAGE = Rule("grade.lineage", "A checkpoint comes from an intact, passing run of its source workload.")
PUBLIC = Rule("grade.public", "Only a max result of a score- or performance-bearing workload is public.")
RECOMPUTE = Rule("grade.recompute", "The checkpoint really gives these raw outputs.")
COPY = Rule("grade.copy", "No two submissions are one run.")
ROSTER = Rule("grade.roster", "Everyone on the roster handed something in.")

_SWEPT = {"parameters", "memory limit", "threads", "numerics", "device"}


def is_public(expected: Recipe) -> bool:
    return expected.profile == "max" and expected.public.status in PUBLIC_STATUSES


def needs_approval(dossier: Dossier) -> bool:
    """Whether the release table keeps this data out of public results."""
    unsettled = dossier.public_release_status in ("restricted-needs-approval", "needs-release-decision")
    return unsettled and not dossier.approvals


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


def pages(run: Run) -> Finding:
    """Another version may draw a page differently, so only a score that disagrees can fail."""
    table = read_text(run.folder / "report.csv")
    if _scores(table) != _scores(report_csv(run.report)):
        return PAGES.fails(run.path, "report.csv states other scores than report.json.")
    if hashlib.sha256(run_page(run.report).encode()).hexdigest() != run.sealed.files["report.html"]:
        shown = headline(run.report)
        if shown and reading(shown, run.report) not in read_text(run.folder / "report.html"):
            return PAGES.fails(run.path, f"report.html does not show the {shown.name} of report.json.")
        return PAGES.warns(
            run.path,
            "report.html is not the page that this version draws from report.json.",
            "Do not rely on it. `mlperf report --open` draws it afresh.",
        )
    return PAGES.passes(run.path, "The table and the page are those of report.json.")


def _scores(table: str) -> list[list[str]] | None:
    try:
        rows = csv.reader(io.StringIO(table, newline=""))
        return sorted(
            row
            for row in rows
            if row[3:4] == ["performance"] or row[5:6] in (["value"], ["target"], ["passed"])
        )
    except csv.Error:
        return None


def recipe(run: Run, expected: Recipe) -> Finding:
    changed = expected.differs_from(run.recipe)
    # A dataset that was sized to outgrow the memory limit would fit in a larger one.
    if (
        expected.limits.disk
        and max(run.recipe.limits.memory, run.report.limits.memory) > expected.limits.memory
    ):
        changed.append("memory limit")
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


def image(run: Run, expected: Recipe, package_layer: str | None) -> Finding:
    claimed = run.report.image
    if expected.image:
        if claimed.digest != ExistingImage(claimed.platform, expected.image).digest:
            return IMAGE.fails(run.path, "Its image is not the one that the registry pins.")
        return IMAGE.passes(run.path, "Its image is the one that the registry pins.")
    if package_layer is None or claimed.layers[:1] != (package_layer,):
        return IMAGE.fails(
            run.path, f"Its package layer is not that of the registry's lock for {claimed.platform}."
        )
    if Image(claimed.platform, claimed.layers).digest != claimed.digest:
        return IMAGE.fails(run.path, "Its image digest is not that of its layers.")
    return IMAGE.passes(run.path, "Its package layer is the lock's.")


def other_data(run: Run, expected: Recipe) -> bool:
    return [item.identity() for item in run.recipe.inputs] != [item.identity() for item in expected.inputs]


def data(run: Run, expected: Recipe) -> Finding:
    if other_data(run, expected):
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
    if eased := sorted(set(_eased_bounds(run, actual))):
        return TARGET.fails(run.path, f"It claims easier bounds than the registry's for: {', '.join(eased)}.")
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


def _eased_bounds(run: Run, actual: Score) -> Iterator[str]:
    bounds = {metric.name: metric for metric in actual.metrics}
    for name, claimed in (*run.recipe.metrics.items(), *((m.name, m) for m in run.report.metrics)):
        if wanted := bounds.get(name):
            for sign, ours, theirs in (
                (1, wanted.at_least, claimed.at_least),
                (-1, wanted.at_most, claimed.at_most),
            ):
                if ours is not None and (theirs is None or sign * theirs < sign * ours):
                    yield name


def terms(run: Run, expected: Recipe, baseline: Baseline | None) -> Finding:
    """None of these enters the grade, and an honest run from an older registry may differ in them."""
    report = run.report
    licence = {"attribution", "license", "license_text", "license_status", "public_release_status"}
    lineage = report.checkpoint_provenance
    stated_baseline = lineage.verified_baseline if lineage else report.verified_baseline
    same = {
        "metrics and tolerances": run.recipe.metrics == expected.metrics,
        "deterministic outputs": run.recipe.deterministic == expected.deterministic,
        "limits": run.recipe.limits == report.limits == expected.limits,
        "licences": [data.model_dump(include=licence) for data in report.datasets]
        == [item.dossier.model_dump(include=licence) for item in expected.inputs],
        "verified baseline": stated_baseline in (None, baseline),
        "notice": report.notice == NOTICE,
    }
    if differing := [name for name, holds in same.items() if not holds]:
        message = f"It was graded by the registry's terms, and states other {', '.join(differing)}."
        return TERMS.warns(run.path, message, differs=list(differing))
    return TERMS.passes(run.path, "It states the registry's terms.")


def public(run: Run, expected: Recipe) -> Finding:
    """It passes only for a public result."""
    status, claimed = expected.public.status, run.report.public.status
    if claimed in PUBLIC_STATUSES and status not in (claimed, "score-bearing"):
        return PUBLIC.fails(run.path, f"It claims to be {claimed}, and the registry says {status}.")
    if expected.profile != "max":
        reason = f"its profile is {expected.profile}, not max"
    elif status not in PUBLIC_STATUSES:
        reason = f"it is {status}"
    elif unsettled := [item.id for item in expected.inputs if needs_approval(item.dossier)]:
        reason = f"no approval is recorded for {', '.join(unsettled)}"
    elif run.report.image.emulated:
        reason = "it ran under emulation"
    else:
        return PUBLIC.passes(run.path, f"A max run of a {status} workload can be a public result.")
    return PUBLIC.warns(run.path, f"Not a public result: {reason}.")


def recomputed(run: Run, submitted: Score, again: Score, changed: list[str], exact: bool) -> Finding:
    """`changed` are the scored or deterministic outputs that the evaluation step now wrote differently."""
    stated = {metric.name: metric for metric in submitted.metrics}
    wrong = [
        f"{ours.name} is {ours.value} from the checkpoint, and {theirs.value} from the submitted outputs"
        for ours, theirs in ((metric, stated[metric.name]) for metric in again.metrics)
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
    if changed:  # a submitter can ask for this, by claiming another platform
        return RECOMPUTE.warns(
            run.path,
            f"The checkpoint gives another {', '.join(changed)}, as this platform and numerics allow."
            " The metrics agree only within their tolerances.",
            value=again.quality.value,
        )
    return RECOMPUTE.passes(
        run.path, "Evaluating the checkpoint again gives the same outputs.", value=again.quality.value
    )


def overruled(run: Run, again: Score, evaluated: Score) -> Finding | None:
    """`evaluated` is from the evaluation steps alone. The last match in a log wins, and may be the submitter's."""
    for used, own in zip(again.metrics, evaluated.metrics, strict=True):
        if own.kind == "quality" and own.value is not None and not same_value(own.value, used.value):
            return RECOMPUTE.warns(
                run.path,
                f"{own.name} is {own.value} from the checkpoint, and {used.value} with the submitted logs of"
                " the steps that were not run again.",
                "Use `mlperf reproduce`.",
                value=again.quality.value,
            )
    return None
