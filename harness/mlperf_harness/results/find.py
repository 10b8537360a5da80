"""Find and open the results at a path: a run folder, a folder of results, or a package."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.findings import Finding
from mlperf_harness.formats.statement import ENVELOPE, RECIPE, RUNS, SIGNER, UNFINISHED, is_litter
from mlperf_harness.host.scratch import PREFIX, scratch
from mlperf_harness.results.run import Run
from mlperf_harness.results.signed_folder import SignedFolder, check_seal
from mlperf_harness.results.unzip import unzip_package
from mlperf_harness.trust.signatures import FILES, READABLE

_SIGNS = (ENVELOPE, SIGNER, "report.json", RECIPE)


@dataclass(frozen=True)
class ResultLocation:
    path: str
    """Relative to what the user named."""
    location: Path
    alone: bool
    """Whether the user named this very result."""


@dataclass(frozen=True)
class OpenedResult:
    path: str
    sealed: SignedFolder | None
    """None unless it is intact, with every run inside it."""
    findings: tuple[Finding, ...]
    runs: tuple[Run, ...] = ()

    def intact(self) -> SignedFolder:
        if self.sealed is None:
            faults = [f"\n  {finding.message}" for finding in self.findings if finding.blocking]
            more = f"\n  and {len(faults) - 10} more" if len(faults) > 10 else ""
            raise CheckError(f"{self.path} is not as it was signed.{''.join(faults[:10])}{more}")
        return self.sealed


def _holds(folder: Path, *names: str) -> bool:
    return any(os.path.lexists(folder / name) for name in names)


def _is_result(folder: Path) -> bool:
    """It stays one whichever file is removed, and no single loose file makes a folder one."""
    if _holds(folder, ENVELOPE) and _holds(folder, SIGNER):
        return True
    return _holds(folder, *_SIGNS) and _holds(folder, "recipe", "bagit.txt", "reproduction.json")


def find_results(path: Path) -> list[ResultLocation]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() and path.resolve().name == UNFINISHED:
        raise InputError(f"{path} holds what unfinished runs left behind, which is no result.")
    results = [path] if path.is_file() or _is_result(path) else _results_under(path)
    if results == [path]:
        return [ResultLocation(path.resolve().name, path, alone=True)]
    if not results and _holds(path, "sweep.json"):
        raise InputError(
            f"{path} holds a sweep's report, and none of its runs.",
            f"Name the folder above it: {path.resolve().parent}",
        )
    if not results:
        raise InputError(f"{path} holds no run folder and no package.")
    return [ResultLocation(result.relative_to(path).as_posix(), result, alone=False) for result in results]


def _results_under(path: Path) -> list[Path]:
    results: list[Path] = []
    doubtful: list[Path] = []
    for parent, folders, files in os.walk(path):
        children = [
            Path(parent, name)
            for name in sorted(folders)
            if not name.startswith(PREFIX) and name != UNFINISHED and not is_litter(name)
        ]
        results += filter(_is_result, children)
        # A link may name a result, but the search never wanders off through one.
        folders[:] = [child.name for child in children if not _is_result(child) and not child.is_symlink()]
        results += [Path(parent, n) for n in sorted(files) if n.lower().endswith(".zip") and not is_litter(n)]
        doubtful += [Path(parent)] if _holds(Path(parent), *_SIGNS) else []
    # A result's file beside whole results is a loose one. With none, it is the remains of one, which must fail.
    for folder in reversed(doubtful):
        if not any(result.is_relative_to(folder) for result in results):
            results.append(folder)
    return results


@contextmanager
def open_result(found: ResultLocation) -> Iterator[OpenedResult]:
    """Open one result, and check it against its signature.

    A package stays unpacked for as long as the block lasts. If one result among many cannot be read, that is a
    finding and not an error.
    """
    with ExitStack() as stack:
        try:
            folder = found.location
            if not folder.is_dir():
                if not folder.is_file():
                    raise InputError(f"{found.path} is not a regular file.")
                folder = stack.enter_context(scratch())
                unzip_package(found.location, folder)
            opened = _check(found.path, folder)
        except (InputError, PermissionError) as error:
            if found.alone:
                raise
            reason = (
                error.message if isinstance(error, InputError) else "It cannot be read: permission denied."
            )
            opened = OpenedResult(found.path, None, (READABLE.fails(found.path, reason),))
        yield opened


@contextmanager
def open_results(path: Path) -> Iterator[list[OpenedResult]]:
    """Open all the results at a path at once. Raises an error unless every one is intact."""
    with ExitStack() as stack:
        results = [stack.enter_context(open_result(found)) for found in find_results(path)]
        for result in results:
            result.intact()
        yield results


def distinct_runs(results: list[OpenedResult]) -> list[Run]:
    """The runs in some results, each once, even if a run folder lies beside a package that also holds it."""
    runs: dict[str, Run] = {}
    for run in (run for result in results for run in result.runs):
        runs.setdefault(run.sealed.signed.digest, run)
    return list(runs.values())


def _check(path: str, folder: Path) -> OpenedResult:
    sealed, findings = check_seal(folder, path)
    if sealed is None and folder.absolute().parent.match(RUNS):
        message = "It lies in a package, which may withhold outputs. Name the package's top folder instead."
        findings.append(FILES.fails(path, message))
    if sealed is None or sealed.kind != "package":
        runs = (Run(path, sealed),) if sealed and sealed.kind == "run" else ()
        return OpenedResult(path, sealed, tuple(findings), runs)
    inner = []
    for name in sorted({name.split("/")[2] for name in sealed.files if name.startswith(f"{RUNS}/")}):
        if not (folder / RUNS / name).is_dir():
            raise InputError(f"{path} holds {RUNS}/{name}, which is not a run folder.")
        run, more = check_seal(folder / RUNS / name, f"{path}/{name}", enclosed=True)
        if run and run.kind != "run":
            raise InputError(f"{path} holds {RUNS}/{name}, which is not a run.")
        findings += more
        inner += [Run(f"{path}/{name}", run)] if run else []
    if any(finding.blocking for finding in findings):
        return OpenedResult(path, None, tuple(findings))
    return OpenedResult(path, sealed, tuple(findings), tuple(inner))
