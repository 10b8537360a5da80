"""The rules of `grade`: from a run, and the recipe that the grader's registry expects, to findings."""

from collections.abc import Iterator, Mapping, Sequence

from mlperf_harness.formats.datasets import Dossier
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.image import ExistingImage, Image
from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import NOTICE, Baseline, ImageRecord, Report
from mlperf_harness.formats.scores import Measurement, Score
from mlperf_harness.formats.workloads import PUBLIC_SCENARIOS, PUBLIC_STATUSES, SharedCheckpoint
from mlperf_harness.trust.agreement import same_value, why_bits_may_differ, within
from mlperf_harness.trust.names import files_named, scored_files
from mlperf_harness.trust.outputs import Readings, compared
from mlperf_harness.trust.registered import same_definition
from mlperf_harness.trust.runs import InspectedRun, SignedRun, claims, contradictions, false_page, matching
from mlperf_harness.trust.stages import stage_recipe
from mlperf_harness.trust.timings import adds_up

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
PLAUSIBLE = Rule("grade.plausible", "A score far above the reference runs is one that a rerun confirms.")
TERMS = Rule("grade.terms", "The run states the registry's metrics, limits, licences and baseline.")
LINEAGE = Rule("grade.lineage", "A checkpoint comes from an intact, passing run of its source workload.")
PUBLIC = Rule("grade.public", "Only a max result of a score- or performance-bearing workload is public.")
RECOMPUTE = Rule("grade.recompute", "The checkpoint really gives these raw outputs.")
COPY = Rule("grade.copy", "No two submissions are one run.")
SWEEP = Rule("grade.sweep", "Whoever hands in a sweep hands in all the runs that it planned.")
ROSTER = Rule("grade.roster", "Everyone on the roster handed something in.")

_SWEPT = {"parameters", "memory limit", "threads", "numerics", "device"}


def is_public(expected: Recipe) -> bool:
    return expected.profile == "max" and expected.public.status in PUBLIC_STATUSES


def needs_approval(dossier: Dossier) -> bool:
    """Whether the release table keeps this data out of public results."""
    unsettled = dossier.public_release_status in ("restricted-needs-approval", "needs-release-decision")
    return unsettled and not dossier.approvals


def artifacts(run: SignedRun) -> Finding:
    needed = ["report.json", "report.html", "report.csv", "recipe/recipe.json"]
    needed += [f"recipe/locks/{platform}.json" for platform in run.recipe.locks]
    needed += [
        f"logs/{step}.{kind}" for step in run.recipe.step_names() for kind in ("stdout.log", "events.jsonl")
    ]
    if absent := [name for name in needed if name not in run.files]:
        return ARTIFACTS.fails(run.path, f"Required files are absent: {', '.join(absent)}.")
    return ARTIFACTS.passes(run.path, "All required files are there.")


def withheld(run: SignedRun, expected: Recipe) -> Iterator[Finding]:
    if absent := sorted(scored_files(expected.metrics.values(), run.withheld)):
        message = f"Its package has only the digests of {', '.join(absent)}, so there is nothing to score."
        yield ARTIFACTS.fails(run.path, message, "Ask for a package that carries them.")


def consistent(run: SignedRun) -> Finding:
    if found := list(contradictions(run)):
        return CONSISTENT.fails(run.path, f"It contradicts itself: {'; '.join(found[:5])}.")
    return CONSISTENT.passes(run.path, "The report, the recipe and the files agree.")


def pages(run: InspectedRun) -> Finding:
    if fault := false_page(run):
        return PAGES.fails(run.path, f"{fault}.")
    if not run.pages.same_page:
        message = "report.html is not the page that this version draws from report.json."
        return PAGES.warns(run.path, message, "Do not rely on it. `mlperf report --open` draws it afresh.")
    return PAGES.passes(run.path, "The table and the page are those of report.json.")


def recipe(run: SignedRun, expected: Recipe) -> Finding:
    changed = expected.differs_from(run.recipe)
    # A dataset that was sized to outgrow the memory limit would fit in a larger one.
    stated, most = (run.recipe.limits.memory, run.report.limits.memory), expected.limits.memory
    if expected.limits.disk and most and any(memory is None or memory > most for memory in stated):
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


