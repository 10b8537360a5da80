"""Apply the rules to one run. Only the grader's own registry supplies code, labels and targets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from mlperf_harness.containers.engine import Engine
from mlperf_harness.execution.build import build_plan
from mlperf_harness.execution.execute import RunSettings, execute
from mlperf_harness.execution.prepare import prepared, run_prepare
from mlperf_harness.formats.errors import CheckError, HarnessError, InputError, MachineError
from mlperf_harness.formats.findings import Check, Finding
from mlperf_harness.formats.recipe import Input, Recipe
from mlperf_harness.formats.report import Baseline, Report
from mlperf_harness.formats.scores import Measurement, Score
from mlperf_harness.host.console import say
from mlperf_harness.host.fetch import Origins, fetch_input
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.hashing import copy_file, sha256_file
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.evidence import registered, verified_baseline
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import plan_workload, source_profile
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.record import make_report
from mlperf_harness.results.run import Run, raw_outputs
from mlperf_harness.results.scoring.judge import judge, score_checkpoints
from mlperf_harness.results.scoring.raw import RawOutputs
from mlperf_harness.trust import grading as rules
from mlperf_harness.trust.agreement import why_bits_may_differ
from mlperf_harness.trust.claims import claim_findings, claim_problems, for_settings, judge_claims
from mlperf_harness.trust.names import pair_names
from mlperf_harness.trust.registered import Registered
from mlperf_harness.trust.runs import unwritten
from mlperf_harness.trust.stages import GRADE_STAGES, chain_findings

_EVALUATION_SECONDS = 3600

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
    _entries: dict[tuple[str, str, str], tuple[Plan, Registered]] = field(default_factory=dict)
    _labels: dict[tuple[str, str], dict[str, Path] | MachineError] = field(default_factory=dict)
    _layers: dict[str, str | None] = field(default_factory=dict)
    _baselines: dict[str, Baseline | None] = field(default_factory=dict)

    def grade(
        self, run: Run, labels: Mapping[str, Path] | None = None, *, witnessed: bool = False
    ) -> RunGrade:
        """Apply every rule to a run.

        `labels` are for a run that this very command prepared and made. A run is `witnessed` if the grader made
        it, or takes it from their own results, so that no rerun has to confirm its score.
        """
        try:
            signed = run.inspected
        except (InputError, CheckError) as error:
            return RunGrade((rules.ARTIFACTS.fails(run.path, _without_folder(run, error), error.remedy),))
        findings = [rules.artifacts(signed), rules.consistent(signed), *chain_findings(GRADE_STAGES, signed)]
        if findings[0].blocking:
            return RunGrade(tuple(findings))
        findings.append(rules.pages(signed))
        try:
            plan, entry = self._entry(run.recipe)
        except (InputError, CheckError) as error:
            remedy = f"{error.remedy} Name the registry that it belongs to with --registry.".strip()
            return RunGrade((*findings, rules.RECIPE.unchecked(run.path, error.message, remedy)))
        takes_weights = self.registry.workload(run.recipe.workload).shared_checkpoint
        expected = entry.expected(run.recipe).replace(
            checkpoint=run.recipe.checkpoint if takes_weights else None
        )
        findings += [
            rules.recipe(signed, expected),
            rules.data(signed, expected),
            rules.scenario(signed, expected),
        ]
        findings.append(rules.image(signed, expected, self._package_layers(run, plan, expected)))
        withheld = list(rules.withheld(signed, expected))
        if withheld or rules.other_data(
            signed, expected
        ):  # the registry's labels would be fetched for nothing
            return RunGrade((*findings, *withheld))
        witnessed |= labels is not None
        labels = self.held_out_labels(plan) if labels is None else labels
        # A run is timed to the target that it states, which the registry may have eased since. An easier one fails.
        try:
            raw = run.raw(labels)
            score = judge(expected.metrics, expected.quality_target, raw, run.report.quality.target)
        except InputError as error:
            return RunGrade((*findings, rules.SCORE.fails(run.path, _without_folder(run, error))))
        claims = judge_claims(for_settings(plan.recipe, run.recipe), score.metrics, run.outputs)
        problems = (*unwritten(run.outputs, expected), *claim_problems(claims))
        score = score.replace(problems=(*score.problems, *problems))
        public = rules.public(signed, expected)
        findings += [
            rules.score(signed, expected, score),
            rules.target(signed, score),
            *claim_findings(signed, claims),
            rules.terms(signed, expected, self._baseline(expected)),
            *self._lineage(run, witnessed),
            public,
        ]
        early = score_checkpoints(expected.metrics, expected.quality_target, raw)
        if self.recompute and _passed(findings):
            findings.append(self._recompute(run, plan, labels, score, early))
        findings += rules.without_baseline(signed, expected, entry.baseline)
        baseline = entry.baseline_for(run.recipe)
        surprise = rules.beats_reference(expected, score, baseline, early)
        if self.recompute:
            surprise = surprise or rules.unreferenced(expected, entry.baseline)
        if surprise and not witnessed and _passed(findings):
            rerun, again = self._rerun(run, plan, labels) if self.recompute else (None, ())
            forged = rerun and rules.unconfirmed_checkpoint(signed, early, baseline, rerun, again)
            findings.append(forged or rules.confirmed(signed, surprise, score, rerun))
        return RunGrade(tuple(findings), score, _passed(findings) and public.status == "pass")

    def _entry(self, claimed: Recipe) -> tuple[Plan, Registered]:
        device = claimed.device if claimed.profile == "pro" else "cpu"
        if (key := (claimed.workload, claimed.profile, device)) not in self._entries:
            plan = plan_workload(self.registry, claimed.workload, claimed.profile, device)
            self._entries[key] = plan, registered(self.registry, plan)
        return self._entries[key]

    def _package_layers(self, run: Run, plan: Plan, expected: Recipe) -> dict[str, str | None]:
        """The layer that each expected lock makes, by the lock's digest."""
        for environment in plan.environments():
            for platform, digest in environment.recipe.locks.items():
                if digest not in self._layers:
                    lock = environment.lock(platform)
                    self._layers[digest] = lock.layer if lock else None
        platform = run.report.image.platform
        wanted = expected.locks.get(platform)
        # An earlier lock, which the evidence carries over, is only in the run.
        lock = run.plan().lock(platform) if wanted and wanted not in self._layers else None
        return self._layers | ({lock.digest: lock.layer} if lock else {})

    def _baseline(self, expected: Recipe) -> Baseline | None:
        """The one that a report shows: its checkpoint's source's, or else its own."""
        source = self.registry.workload(expected.workload).shared_checkpoint
        if source is None:
            return self._entry(expected)[1].baseline
        if source.workload not in self._baselines:
            self._baselines[source.workload] = verified_baseline(self.registry, source.workload)
        return self._baselines[source.workload]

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

    def _lineage(self, run: Run, witnessed: bool) -> Iterator[Finding]:
        if (wanted := self.registry.workload(run.recipe.workload).shared_checkpoint) is None:
            return
        try:
            source, profile = run.upstream, source_profile(run.recipe.profile)
            if problem := rules.lineage_problem(
                run.signed, source.signed if source else None, wanted, profile
            ):
                raise CheckError(problem)
            assert source
            graded = self.grade(source, witnessed=witnessed)
            if fault := next((found for found in graded.findings if found.blocking), None):
                raise CheckError(
                    f"Its checkpoint's source run fails {fault.rule}: {fault.message}", fault.remedy
                )
        except (CheckError, InputError) as error:
            yield rules.LINEAGE.fails(run.path, error.message, error.remedy)
        else:
            message = f"Its checkpoint is from a passing run of {wanted.workload}."
            yield rules.LINEAGE.passes(run.path, message, statement=source.signed.statement)
            yield from (found for found in graded.findings if found.rule == rules.RECOMPUTE.id)

    def _rerun(
        self, run: Run, plan: Plan, labels: Mapping[str, Path]
    ) -> tuple[Report, tuple[Measurement, ...]]:
        """Run the registry's whole recipe with a submission's settings, and score its checkpoints too."""
        say(f"The reference runs do not vouch for the score of {run.path}, so its recipe is run again.")
        plan = _as_submitted(plan, run)
        with scratch() as work:
            seen = execute(plan, self.engine(), self.setting, work)
            raw = raw_outputs(work / "run", seen.steps, labels)
            early = score_checkpoints(plan.recipe.metrics, plan.recipe.quality_target, raw)
            return make_report(plan.recipe, seen, work / "run", labels), early

    def _recompute(
        self, run: Run, plan: Plan, labels: Mapping[str, Path], submitted: Score, early: Sequence[Measurement]
    ) -> Finding:
        """Run the registry's evaluation steps on a submission's outputs."""
        from mlperf_harness.results.contents.compare import read_recomputed

        plan = _as_submitted(plan, run)
        # A stranger's checkpoint could keep even our own code busy for ever.
        plan = plan.changed(
            limits=plan.recipe.limits.replace(seconds=plan.recipe.limits.seconds or _EVALUATION_SECONDS)
        )
        recipe = plan.recipe
        if not any(step.evaluation for step in recipe.steps):
            message = "It has no evaluation step to run again."
            return rules.RECOMPUTE.warns(run.path, message, "Use `mlperf reproduce`.")
        with scratch() as work:
            given = run.folder / "outputs"
            if not given.is_dir():  # a package holds no empty folder
                (given := work / "none").mkdir()
            try:
                seen = execute(plan, self.engine(), self.setting, work, given=given)
            except MachineError:
                raise
            except HarnessError as error:
                absent = f" Its package lacks {', '.join(sorted(run.withheld)[:5])}." if run.withheld else ""
                message = f"The evaluation step failed on its checkpoint: {error.message}{absent}"
                return rules.RECOMPUTE.fails(run.path, message)
            fresh = work / "run/outputs"
            written = {name: sha256_file(fresh / name) for name in list_tree(fresh).files}
            readings = read_recomputed(fresh, written, run)
            rerun = raw_outputs(work / "run", seen.steps, labels)
            # Before the other outputs are copied in, so that predictions without weights cannot vouch for themselves.
            early_again = score_checkpoints(recipe.metrics, recipe.quality_target, rerun)
            for name in run.outputs.keys() - pair_names(written, run.outputs).values() - run.withheld:
                copy_file(given / name, fresh / name)
            logs = {log.name: log for log in (*run.raw(labels).steps, *rerun.steps)}
            again = _without_timings(recipe, replace(rerun, steps=tuple(logs.values())))
            evaluated = _without_timings(recipe, rerun)
        exact = not any(why_bits_may_differ(run.report, run.report.replace(image=seen.image)))
        if forged := rules.other_checkpoints(rules.RECOMPUTE, run.signed, early, early_again, exact):
            return forged
        finding = rules.recomputed(run.signed, recipe, submitted, again, written, exact, readings)
        return finding if finding.blocking else rules.overruled(run.signed, again, evaluated) or finding


def _passed(findings: list[Finding]) -> bool:
    return not any(finding.blocking for finding in findings)


def _as_submitted(plan: Plan, run: Run) -> Plan:
    """The registry's plan, with the settings that a submission may choose. It runs on the CPU."""
    chosen = {name: getattr(run.recipe, name) for name in ("seed", "params", "threads", "numerics")}
    plan = replace(plan, recipe=plan.recipe.as_version(run.recipe.version).replace(**chosen, device="cpu"))
    checkpoint = run.recipe.checkpoint
    return plan.with_checkpoint(checkpoint, run.folder / "recipe/upstream") if checkpoint else plan


def _without_timings(recipe: Recipe, raw: RawOutputs) -> Score:
    """How fast the grader's machine is says nothing about a submission."""
    metrics = {name: metric for name, metric in recipe.metrics.items() if metric.kind != "performance"}
    target = recipe.quality_target
    return judge(metrics, target if target and target.metric in (None, *metrics) else None, raw)


def _without_folder(run: Run, error: HarnessError) -> str:
    return error.message.replace(f"{run.folder}/", "")
