"""Open a stranger's result under the rules of `reproduce`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from mlperf_harness.commands.arguments import AnyPath, Names, listed
from mlperf_harness.commands.reproduction.command import admit, select_runs
from mlperf_harness.commands.review.remote import located
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.host.console import say
from mlperf_harness.host.keys import load_trust
from mlperf_harness.results.find import find_results, open_result
from mlperf_harness.results.run import Run


@contextmanager
def one_run_each(
    source: AnyPath, digest: str | None, signers: Names, workloads: Names, points: Names
) -> Iterator[list[Run]]:
    """The first run of each chosen workload. Raises an error unless all is intact, and signed as was asked."""
    trust = load_trust(listed(signers))
    with ExitStack() as stack:
        found = find_results(stack.enter_context(located(source, digest)))
        runs, refused = admit([stack.enter_context(open_result(result)) for result in found], trust)
        if refused:
            raise CheckError(refused[0].comparison.reason)
        by_workload: dict[str, list[Run]] = {}
        for run in select_runs(runs, listed(workloads), listed(points)) if runs else ():
            by_workload.setdefault(run.recipe.workload, []).append(run)
        if not by_workload:
            raise InputError("There is no run there.")
        for name, (first, *others) in by_workload.items():
            if others:
                say(
                    f"Of {len(others) + 1} runs of {name}, this is {first.path}. --point chooses one of a sweep's."
                )
        yield [first for first, *_ in by_workload.values()]
