"""Verify and grade one run afresh, from its folder."""

from collections.abc import Iterator

from mlperf_harness.errors import HarnessError, MachineError
from mlperf_harness.findings.model import Finding, Rule
from mlperf_harness.grade.grader import Graded
from mlperf_harness.provenance.seal import check_seal
from mlperf_harness.registry.load import Registry
from mlperf_harness.report.model import Report
from mlperf_harness.result.run import Run
from mlperf_harness.runner.session import Session
from mlperf_harness.validate.model import DatasetTerms, Validated
from mlperf_harness.validate.presets import Case, Preset

RUN = Rule("validate.run", "The workload ran, and its result verifies and passes grading.")
BUDGET = Rule("validate.budget", "The run kept to its runtime budget.")
COMPLETE = Rule("validate.complete", "A public result's reports show the evidence that it rests on.")

Examined = tuple[Validated, list[Finding]]


def unfinished(registry: Registry, case: Case, error: HarnessError) -> Examined:
    name, profile = case
    workload = registry.workload(name)
    entry = Validated(
        workload=name,
        profile=profile,
        status=workload.public.status,
        problems=(str(error),),
        reference_protocol=workload.quality_target and workload.quality_target.reference_protocol,
    )
    say = RUN.unchecked if (machine := isinstance(error, MachineError)) else RUN.fails
    return entry, [say(f"{name} at {profile}", error.message, error.remedy, machine=machine)]


def examine(session: Session, run: Run, preset: Preset) -> Examined:
    report, workload = run.report, session.registry.workload(run.recipe.workload)
    sealed, verified = check_seal(run.folder, run.path)
    graded = session.grader.grade(Run(run.path, sealed)) if sealed else Graded(())
    findings = [finding for finding in (*verified, *graded.findings) if finding.blocking]
    findings = findings or [RUN.passes(run.path, "It ran, verifies and passes grading.")]
    profile = workload.profile(report.profile)
    budget, seconds = profile and profile.runtime_budget_seconds, report.performance.seconds
    if budget and seconds > budget:  # a warning, since a busy machine is no fault of the workload
        findings.append(BUDGET.warns(run.path, f"It took {seconds:.1f} s, and its budget is {budget:g} s."))
    if preset == "release" and graded.public:
        findings.append(_complete(run))
    problems = tuple(finding.message for finding in findings if finding.blocking)
    shown = (
        "workload",
        "profile",
        "data_mode",
        "quality",
        "reference_protocol",
        "verified_baseline",
        "checkpoint_provenance",
    )
    entry = Validated(
        **{name: getattr(report, name) for name in shown},
        path=run.folder.absolute(),
        passed=not problems,
        problems=problems,
        status=workload.public.status,
        public=graded.public and not problems,
        seconds=seconds,
        runtime_budget_seconds=budget,
        datasets=tuple(
            DatasetTerms(**data.model_dump(include=set(DatasetTerms.model_fields)))
            for data in report.datasets
        ),
    )
    return entry, findings


def _complete(run: Run) -> Finding:
    if lacking := list(_lacking(run.report)):
        remedy = "`mlperf audit --policy public` says why."
        return COMPLETE.fails(run.path, f"Its reports show no {' and no '.join(lacking)}.", remedy)
    return COMPLETE.passes(run.path, "It has all its artifacts, and they show what it rests on.")


def _lacking(report: Report) -> Iterator[str]:
    if report.public.status == "score-bearing":
        yield from ["reference protocol"] * (report.reference_protocol is None)
        yield from ["verified baseline"] * (report.verified_baseline is None)
    lineage = report.checkpoint_provenance
    if lineage and lineage.source_workload == report.quality_dependency and not lineage.verified_baseline:
        yield f"verified baseline of {lineage.source_workload}"
