"""Sign a copy of a run with a fresh key, under fresh ids, so that nothing links it to its author."""

import hmac
import shutil
from pathlib import Path

from mlperf_harness.files.scratch import remove_tree
from mlperf_harness.machine.model import Machine
from mlperf_harness.provenance.keys import PrivateKey
from mlperf_harness.result.run import Run
from mlperf_harness.result.sign import sign_run


def anonymous_copy(run: Run, target: Path, key: PrivateKey) -> Run:
    def renamed(identifier: str) -> str:
        return hmac.new(key.private_bytes_raw(), identifier.encode(), "sha256").hexdigest()[: len(identifier)]

    shutil.copytree(run.folder, target)
    recipe, report = run.recipe, run.report
    if run.upstream and recipe.checkpoint and report.checkpoint_provenance:
        remove_tree(target / "recipe/upstream")
        statement = anonymous_copy(run.upstream, target / "recipe/upstream", key).sealed.signed.digest
        grade = (target / "grade.json").read_bytes()
        (target / "grade.json").write_bytes(
            grade.replace(recipe.checkpoint.statement.encode(), statement.encode())
        )
        recipe = recipe.replace(checkpoint=recipe.checkpoint.replace(statement=statement))
        lineage = report.checkpoint_provenance.replace(source_statement_digest=statement)
        report = report.replace(checkpoint_provenance=lineage)
    report = report.replace(
        machine=Machine.of(host.replace(id=renamed(host.id)) for host in report.machine.hosts),
        steps=tuple(step.replace(host=renamed(step.host)) for step in report.steps),
        sweep=report.sweep and report.sweep.replace(sweep=renamed(report.sweep.sweep)),
    )
    return sign_run(target, target.name, recipe, report, key)
