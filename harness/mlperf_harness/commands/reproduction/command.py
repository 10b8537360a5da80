"""`reproduce` and `compare`, from a path to a statement."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mlperf_harness.commands.reproduction import export
from mlperf_harness.commands.reproduction.registries import Registries
from mlperf_harness.commands.reproduction.repetitions import counterparts, with_repetitions
from mlperf_harness.commands.reproduction.rerun import ComparedPair
from mlperf_harness.commands.reproduction.verdict import Gate, compare, not_comparable
from mlperf_harness.commands.sweeps.axes import select_points
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.reproduction import Comparison, Reproduction
from mlperf_harness.host.console import say
from mlperf_harness.host.keys import TrustedSigners
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.load import Registry
from mlperf_harness.results.find import OpenedResult, distinct_runs
from mlperf_harness.results.output_dir import fresh_name, open_output_dir, publish
from mlperf_harness.results.run import Run
from mlperf_harness.results.signed_folder import seal_folder
from mlperf_harness.results.verify import signers


def admit(results: Sequence[OpenedResult], trust: TrustedSigners) -> tuple[list[Run], list[ComparedPair]]:
    """The runs that may be rerun, and a verdict for each result that may not. Says who signed."""
    admitted, refused = [], []
    for result in results:
        if reason := _refusal(result, trust):
            refused.append(
                ComparedPair(Comparison(workload=result.path, verdict="not-comparable", reason=reason))
            )
        else:
            admitted.append(result)
    return distinct_runs(admitted), refused


def _refusal(result: OpenedResult, trust: TrustedSigners) -> str:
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


def select_runs(runs: Sequence[Run], workloads: Sequence[str], points: Sequence[str]) -> list[Run]:
    """A sweep's repetitions come in rounds, as they did when it first ran."""
    held = dict.fromkeys(run.recipe.workload for run in runs)
    if absent := [name for name in workloads if name not in held]:
        raise InputError(f"There is no run of {absent[0]} there.", f"It holds: {', '.join(held) or 'none'}.")
    chosen = select_points([run for run in runs if not workloads or run.recipe.workload in workloads], points)
    return sorted(chosen, key=lambda run: run.report.sweep.repetition if run.report.sweep else 0)


def compare_runs(
    first: Sequence[Run], second: Sequence[Run], registry: Registry, trust: TrustedSigners
) -> list[ComparedPair]:
    """A run is never compared with a copy of itself, which would show nothing."""
    compared, registries = [], Registries(registry)
    originals = {run.sealed.signed.digest for run in first}
    others = [run for run in second if run.sealed.signed.digest not in originals]
    for original, rerun in zip(first, counterparts(first, others), strict=True):
        if rerun:
            comparison = compare(original, rerun, registries.standing(original.recipe), trust)
        else:
            comparison = not_comparable(
                original, trust, "The other result holds no different run to compare it with."
            )
        compared.append(ComparedPair(comparison, original, rerun))
    return with_repetitions(compared, others)


def gated(compared: Sequence[ComparedPair], gate: Gate) -> list[ComparedPair]:
    if not compared:
        raise InputError("There is no run to compare there.")
    return [replace(entry, comparison=gate.applied(_placed(entry))) for entry in compared]


def _placed(entry: ComparedPair) -> Comparison:
    return entry.comparison.replace(sweep=entry.original.report.sweep if entry.original else None)


def write_statement(session: Session, reproduction: Reproduction, compared: Sequence[ComparedPair]) -> Path:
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
