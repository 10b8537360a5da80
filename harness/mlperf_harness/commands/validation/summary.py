"""What a validation answers, and validation-<preset>.json, .csv and .html."""

from pathlib import Path

from mlperf_harness.commands.validation.presets import Preset
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.findings import Check
from mlperf_harness.formats.measures import ReferenceProtocol
from mlperf_harness.formats.report import NOTICE, Baseline, CheckpointProvenance
from mlperf_harness.formats.scores import Quality
from mlperf_harness.formats.spreads import Spread
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.scratch import write_file
from mlperf_harness.results.render.html import render
from mlperf_harness.results.render.spreadsheet import Cell, to_csv


class DatasetTerms(Model):
    id: str
    license_status: str
    public_release_status: str | None


class ValidatedRun(Model):
    workload: str
    profile: ProfileName
    path: Path | None = None
    passed: bool = False
    problems: tuple[str, ...] = ()
    status: str
    public: bool = False
    reused: bool = False
    """Whether an interrupted validation had made it."""
    data_mode: str | None = None
    quality: Quality | None = None
    seconds: float | None = None
    runtime_budget_seconds: float | None = None
    datasets: tuple[DatasetTerms, ...] = ()
    reference_protocol: ReferenceProtocol | None = None
    verified_baseline: Baseline | None = None
    checkpoint_provenance: CheckpointProvenance | None = None
    spread: Spread | None = None
    """Over this run's repeats, if the preset measures it."""


class Validation(Check):
    notes: tuple[str, ...] = (NOTICE,)
    preset: str
    runs: tuple[ValidatedRun, ...]


_OWN = (
    "workload",
    "profile",
    "status",
    "passed",
    "public",
    "reused",
    "data_mode",
    "seconds",
    "runtime_budget_seconds",
)


def report_paths(folder: Path, preset: Preset) -> list[Path]:
    return [folder / f"validation-{preset}.{kind}" for kind in ("json", "csv", "html")]


def write_validation(validation: Validation, folder: Path, preset: Preset) -> None:
    rows = [_row(run) for run in validation.runs]
    table = to_csv(list(rows[0]), [list(row.values()) for row in rows])
    protocols = {run.workload: run for run in validation.runs if run.reference_protocol}
    page = render("validation.html", validation=validation, protocols=protocols.values())
    for path, content in zip(
        report_paths(folder, preset), (validation.to_json().decode(), table, page), strict=True
    ):
        write_file(path, content)


def _row(run: ValidatedRun) -> dict[str, Cell]:
    quality, protocol = run.quality or Quality(), run.reference_protocol or ReferenceProtocol()
    return {
        **{name: getattr(run, name) for name in _OWN},
        **quality.model_dump(include={"metric", "value", "target", "target_basis"}),
        "verified_baseline": run.verified_baseline.value if run.verified_baseline else None,
        "shared_checkpoint": run.checkpoint_provenance.source_workload if run.checkpoint_provenance else None,
        "datasets": " | ".join(data.id for data in run.datasets),
        "license_status": " | ".join(data.license_status for data in run.datasets),
        "public_release_status": " | ".join(data.public_release_status or "" for data in run.datasets),
        **{
            f"reference_protocol.{name}": " | ".join(map(str, value)) if isinstance(value, tuple) else value
            for name, value in protocol
        },
        "run": run.path.name if run.path else None,
        "problems": " ".join(run.problems),
        "spread": run.spread.widest if run.spread else None,
    }
