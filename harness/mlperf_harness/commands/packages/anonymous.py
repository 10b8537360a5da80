"""Keep an author's name out of a package: a fresh key, fresh ids, and a search of their own files."""

import hmac
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from mlperf_harness.commands.packages.contents import lineage
from mlperf_harness.commands.packages.search import any_of, literal, search
from mlperf_harness.containers.privacy import host_spellings
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.machine import Machine
from mlperf_harness.formats.statement import ENVELOPE
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import remove_tree
from mlperf_harness.results.bag import Content
from mlperf_harness.results.record import sign_run
from mlperf_harness.results.run import Run
from mlperf_harness.results.signed_folder import check_seal
from mlperf_harness.results.verify import verification
from mlperf_harness.trust.signatures import PrivateKey, sign_statement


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
        source = report.checkpoint_provenance.replace(source_statement_digest=statement)
        report = report.replace(checkpoint_provenance=source)
    report = report.replace(
        machine=Machine.of(host.replace(id=renamed(host.id)) for host in report.machine.hosts),
        steps=tuple(step.replace(host=renamed(step.host)) for step in report.steps),
        sweep=report.sweep and report.sweep.replace(sweep=renamed(report.sweep.sweep)),
    )
    if not _asked_git(run):
        recipe = recipe.replace(checkout=None)
    copy = sign_run(target, target.name, recipe, report, key)
    return _with_withheld(copy, run, key) if run.sealed.withheld else copy


def _asked_git(run: Run) -> bool:
    return any(step.asked_git for step in run.report.steps)


def refuse_commits(runs: Iterable[Run]) -> None:
    """A commit leads to its repository. One that the program asked for cannot be dropped, as a rerun asks too."""
    for run in (user for last in runs for _, user in lineage(last)):
        if run.recipe.checkout and _asked_git(run):
            raise CheckError(
                f"The package would not be anonymous: {run.recipe.workload} asked git about the commit"
                f" {run.recipe.checkout.commit}, so a rerun needs it, and it leads to your repository.",
                "Run it from a copy with a new history (`git init`), remove the call, or pass --accept-names.",
            )


def _with_withheld(copy: Run, original: Run, key: PrivateKey) -> Run:
    """Sign again, with the digests of the outputs that the original names and its package did not carry."""
    statement, absent = copy.sealed.signed.statement, original.sealed.withheld
    kept = (subject for subject in original.sealed.signed.statement.subject if subject.name in absent)
    subjects = sorted((*statement.subject, *kept), key=lambda subject: subject.name)
    (copy.folder / ENVELOPE).write_bytes(sign_statement(statement.replace(subject=tuple(subjects)), key))
    sealed, findings = check_seal(copy.folder, copy.path, enclosed=True)
    if sealed is None:
        raise CheckError(f"The run changed while it was being signed: {findings[-1].message}")
    (copy.folder / "verification.json").write_bytes(verification(findings).to_json())
    return Run(copy.path, sealed)


def own_names() -> list[bytes]:
    """The home folder, the cache, and git's name and address. A bare user name would match too many words."""
    names = [f"{Path.home()}/"] if Path.home() not in (Path("/"), Path("/tmp")) else []
    if shutil.which("git"):
        name, address = (
            subprocess.run(["git", "config", key], capture_output=True, text=True, check=False).stdout.strip()
            for key in ("user.name", "user.email")
        )
        names += [text for text, mark in ((name, " "), (address, "@")) if mark in text]
    return [*map(os.fsencode, names), *sorted(host_spellings([cache_dir()]))]


def _pattern_of(name: bytes) -> bytes:
    """A home folder of one part, such as /root/, counts only at the start of a path: not in data/root/."""
    start = rb"(?:(?m:^)|\\[nt]|[^\w.~})\n-])" if re.fullmatch(rb"/[^/]+/", name) else b""
    return start + literal(name)


def refuse_names(files: Sequence[tuple[str, Content]], cited: Sequence[str] = ()) -> None:
    """Raise CheckError if a file, of whatever size, or a file's name, holds one of the author's names."""
    if not (names := [*own_names(), *map(str.encode, cited)]):
        return
    pattern = any_of(map(_pattern_of, names))
    hits = (next(search(name, content, pattern), None) for name, content in files)
    if found := list(islice(filter(None, hits), 10)):
        lines = [f"{hit.file} holds {os.fsdecode(hit.text)!r}, on line {hit.line}" for hit in found]
        raise CheckError(
            "\n  ".join(["The package would not be anonymous:", *lines]),
            "Remove that and run the workload again, leave an output out with --withhold, or pass --accept-names.",
        )
