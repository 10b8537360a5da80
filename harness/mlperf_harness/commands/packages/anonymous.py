"""Keep an author's name out of a package: a fresh key, fresh ids, and a search of their own files."""

import hmac
import mmap
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from mlperf_harness.formats.machine import Machine
from mlperf_harness.host.scratch import remove_tree
from mlperf_harness.results.bag import Content
from mlperf_harness.results.record import sign_run
from mlperf_harness.results.run import Run
from mlperf_harness.trust.signatures import PrivateKey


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


_LARGEST_SEARCHED = 2**28


def own_names() -> list[str]:
    """The home folder, and git's name and address. A bare user name would match too many words."""
    names = [f"{Path.home()}/"] if Path.home() not in (Path("/"), Path("/tmp")) else []
    if shutil.which("git"):
        name, address = (
            subprocess.run(["git", "config", key], capture_output=True, text=True, check=False).stdout.strip()
            for key in ("user.name", "user.email")
        )
        names += [text for text, mark in ((name, " "), (address, "@")) if mark in text]
    return names


def giveaways(payload: Mapping[str, Content], names: list[str]) -> Iterator[str]:
    for file, path in payload.items():
        if isinstance(path, Path) and 0 < path.stat().st_size <= _LARGEST_SEARCHED:
            with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
                yield from (f"{file} holds {name!r}" for name in names if content.find(name.encode()) >= 0)