def image(run: SignedRun, expected: Recipe, package_layers: Mapping[str, str | None]) -> Finding:
    """Hold the image of each stage to its own environment. `package_layers` are by the digests of their locks."""
    staged = [(step.name.partition("/")[0], step.stage.image) for step in run.report.steps if step.stage]
    recipes = {name: stage_recipe(expected, name) for name in expected.stages}
    used = [(f"The image of {name}", recipes.get(name, expected), claimed) for name, claimed in staged]
    for which, recipe, claimed in used or [("Its image", expected, run.report.image)]:
        if fault := _image_fault(claimed, recipe, package_layers):
            return IMAGE.fails(run.path, f"{which} {fault}.")
    if expected.image:
        return IMAGE.passes(run.path, "Its image is the one that the registry pins.")
    return IMAGE.passes(run.path, "Its package layer is the lock's.")


def _image_fault(
    claimed: ImageRecord, expected: Recipe, package_layers: Mapping[str, str | None]
) -> str | None:
    if expected.image:
        is_pinned = claimed.digest == ExistingImage(claimed.platform, expected.image).digest
        return None if is_pinned else "is not the one that the registry pins"
    if claimed.layers[:1] != (package_layers.get(expected.locks.get(claimed.platform, "")),):
        return f"does not have the package layer of the registry's lock for {claimed.platform}"
    if Image(claimed.platform, claimed.layers, expected.layer_format).digest != claimed.digest:
        return "has another digest than that of its layers"
    return None


def other_data(run: SignedRun, expected: Recipe) -> bool:
    return [item.identity() for item in run.recipe.inputs] != [item.identity() for item in expected.inputs]


def data(run: SignedRun, expected: Recipe) -> Finding:
    if other_data(run, expected):
        return DATA.fails(run.path, "It used other data than the registry pins.")
    if run.report.data_mode != expected.data_mode:
        return DATA.fails(
            run.path, f"It labels its data {run.report.data_mode}, but that data is {expected.data_mode}."
        )
    if is_public(expected) and expected.data_mode != "real":
        return DATA.fails(run.path, f"A public result needs real data, and this is {expected.data_mode}.")
    return DATA.passes(run.path, f"Its data is the registry's ({expected.data_mode}).")


def scenario(run: SignedRun, expected: Recipe) -> Finding:
    if run.report.scenario != expected.scenario:
        return SCENARIO.fails(
            run.path, f"It claims {run.report.scenario}, and the registry says {expected.scenario}."
        )
    if is_public(expected) and expected.scenario not in PUBLIC_SCENARIOS:
        return SCENARIO.fails(run.path, f"{expected.scenario} is not one of: {', '.join(PUBLIC_SCENARIOS)}.")
    return SCENARIO.passes(run.path, f"The scenario is {expected.scenario}.")


def score(run: SignedRun, expected: Recipe, actual: Score) -> Finding:
    report, values = run.report, {metric.name: metric.value for metric in actual.metrics}
    wrong = {
        _misfit(run.recipe, expected, name, value, values.get(name))
        for name, value in claims(report)
        if name not in values or not same_value(value, values[name])
    }
    if report.quality.metric != actual.quality.metric:
        wrong.add(f"its headline metric is {report.quality.metric}, and should be {actual.quality.metric}")
    if not adds_up(report):
        wrong.add("its total time is not the sum of its steps")
    hidden = {m.name for m in actual.metrics if m.self_reported} - {
        m.name for m in report.metrics if m.self_reported
    }
    wrong |= {f"it does not mark {name} as self-reported" for name in hidden}
    if wrong:
        return SCORE.fails(run.path, f"{'; '.join(sorted(wrong))}.", value=actual.quality.value)
    stated = (
        " The workload states them itself." if any(metric.self_reported for metric in actual.metrics) else ""
    )
    return SCORE.passes(
        run.path, f"All {len(values)} metrics follow from the outputs.{stated}", value=actual.quality.value
    )


def _misfit(recipe: Recipe, expected: Recipe, name: str, claimed: float | None, earned: float | None) -> str:
    """A claim that was measured another way, as by an earlier registry, is not thereby a false one."""
    own, registered = recipe.metrics.get(name), expected.metrics.get(name)
    if registered is None:
        return f"{name} is claimed as {claimed}, and the registry has no such metric"
    if own and not same_definition(own, registered):
        return f"{name} is {claimed} as the run defines it, and {earned} as the registry does"
    return f"{name} is claimed as {claimed}, and the outputs give {earned}"


def target(run: SignedRun, actual: Score) -> Finding:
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


