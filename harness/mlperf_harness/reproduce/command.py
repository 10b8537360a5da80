"""`reproduce` and `compare`, from a path to a statement."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mlperf_harness.console import say
from mlperf_harness.errors import CheckError, InputError
from mlperf_harness.files.scratch import scratch
from mlperf_harness.provenance.seal import seal_folder
from mlperf_harness.provenance.trust import Trust
from mlperf_harness.registry.load import Registry
from mlperf_harness.reproduce import export
from mlperf_harness.reproduce.model import Comparison, Reproduction
from mlperf_harness.reproduce.rerun import Compared, known_entries
from mlperf_harness.reproduce.verdict import Gate, compare, not_comparable
from mlperf_harness.result.find import Opened, distinct_runs
from mlperf_harness.result.output_dir import fresh_name, open_output_dir, publish
from mlperf_harness.result.run import Run
from mlperf_harness.result.verify import signers
from mlperf_harness.runner.session import Session


def admit(results: Sequence[Opened], trust: Trust) -> tuple[list[Run], list[Compared]]:
    """The runs that may be rerun, and a verdict for each result that may not. Says who signed."""
    admitted, refused = [], []
    for result in results:
        if reason := _refusal(result, trust):
            refused.append(
                Compared(Comparison(workload=result.path, verdict="not-comparable", reason=reason))
            )
        else:
            admitted.append(result)
    return distinct_runs(admitted), refused


def _refusal(result: Opened, trust: Trust) -> str:
    try:
        sealed = result.intact()
    except CheckError as error:
        return error.message
    for signer in signers(result):
        standing = (
            f"trusted: {trust.names[signer]}" if signer in trust.names else "an unknown key, not trusted"
        )
        say(f"{result.path} is intact, and signed by {signer} ({standing}).")
        if trust.exclusive and signer not in trust.names:
            return f"It is signed by {signer}, not by the signer you named."
    return "MLPerf Storage results hold no recipe that could be rerun." if sealed.kind == "storage" else ""


def select_workloads(runs: Sequence[Run], workloads: Sequence[str]) -> list[Run]:
    held = dict.fromkeys(run.recipe.workload for run in runs)
    if absent := [name for name in workloads if name not in held]:
        raise InputError(f"There is no run of {absent[0]} there.", f"It holds: {', '.join(held) or 'none'}.")
    return [run for run in runs if not workloads or run.recipe.workload in workloads]


def compare_runs(
    first: Sequence[Run], second: Sequence[Run], registry: Registry, trust: Trust
) -> Iterator[Compared]:
    """Each of the first against its counterpart: the same recipe if there is one, else the same workload."""
    waiting = list(second)
    for original in first:
        recipe = original.recipe
        alike = [
            run
            for run in waiting
            if (run.recipe.workload, run.recipe.profile) == (recipe.workload, recipe.profile)
        ]
        same = [run for run in alike if run.report.execution_digest == original.report.execution_digest]
        if rerun := next(iter(same or alike or (waiting if len(first) == len(second) == 1 else ())), None):
            waiting.remove(rerun)
            yield Compared(
                compare(original, rerun, known_entries(registry, recipe.workload), trust), original, rerun
            )
        else:
            yield Compared(
                not_comparable(original, trust, "The other result holds no run to compare it with."), original
            )


def gated(compared: Sequence[Compared], gate: Gate) -> list[Compared]:
    if not compared:
        raise InputError("There is no run to compare there.")
    return [replace(entry, comparison=gate.applied(entry.comparison)) for entry in compared]


def write_statement(session: Session, reproduction: Reproduction, compared: Sequence[Compared]) -> Path:
    """The reviewer's own signed word, which names each original and rerun by its statement's digest."""
    name = fresh_name("reproduction")
    dependencies = {f"package/{index}": digest for index, digest in enumerate(reproduction.packages, 1)}
    for index, result in enumerate(reproduction.results, 1):
        sides = {"original": result.original, "rerun": result.rerun}
        dependencies |= {f"{role}/{index}": side.statement for role, side in sides.items() if side}
    with scratch(open_output_dir(session.output_dir)) as work:
        draft = work / name
        draft.mkdir()
        (draft / "reproduction.json").write_bytes(reproduction.to_json())
        (draft / "reproduction.html").write_bytes(export.as_html(reproduction, compared).encode())
        (draft / "summary.md").write_bytes(export.as_markdown(reproduction).encode())
        (draft / "junit.xml").write_bytes(export.as_junit(reproduction).encode())
        parameters = reproduction.model_dump(mode="json", include={"overrides", "passed"})
        seal_folder(draft, "reproduction", session.key, parameters, dependencies)
        publish(draft, session.output_dir / name)
    return (session.output_dir / name).absolute()
