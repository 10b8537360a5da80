"""Write a run's reports, and sign its folder."""

from pathlib import Path

from mlperf_harness.errors import CheckError
from mlperf_harness.provenance.keys import PrivateKey
from mlperf_harness.provenance.seal import check_seal, seal_folder
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.report.model import Report
from mlperf_harness.report.page import run_page
from mlperf_harness.report.table import report_csv
from mlperf_harness.result.run import Run
from mlperf_harness.result.verify import verification


def sign_run(folder: Path, name: str, recipe: Recipe, report: Report, key: PrivateKey) -> Run:
    """Writes all but grade.json, and verifies what it signed."""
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
    if recipe.checkpoint:
        dependencies[f"checkpoint/{recipe.checkpoint.workload}"] = recipe.checkpoint.statement
    seal_folder(folder, "run", key, parameters, dependencies, report.machine.model_dump(mode="json"))
    sealed, findings = check_seal(folder, name, finished=False)
    if sealed is None:
        raise CheckError(f"The run changed while it was being signed: {findings[-1].message}")
    (folder / "verification.json").write_bytes(verification(findings).to_json())
    return Run(name, sealed)
