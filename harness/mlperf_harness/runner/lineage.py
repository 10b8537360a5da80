"""Give a workload its trained weights, from a verified and passing run of its source."""

from collections.abc import Callable
from pathlib import Path

from mlperf_harness.console import say
from mlperf_harness.errors import CheckError, HarnessError, InputError
from mlperf_harness.plan.folder import Plan
from mlperf_harness.plan.from_registry import plan_workload, source_profile
from mlperf_harness.provenance.seal import check_seal
from mlperf_harness.provenance.trust import load_trust
from mlperf_harness.recipe.model import Checkpoint, Recipe
from mlperf_harness.result.run import Run
from mlperf_harness.runner.jobs import run_jobs
from mlperf_harness.runner.session import Done, Job, Session


def with_lineage(
    session: Session, plan: Plan, on_run: Callable[[Done], None], chain: tuple[str, ...] = ()
) -> Plan:
    """Takes the source from the output folder, or else runs it and tells `on_run`."""
    name = plan.recipe.workload
    if (wanted := session.registry.workload(name).shared_checkpoint) is None:
        return plan
    if name in chain:
        raise InputError(f"Checkpoints go round in a circle: {' -> '.join([*chain, name])}.")
    source_plan = plan_workload(session.registry, wanted.workload, source_profile(plan.recipe.profile))
    source_plan = with_lineage(session, source_plan, on_run, (*chain, name))
    if (source := _existing(session, source_plan.recipe)) is None:
        say(f"{name} needs the weights of {wanted.workload}, which runs first.")
        (done,) = run_jobs(session, [Job(source_plan)])
        on_run(done)
        if done.run is None or not done.passed:
            raise CheckError(f"{name} cannot run, because {wanted.workload} did not pass.")
        source = done.run
    if absent := [file for file in wanted.files if file not in source.outputs]:
        raise CheckError(f"{name} takes {absent[0]} from {wanted.workload}, which does not write it.")
    checkpoint = Checkpoint(
        workload=wanted.workload,
        files={file: source.outputs[file] for file in wanted.files},
        statement=source.sealed.signed.digest,
        execution_digest=source.recipe.execution_digest,
        artifact_policy=wanted.artifact_policy,
    )
    return plan.with_checkpoint(checkpoint, source.folder)


def _existing(session: Session, recipe: Recipe) -> Run | None:
    for folder in sorted(session.output_dir.glob(f"{recipe.workload}-{recipe.profile}-*/"), reverse=True):
        try:
            if run := _usable(session, folder, recipe):
                return run
        except HarnessError as error:
            say(f"The checkpoint in {folder} is refused: {error.message}")
    return None


def _usable(session: Session, folder: Path, recipe: Recipe) -> Run | None:
    """None for a run of another recipe. An error for one that is not to be believed."""
    sealed, findings = check_seal(folder, folder.name)
    if sealed is None or sealed.kind != "run":
        raise CheckError(findings[-1].message)
    run = Run(folder.name, sealed)
    if (run.recipe.profile, run.recipe.execution_digest) != (recipe.profile, recipe.execution_digest):
        return None
    if sealed.signed.fingerprint not in load_trust(key=session.key_source).names:
        raise CheckError(f"its signer, {sealed.signed.fingerprint}, is not trusted.")
    if fault := next((finding for finding in session.grader.grade(run).findings if finding.blocking), None):
        raise CheckError(fault.message)
    return run