def _eased_bounds(run: SignedRun, actual: Score) -> Iterator[str]:
    bounds = {metric.name: metric for metric in actual.metrics}
    for name, claimed in (*run.recipe.metrics.items(), *((m.name, m) for m in run.report.metrics)):
        if wanted := bounds.get(name):
            for sign, ours, theirs in (
                (1, wanted.at_least, claimed.at_least),
                (-1, wanted.at_most, claimed.at_most),
            ):
                if ours is not None and (theirs is None or sign * theirs < sign * ours):
                    yield name


def terms(run: SignedRun, expected: Recipe, baseline: Baseline | None) -> Finding:
    """Warn if a run states other metrics, limits, licences or the like than the registry does.

    None of these enters the grade, and an honest run from an older registry may differ in them.
    """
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
        message = f"This run and the registry differ in: {', '.join(differing)}. The registry's were used."
        return TERMS.warns(run.path, message, differs=list(differing))
    return TERMS.passes(run.path, "It states the registry's terms.")


def public(run: SignedRun, expected: Recipe) -> Finding:
    """Say whether a run can be a public result.

    It fails if the run claims a higher status than the registry gives it, and warns if it is simply not public.
    """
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


def beats_reference(
    expected: Recipe, actual: Score, baseline: Baseline | None, checkpoints: Sequence[Measurement] = ()
) -> str:
    """Says so if a score, or a checkpoint's, is better than every reference run by more than the tolerance.

    The fixed recipe hardly ever gives such a score, and weights that were trained on the test labels do.
    """
    if baseline is None:
        return ""
    metric = expected.metrics[baseline.metric]
    values = {baseline.metric: actual.quality.value}
    values |= {f"{baseline.metric} from {early.name}": early.value for early in checkpoints}
    for label, value in values.items():
        if _beats(value, metric, baseline):
            return f"{label} is {value:.6g}, and the best reference run gave {_best(metric, baseline.values):.6g}."
    return ""


def _best(metric: Metric | Measurement, values: Sequence[float]) -> float:
    return max(values) if metric.better == "higher" else min(values)


def _beats(value: float | None, metric: Metric | Measurement, baseline: Baseline | None) -> bool:
    if value is None or baseline is None:
        return False
    record = _best(metric, baseline.values)
    return not within(_best(metric, (value, record)), record, metric.tolerance)


def unreferenced(expected: Recipe, baseline: Baseline | None) -> str:
    """Says so if a run is at `min`, of a workload that is known to repeat. A rerun is then the only close check."""
    if baseline and baseline.profile != expected.profile == "min":
        return "The reference runs are not of min, and show little about its score."
    return ""


def without_baseline(run: SignedRun, expected: Recipe, baseline: Baseline | None) -> Iterator[Finding]:
    target = expected.quality_target
    if baseline is None and target and target.target_basis == "reference_runs":
        message = (
            "Its score was not held to the reference runs, since the registry's evidence is absent or stale."
        )
        yield PLAUSIBLE.warns(run.path, message, "Run `mlperf reference --stale`.")


def confirmed(run: SignedRun, surprise: str, actual: Score, rerun: Report | None) -> Finding:
    """Check a surprisingly good score against a rerun.

    `surprise` comes from `beats_reference` or `unreferenced`. `rerun` is the grader's own run at this seed.
    """
    if rerun is None:
        remedy = "Grade it with --recompute, which then runs the whole recipe."
        return PLAUSIBLE.unchecked(run.path, f"{surprise} Only a rerun can confirm that.", remedy)
    exact = not any(why_bits_may_differ(run.report, rerun))
    tolerances = {metric.name: 0 if exact else metric.tolerance for metric in actual.metrics}
    if within(actual.quality.value, rerun.quality.value, tolerances[str(actual.quality.metric)]):
        return PLAUSIBLE.passes(run.path, f"{surprise} A rerun confirms it.", value=rerun.quality.value)
    message = f"{surprise} A rerun of the recipe at seed {rerun.seed} gives {rerun.quality.value}."
    return PLAUSIBLE.fails(run.path, message, value=rerun.quality.value)


def unconfirmed_checkpoint(
    run: SignedRun,
    submitted: Sequence[Measurement],
    baseline: Baseline | None,
    rerun: Report,
    again: Sequence[Measurement],
) -> Finding | None:
    """Check a run's checkpoints against those of a rerun.

    Scores swing in the middle of a training. Unless equal bits are promised, only a surprising one is checked.
    """
    exact = not any(why_bits_may_differ(run.report, rerun))
    checked = [early for early in submitted if exact or _beats(early.value, early, baseline)]
    return other_checkpoints(PLAUSIBLE, run, checked, again, exact)


