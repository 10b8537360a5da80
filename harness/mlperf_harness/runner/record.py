"""Turn an executed recipe into a run folder: score, report, sign, verify, grade, publish."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mlperf_harness.console import say
from mlperf_harness.errors import CheckError, InputError
from mlperf_harness.evidence.stored import verified_baseline
from mlperf_harness.files.scratch import scratch
from mlperf_harness.files.tree import list_tree
from mlperf_harness.provenance.seal import check_seal
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.report.model import Baseline
from mlperf_harness.result.assemble import checkpoint_provenance, make_report
from mlperf_harness.result.output_dir import fresh_name, open_output_dir, publish
from mlperf_harness.result.run import Run
from mlperf_harness.result.sign import sign_run
from mlperf_harness.run.execute import Observation
from mlperf_harness.runner.session import Done, Job, Session
from mlperf_harness.score.judge import judge
from mlperf_harness.score.model import RawOutputs, Score


def record_run(session: Session, job: Job, seen: Observation, work: Path) -> Done:
    """`work` is as `execute` left it."""
    recipe = job.plan.recipe
    name = fresh_name(recipe.workload, recipe.profile)
    labels = {item.id: work / "labels" / item.id for item in recipe.inputs if item.prepare}
    with scratch(open_output_dir(session.output_dir)) as staging:
        draft = Path(shutil.move(work / "run", staging / name))
        report = make_report(recipe, seen, draft, labels).replace(
            sweep=job.sweep, verified_baseline=_baseline(session, recipe) if recipe.profile == "max" else None
        )
        if recipe.checkpoint:
            sealed, findings = check_seal(draft / "recipe/upstream", name)
            if sealed is None or sealed.signed.digest != recipe.checkpoint.statement:
                raise CheckError(
                    f"The checkpoint's source run changed while it was in use: {findings[-1].message}"
                )
            source = Run(name, sealed)
            lineage = checkpoint_provenance(recipe, source, _baseline(session, source.recipe))
            report = report.replace(checkpoint_provenance=lineage)
        run = sign_run(draft, name, recipe, report, session.key)
        (draft / "grade.json").write_bytes(session.grader.grade(run, labels).check().to_json())
        publish(draft, session.output_dir / name)
    published = Run(name, replace(run.sealed, folder=session.output_dir / name))
    return Done(job, published, rescored=_rescored(job.rescore, labels) if job.rescore else None)


def _rescored(run: Run, labels: Mapping[str, Path]) -> Score:
    try:
        raw = run.raw(labels)
    except InputError:  # its logs are unreadable, so no metric that needs them can hold
        raw = RawOutputs(run.folder / "outputs", labels, ())
    return judge(run.recipe.metrics, run.recipe.quality_target, raw)


def _baseline(session: Session, recipe: Recipe) -> Baseline | None:
    return verified_baseline(session.registry, recipe.workload, recipe.code_digest)


def keep_logs(session: Session, job: Job, logs: Path) -> None:
    """A run that did not finish gets no run folder, only its logs."""
    if logs.is_dir() and list_tree(logs).files:
        recipe = job.plan.recipe
        kept = (
            open_output_dir(session.output_dir) / "unfinished" / fresh_name(recipe.workload, recipe.profile)
        )
        shutil.copytree(logs, kept)
        say(f"The logs of the unfinished run are in {kept}.")
