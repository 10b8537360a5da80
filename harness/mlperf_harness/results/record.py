"""Score a finished run on the host, write its reports, and sign its folder."""

from collections.abc import Mapping
from pathlib import Path

from mlperf_harness import __version__
from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.events import Weights
from mlperf_harness.formats.machine import Machine
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import (
    Baseline,
    CheckpointProvenance,
    Observation,
    Performance,
    Report,
    WeightsRecord,
)
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.results.pages.run import run_page
from mlperf_harness.results.pages.tables import report_csv
from mlperf_harness.results.run import Run, raw_outputs
from mlperf_harness.results.scoring.judge import judge, plots
from mlperf_harness.results.signed_folder import check_seal, seal_folder
from mlperf_harness.results.verify import verification
from mlperf_harness.trust.checkpoints import absent_checkpoints
from mlperf_harness.trust.claims import claim_problems, judge_claims
from mlperf_harness.trust.runs import matching, unwritten
from mlperf_harness.trust.signatures import PrivateKey

_FROM_RECIPE = (
    "workload",
    "title",
    "profile",
    "scenario",
    "public",
    "seed",
    "threads",
    "numerics",
    "device",
    "data_mode",
    "params",
    "limits",
    "execution_digest",
    "quality_dependency",
)


def make_report(recipe: Recipe, seen: Observation, folder: Path, labels: Mapping[str, Path]) -> Report:
    raw = raw_outputs(folder, seen.steps, labels)
    score = judge(recipe.metrics, recipe.quality_target, raw)
    written = dict.fromkeys(list_tree(folder / "outputs").files, "")
    hashed = [*recipe.deterministic, *(claim.output for claim in recipe.claims.values() if claim.output)]
    digests = {name: sha256_file(folder / "outputs" / name) for name in matching(written, hashed)}
    claims = judge_claims(recipe, score.metrics, digests)
    problems = (*score.problems, *unwritten(written, recipe), *claim_problems(claims))
    problems += tuple(absent_checkpoints(recipe.metrics, written, [step.events for step in raw.steps]))
    needed = [*recipe.deterministic, *(metric.file for metric in recipe.metrics.values() if metric.file)]
    problems += tuple(
        f"{link} is a link to {target}, and no link is followed. Name the file itself."
        for step in seen.steps
        for link, target in step.links.items()
        if problems and any(f"{name}/".startswith(f"{link}/") for name in needed)
    )
    peaks = [step.peak_memory_bytes for step in seen.steps if step.peak_memory_bytes]
    events = (event for step in raw.steps for event in step.events)
    return Report(
        **{name: getattr(recipe, name) for name in _FROM_RECIPE},
        schema_="mlperf-edu/report/1" if recipe.version == 1 else "mlperf-edu/report/2",
        passed=not problems,
        problems=problems,
        quality=score.quality,
        metrics=score.metrics,
        performance=Performance(
            seconds=sum(step.seconds for step in seen.steps),
            peak_memory_bytes=max(peaks, default=None),
            metrics={metric.name: metric.value for metric in score.metrics if metric.kind == "performance"},
        ),
        harness=__version__,
        started=seen.started,
        engine=seen.engine,
        image=seen.image,
        machine=Machine.of([seen.host, *seen.other_hosts]),
        steps=seen.steps,
        datasets=seen.datasets,
        deterministic_outputs=matching(digests, recipe.deterministic),
        claims=claims,
        content_digests=_reference_digests(recipe, folder / "outputs", written),
        weights=tuple(WeightsRecord(step=e.step, digest=e.digest) for e in events if isinstance(e, Weights)),
        plots=plots(recipe.series, raw, seen.host.cpu.caches),
        reference_protocol=recipe.quality_target.reference_protocol if recipe.quality_target else None,
        shared_checkpoint=recipe.checkpoint.workload if recipe.checkpoint else None,
    )


def _reference_digests(recipe: Recipe, outputs: Path, written: Mapping[str, str]) -> dict[str, str]:
    """The content digests of the deterministic outputs, which only a run that may become evidence needs."""
    if not (recipe.quality_target and recipe.quality_target.reference_protocol):
        return {}
    from mlperf_harness.results.contents.compare import content_digests

    return content_digests(outputs, matching(written, recipe.deterministic))


def checkpoint_provenance(recipe: Recipe, source: Run, baseline: Baseline | None) -> CheckpointProvenance:
    assert recipe.checkpoint
    quality, target = source.report.quality, source.recipe.quality_target
    return CheckpointProvenance(
        source_workload=source.recipe.workload,
        source_run_selector=f"--workload {source.recipe.workload} --profile {source.recipe.profile}"
        f" --seed {source.recipe.seed}",
        source_statement_digest=source.sealed.signed.digest,
        source_quality_metric=quality.metric,
        source_quality_value=quality.value,
        target=quality.target,
        target_basis=quality.target_basis,
        reference_runs=target.reference_runs if target else None,
        verified_baseline=baseline,
        artifact_policy=recipe.checkpoint.artifact_policy,
        files=recipe.checkpoint.files,
    )


def sign_run(folder: Path, name: str, recipe: Recipe, report: Report, key: PrivateKey) -> Run:
    """Write a run's recipe and reports into its folder, sign the folder, and verify what was signed.

    Only grade.json is left to be written.
    """
    (folder / "recipe/recipe.json").write_bytes(recipe.to_json())
    (folder / "report.json").write_bytes(report.to_json())
    (folder / "report.html").write_bytes(run_page(report).encode())
    (folder / "report.csv").write_bytes(report_csv(report).encode())
    parameters = recipe.model_dump(
        mode="json", include={"workload", "profile", "seed", "threads", "numerics", "device"}
    )
    dependencies = {
        "image": report.image.digest,
        "code": recipe.code_digest,
        "recipe": recipe.execution_digest,
    }
    dependencies |= {f"lock/{platform}": digest for platform, digest in recipe.locks.items()}
    dependencies |= {
        f"dataset/{data.id}/{file.name}": file.sha256 for data in report.datasets for file in data.files
    }
    for step in report.steps:
        if step.stage:
            ends = {"inputs": step.stage.inputs, "outputs": value_digest(step.stage.outputs)}
            dependencies |= {f"stage/{step.name}/{end}": digest for end, digest in ends.items()}
    if recipe.checkpoint:
        dependencies[f"checkpoint/{recipe.checkpoint.workload}"] = recipe.checkpoint.statement
    seal_folder(folder, "run", key, parameters, dependencies, report.machine.model_dump(mode="json"))
    sealed, findings = check_seal(folder, name, finished=False)
    if sealed is None:
        raise CheckError(f"The run changed while it was being signed: {findings[-1].message}")
    (folder / "verification.json").write_bytes(verification(findings).to_json())
    return Run(name, sealed)
