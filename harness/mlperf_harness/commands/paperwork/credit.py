"""Find the CITATION.cff that belongs to some results."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mlperf_harness.commands.packages.contents import lineage
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.statement import CITATION, PACKAGED_CITATION
from mlperf_harness.host.console import say
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.registry.git import repository_top
from mlperf_harness.registry.load import Registry
from mlperf_harness.results.citation import Citation, identifying, read_citation
from mlperf_harness.results.find import OpenedResult
from mlperf_harness.results.run import Run

SEALED_CITATION = f"recipe/code/{CITATION}"
"""A run has it only if its author listed the file under `code`, or if its recipe is of version 1."""


def citation_file(results: Sequence[OpenedResult], runs: Sequence[Run], registry: Registry) -> Path | None:
    """The file in the author's project, or else one that was signed with the runs.

    Runs that came in a package take nothing from this machine, whose project may be somebody else's.
    """
    chosen = {run.sealed.signed.digest for run in runs}
    holders = [r.intact() for r in results if any(run.sealed.signed.digest in chosen for run in r.runs)]
    own = _in_project(runs, registry) if any(holder.kind == "run" for holder in holders) else ()
    packaged = (holder.folder / PACKAGED_CITATION for holder in holders if PACKAGED_CITATION in holder.files)
    sealed = (run.folder / SEALED_CITATION for run in runs if SEALED_CITATION in run.sealed.files)
    return next(iter([*own, *packaged, *sealed]), None)


def usable_citation(file: Path | None) -> Citation | None:
    """A mistake in the file should not keep anybody from packaging their results."""
    try:
        return read_citation(file) if file else None
    except InputError as error:
        say(f"{CITATION} is passed over, since it cannot be read. {error.message} {error.remedy}".strip())
        return None


def cited_names(file: Path | None) -> list[str]:
    """What anonymous work must not hold. Without that list nothing is written, since the search would pass."""
    try:
        return identifying(file) if file else []
    except InputError as error:
        raise InputError(
            f"The authors' names cannot be searched for, since {CITATION} cannot be read. {error.message}",
            error.remedy or "Mend the file.",
        ) from error


def refuse_sealed_citation(runs: Sequence[Run]) -> None:
    """It is a part of the recipe, so it cannot be dropped."""
    for run in (user for last in runs for _, user in lineage(last)):
        if SEALED_CITATION in run.sealed.files:
            raise CheckError(
                f"The package would not be anonymous: {run.recipe.workload} has {CITATION} among its sealed code.",
                "If `code` lists that file, take it out. Then run the workload again, or pass --accept-names.",
            )


def _in_project(runs: Sequence[Run], registry: Registry) -> Iterator[Path]:
    is_suite = registry.root == (bundled_dir() / "registry").resolve()
    if is_suite or not all(run.recipe.workload in registry.workloads for run in runs):
        return
    code = {registry.path(path) for run in runs for path in registry.workload(run.recipe.workload).code}
    root = registry.root.resolve()
    top = repository_top(root) or root
    for folder in (
        *(code if len(code) == 1 else ()),
        root,
        *(p for p in root.parents if p.is_relative_to(top)),
    ):
        if (folder / CITATION).is_file():
            yield (folder / CITATION).resolve()
