"""Apply the rules to one run. Only the grader's own registry supplies code, labels and targets."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from mlperf_harness.containers.engine import Engine
from mlperf_harness.execution import grading_rules as rules
from mlperf_harness.execution.build import build_plan
from mlperf_harness.execution.execute import RunSettings, execute
from mlperf_harness.execution.prepare import prepared, run_prepare
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError, MachineError
from mlperf_harness.formats.findings import Check, Finding
from mlperf_harness.formats.recipe import Input, Platform, Recipe
from mlperf_harness.formats.report import Baseline
from mlperf_harness.formats.scores import Score
from mlperf_harness.host.fetch import Origins, fetch_input
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.hashing import copy_file, sha256_file
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.evidence import verified_baseline
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import plan_workload, source_profile
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run, matching, raw_outputs
from mlperf_harness.results.scoring.judge import judge
from mlperf_harness.results.scoring.raw import RawOutputs

PROVES = (
    "This checks that the raw outputs earn the score, and not that the recipe produced them:"
    " `mlperf reproduce` does that. Timings are the submitter's word."
)


@dataclass(frozen=True)
class RunGrade:
    findings: tuple[Finding, ...]
    score: Score | None = None
    """As the grader computed it."""
    public: bool = False

    def check(self) -> Check:
        return Check(title="Grade", findings=self.findings, notes=(PROVES,))


@dataclass
class Grader:
    registry: Registry
    setting: RunSettings
    engine: Callable[[], Engine]
    """Called only to prepare labels that are not cached, and to recompute."""
    recompute: bool = False
    _plans: dict[tuple[str, str, str], Plan] = field(default_factory=dict)
    _labels: dict[tuple[str, str], dict[str, Path] | MachineError] = field(default_factory=dict)
    _layers: dict[str, str | None] = field(default_factory=dict)
    _baselines: dict[str, Baseline | None] = field(default_factory=dict)

    def grade(self, run: Run, labels: Mapping[str, Path] | None = None) -> RunGrade:
        """`labels` are for a run that this very command prepared and made."""
        findings: list[Finding] = []
        try:
            findings += [rules.artifacts(run), rules.consistent(run)]
            if findings[0].blocking:
                return RunGrade(tuple(findings))
            findings.append(rules.pages(run))
        except (InputError, CheckError) as error:
            return RunGrade((rules.ARTIFACTS.fails(run.path, _without_folder(run, error), error.remedy),))
        try:
            plan = self._expected(run)
        except (InputError, CheckError) as error:
            remedy = f"{error.remedy} Name the registry that it belongs to with --registry.".strip()
            return RunGrade((*findings, rules.RECIPE.unchecked(run.path, error.message, remedy)))
        expected = plan.recipe
        findings += [rules.recipe(run, expected), rules.data(run, expected), rules.scenario(run, expected)]
        findings.append(rules.image(run, expected, self._package_layer(plan, run.report.image.platform)))
        if rules.other_data(run, expected):  # the registry's labels would be fetched for nothing
            return RunGrade(tuple(findings))
        labels = self.held_out_labels(plan) if labels is None else labels
        try:
            score = judge(expected.metrics, expected.quality_target, run.raw(labels))
        except InputError as error:
            return RunGrade((*findings, rules.SCORE.fails(run.path, _without_folder(run, error))))
        absent = [
            f"{name} is absent." for name in expected.deterministic if not matching(run.outputs, [name])
        ]
        score = score.replace(problems=(*score.problems, *absent))
        public = rules.public(run, expected)
        findings += [
            rules.score(run, score),
            rules.target(run, score),
            rules.terms(run, expected, self._baseline(expected)),
            *self._lineage(run),
            public,
        ]
        if self.recompute and not any(finding.blocking for finding in findings):
            findings.append(self._recompute(run, plan, labels, score))
        passed = not any(finding.blocking for finding in findings)
        return RunGrade(tuple(findings), score, passed and public.status == "pass")

    def _expected(self, run: Run) -> Plan:
        claimed = run.recipe
        device = claimed.device if claimed.profile == "pro" else "cpu"
        if (key := (claimed.workload, claimed.profile, device)) not in self._plans:
            self._plans[key] = plan_workload(self.registry, claimed.workload, claimed.profile, device)
        takes_weights = self.registry.workload(claimed.workload).shared_checkpoint
        plan = self._plans[key].changed(
            seed=claimed.seed, checkpoint=claimed.checkpoint if takes_weights else None
        )
        return replace(plan, recipe=plan.recipe.as_version(claimed.version))

    def _package_layer(self, plan: Plan, platform: Platform) -> str | None:
        if (digest := plan.recipe.locks.get(platform)) is None:
            return None
        if digest not in self._layers:
            lock = plan.lock(platform)
            self._layers[digest] = lock.layer if lock else None
        return self._layers[digest]

    def _baseline(self, expected: Recipe) -> Baseline | None:
        """The one that a report shows: its checkpoint's source's, or else its own."""
        source = self.registry.workload(expected.workload).shared_checkpoint
        if (name := source.workload if source else expected.workload) not in self._baselines:
            self._baselines[name] = verified_baseline(self.registry, name)
        return self._baselines[name]

    def held_out_labels(self, plan: Plan) -> dict[str, Path]:
        recipe = plan.recipe
        if (key := (recipe.workload, recipe.profile)) not in self._labels:
            lock, plain = plan.lock(host_platform()), plan.changed(checkpoint=None)
            try:
                self._labels[key] = {
                    item.id: prepared(recipe, item, lock, partial(self._prepare, plain, item)) / "labels"
                    for item in recipe.inputs
                    if item.prepare
                }
            except MachineError as error:  # kept, so that a class does not wait for one download 200 times
                self._labels[key] = error
        if isinstance(labels := self._labels[key], MachineError):
            raise labels
        return labels

    def _prepare(self, plan: Plan, item: Input, target: Path) -> None:
        engine = self.engine()
        fetch_input(item, Origins(self.setting.mirrors, plan.local_data))
        run_prepare(plan.recipe, item, build_plan(plan, engine), engine, None, target)

    def _lineage(self, run: Run) -> Iterator[Finding]:
        if (wanted := self.registry.workload(run.recipe.workload).shared_checkpoint) is None:
            return
        try:
            source, checkpoint, shown = run.upstream, run.recipe.checkpoint, run.report.checkpoint_provenance
            if source is None or checkpoint is None or set(checkpoint.files) != set(wanted.files):
                raise CheckError(f"It does not record the checkpoint files of {wanted.workload}.")
            profile = source_profile(run.recipe.profile)
            if (source.recipe.workload, source.recipe.profile) != (wanted.workload, profile):
                raise CheckError(f"Its checkpoint is not from {wanted.workload} at {profile}.")
            stated = shown and (shown.source_statement_digest, shown.source_quality_value, shown.files)
            if stated != (checkpoint.statement, source.report.quality.value, checkpoint.files):
                raise CheckError("Its report's checkpoint_provenance is not that of its source run.")
            graded = self.grade(source)
            if fault := next((found for found in graded.findings if found.blocking), None):
                raise CheckError(f"Its checkpoint's source run fails {fault.rule}: {fault.message}")
        except (CheckError, InputError) as error:
            yield rules.LINEAGE.fails(run.path, error.message)
        else:
            message = f"Its checkpoint is from a passing run of {wanted.workload}."
            yield rules.LINEAGE.passes(run.path, message, statement=checkpoint.statement)
            yield from (found for found in graded.findings if found.rule == rules.RECOMPUTE.id)

    def _recompute(self, run: Run, plan: Plan, labels: Mapping[str, Path], submitted: Score) -> Finding:
        recipe = plan.recipe.replace(
            params=run.recipe.params, threads=run.recipe.threads, numerics=run.recipe.numerics
        )
        if not any(step.evaluation for step in recipe.steps):
            return rules.RECOMPUTE.warns(
                run.path, "It has no evaluation step to run again.", "Use `mlperf reproduce`."
            )
        plan = replace(plan, recipe=recipe.replace(device="cpu"))
        if recipe.checkpoint:
            plan = plan.with_checkpoint(recipe.checkpoint, run.folder / "recipe/upstream")
        with scratch() as work:
            try:
                seen = execute(plan, self.engine(), self.setting, work, given=run.folder / "outputs")
            except MachineError:
                raise
            except HarnessError as error:
                return rules.RECOMPUTE.fails(
                    run.path, f"The evaluation step failed on its checkpoint: {error.message}"
                )
            fresh = work / "run/outputs"
            changed = [
                name for name in list_tree(fresh).files if sha256_file(fresh / name) != run.outputs.get(name)
            ]
            for name in (name for name in run.outputs if not (fresh / name).exists()):
                copy_file(run.folder / "outputs" / name, fresh / name)
            rerun = raw_outputs(work / "run", seen.steps, labels)
            logs = {log.name: log for log in (*run.raw(labels).steps, *rerun.steps)}
            again = _without_timings(recipe, replace(rerun, steps=tuple(logs.values())))
            evaluated = _without_timings(recipe, rerun)
        # Portable numerics promise the same bits, which leaves no room for forging a few predictions.
        exact = (recipe.numerics, recipe.device) == ("portable", "cpu")
        exact &= seen.image.platform == run.report.image.platform == "linux-64"
        scored = [m.file for m in recipe.metrics.values() if m.file and m.kind == "quality"]
        watched = matching(dict.fromkeys(changed, ""), [*recipe.deterministic, *([] if exact else scored)])
        finding = rules.recomputed(run, submitted, again, list(watched), exact)
        return finding if finding.blocking else rules.overruled(run, again, evaluated) or finding


def _without_timings(recipe: Recipe, raw: RawOutputs) -> Score:
    """How fast the grader's machine is says nothing about a submission."""
    metrics = {name: metric for name, metric in recipe.metrics.items() if metric.kind != "performance"}
    target = recipe.quality_target
    return judge(metrics, target if target and target.metric in (None, *metrics) else None, raw)


def _without_folder(run: Run, error: HarnessError) -> str:
    return error.message.replace(f"{run.folder}/", "")
