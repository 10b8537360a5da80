"""Choose the registry of a command that was given no `--registry`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mlperf_harness.commands.arguments import AnyPath, Names, as_path, listed
from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.host.console import say
from mlperf_harness.registry.load import Registry, load_registry


def registry_folder(given: AnyPath | None, workloads: Names = (), *others: str | None) -> Path | None:
    """The folder that was named, or else the current one if it has a workloads.yaml. None stands for the suite.

    The suite is still taken for workloads, suites or datasets that only it has.
    """
    if given is not None:
        return as_path(given)
    if not Path("workloads.yaml").is_file():
        return None
    wanted = {*listed(workloads), *filter(None, others)}
    if wanted and wanted.isdisjoint(_names(load_registry(Path()))) and wanted <= _names(load_registry()):
        return None
    say("Using ./workloads.yaml.")
    return Path()


def graders_folder(given: AnyPath | None, path: Path) -> Path | None:
    """As `registry_folder`, for grading the results at `path`.

    The current folder may be a student's, so it never takes the place of the suite's own terms.
    """
    is_guessed = given is None and Path("workloads.yaml").is_file()
    if is_guessed and not load_registry().workloads.keys().isdisjoint(_workloads_at(path)):
        say("Grading by the suite's registry, and not by ./workloads.yaml. `--registry .` chooses that one.")
        return None
    return registry_folder(given)


def _workloads_at(path: Path) -> Iterator[str]:
    from mlperf_harness.results.find import find_results, open_result

    for found in find_results(path):
        with suppress(HarnessError), open_result(found) as result:  # grading says what is wrong with it
            yield from (run.recipe.workload for run in result.runs)


def _names(registry: Registry) -> set[str]:
    suites = (workload.suite for workload in registry.workloads.values())
    return {*registry.workloads, *registry.datasets, *filter(None, suites)}
