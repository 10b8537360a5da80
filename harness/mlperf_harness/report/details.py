"""The labelled facts of a run's page: its recipe, lineage and reference evidence."""

from mlperf_harness.render.numbers import number
from mlperf_harness.report.model import Baseline, Report
from mlperf_harness.report.wording import Row

_ORIGINS = {
    "built": "built from the lock",
    "package": "built on a package layer that came with the result",
    "existing": "an existing image: pinned, but not rebuildable",
}


def recipe_rows(report: Report) -> list[Row]:
    image, sweep = report.image, report.sweep
    rows = [
        ("Seed", str(report.seed)),
        ("Threads", str(report.threads)),
        ("Numerics", report.numerics),
        ("Device", report.device),
        ("Parameters", ", ".join(f"{name}={_text(value, ' ')}" for name, value in report.params.items())),
        ("Engine", f"{report.engine.name} ({report.engine.implementation})"),
        ("Image", f"{image.platform}{', emulated' * image.emulated}, {_ORIGINS[image.origin]}"),
    ]
    if sweep:
        axes = [f"{name}={value}" for name, value in sweep.axes.items()]
        rows.append(("Sweep", ", ".join([sweep.sweep, *axes, f"repetition {sweep.repetition}"])))
    return rows


def digest_rows(report: Report) -> list[Row]:
    return [
        ("Execution digest", report.execution_digest),
        ("Image digest", report.image.digest),
        *((path, f"sha256:{digest}") for path, digest in report.deterministic_outputs.items()),
    ]


def lineage_rows(report: Report) -> list[Row]:
    rows = [
        ("Shared checkpoint", _text(report.shared_checkpoint)),
        ("Quality dependency", _text(report.quality_dependency)),
    ]
    if source := report.checkpoint_provenance:
        metric = source.source_quality_metric
        rows += [
            ("Source workload", source.source_workload),
            ("Source run", source.source_run_selector),
            ("Source statement", source.source_statement_digest),
            ("Source quality", f"{metric} {number(source.source_quality_value, 6)}" if metric else ""),
            ("Target", _text(source.target)),
            ("Target basis", _text(source.target_basis)),
            ("Reference runs", _text(source.reference_runs)),
            ("Baseline", _baseline(source.verified_baseline)),
            ("Artifact policy", source.artifact_policy),
            *((path, f"sha256:{digest}") for path, digest in source.files.items()),
        ]
    return [row for row in rows if row[1]]


def reference_rows(report: Report) -> list[Row]:
    if not (report.reference_protocol or report.verified_baseline):
        return []
    return [
        ("Baseline", _baseline(report.verified_baseline)),
        *(
            (name.replace("_", " ").capitalize(), _text(value) or "not declared")
            for name, value in report.reference_protocol or ()
        ),
    ]


def _baseline(baseline: Baseline | None) -> str:
    if baseline is None:
        return "none recorded"
    runs = ", ".join(f"seed {s}: {number(v)}" for s, v in zip(baseline.seeds, baseline.values, strict=False))
    return f"{baseline.metric} {number(baseline.value)}, the {baseline.aggregation} of its runs ({runs})"


def _text(value: object, separator: str = ", ") -> str:
    if isinstance(value, tuple):
        return separator.join(map(str, value))
    return "" if value is None else str(value)