def other_checkpoints(
    rule: Rule, run: SignedRun, submitted: Sequence[Measurement], again: Sequence[Measurement], exact: bool
) -> Finding | None:
    """Fail a run if one of these checkpoints gets another score from the grader's own predictions.

    Forged predictions of an early checkpoint would shorten the time to the target, and change no final score.
    """
    ours = {checkpoint.name: checkpoint.value for checkpoint in again}
    for theirs in submitted:
        if not within(theirs.value, value := ours.get(theirs.name), 0 if exact else theirs.tolerance):
            found = "no such predictions" if value is None else f"a score of {value:.6g}"
            return rule.fails(
                run.path, f"{theirs.name} scores {theirs.value:.6g}, and the grader gets {found}."
            )
    return None


def lineage_problem(run: SignedRun, source: SignedRun | None, wanted: SharedCheckpoint, profile: str) -> str:
    """Why a run's checkpoint is not the one that the registry asks for.

    Empty if it is. `source` is the run that the recipe names, and should be a run of the `wanted` workload at
    `profile`.
    """
    checkpoint, shown = run.recipe.checkpoint, run.report.checkpoint_provenance
    if source is None or checkpoint is None or set(checkpoint.files) != set(wanted.files):
        return f"It does not record the checkpoint files of {wanted.workload}."
    if (source.recipe.workload, source.recipe.profile) != (wanted.workload, profile):
        return f"Its checkpoint is not from {wanted.workload} at {profile}."
    stated = shown and (shown.source_statement_digest, shown.source_quality_value, shown.files)
    if stated != (checkpoint.statement, source.report.quality.value, checkpoint.files):
        return "Its report's checkpoint_provenance is not that of its source run."
    return ""


def recomputed(
    run: SignedRun,
    expected: Recipe,
    submitted: Score,
    again: Score,
    written: Mapping[str, str],
    exact: bool,
    readings: Readings | None = None,
) -> Finding:
    """Compare a submission with what its evaluation steps gave when the grader ran them again.

    `written` are the digests of what they wrote this time, and `again` is their score. Where equal bits are
    promised, the result must be `exact`, which leaves no room to forge a few predictions.
    """
    scored = [metric.file for metric in expected.metrics.values() if metric.file and metric.kind == "quality"]
    watched = matching(written, [*expected.deterministic, *([] if exact else scored)])
    changed = [o.name for o in compared(watched, run.outputs, readings or {}) if o.original and not o.equal]
    stated = {metric.name: metric.value for metric in submitted.metrics}
    wrong = [
        f"{ours.name} is {ours.value} from the checkpoint, and {stated[ours.name]} from the submitted outputs"
        for ours in again.metrics
        if not within(ours.value, stated[ours.name], 0 if exact else ours.tolerance)
    ]
    if exact and changed:
        wrong.append(f"the checkpoint does not give the submitted {', '.join(changed)}")
    if wrong or again.problems:
        message = "; ".join([*wrong, *again.problems]).rstrip(".")
        return RECOMPUTE.fails(run.path, f"{message}.", value=again.quality.value)
    if changed:  # a submitter can ask for this, by claiming another platform
        message = (
            f"The checkpoint gives another {', '.join(changed)}, as this platform and numerics allow."
            " The metrics agree only within their tolerances."
        )
        return RECOMPUTE.warns(run.path, message, value=again.quality.value)
    name = submitted.quality.metric
    sources = {expected.metrics[name].file, expected.metrics[name].against} - {None} if name else set()
    if sources and not any(files_named(source, written) for source in sources):
        message = f"No evaluation step writes what {name} is read from, so it was not computed again."
        return RECOMPUTE.warns(run.path, message, "Use `mlperf reproduce`.")
    message = "Evaluating the checkpoint again gives the same outputs."
    return RECOMPUTE.passes(run.path, message, value=again.quality.value)


def overruled(run: SignedRun, again: Score, evaluated: Score) -> Finding | None:
    """Warn if a submitted log overrides a metric that the grader has just recomputed.

    That can happen because the last match in the logs wins. `evaluated` is the score from the evaluation steps
    alone.
    """
    for used, own in zip(again.metrics, evaluated.metrics, strict=True):
        if own.value is not None and not same_value(own.value, used.value):
            return RECOMPUTE.warns(
                run.path,
                f"{own.name} is {own.value} from the checkpoint, and {used.value} with the submitted logs of"
                " the steps that were not run again.",
                "Use `mlperf reproduce`.",
                value=again.quality.value,
            )
    return None
