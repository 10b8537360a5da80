"""`reproduce --first`: stop a rerun after some time, and compare its weights so far."""

from pathlib import Path

from mlperf_harness.commands.reproduction.comparison import not_comparable
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.machine import Machine
from mlperf_harness.formats.reproduction import Comparison
from mlperf_harness.host.fingerprint import fingerprint
from mlperf_harness.host.variables import seconds_in
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run, read_events
from mlperf_harness.trust.agreement import why_bits_may_differ
from mlperf_harness.trust.beginnings import judge_beginning
from mlperf_harness.trust.signatures import TrustedSigners


def parse_duration(text: str | float) -> float:
    if not (seconds := seconds_in(str(text))) or seconds > 1e8:
        raise InputError(f"--first takes a time such as 90s, 5m or 2h, and {str(text)[:40]!r} is none.")
    return seconds


def require_digests(original: Run) -> None:
    if original.recipe.stages:
        raise InputError("--first is for a run without stages.", "Use --sample, --claim or --from.")
    if not original.report.weights:
        raise InputError(
            "It logged no digest of its weights, so --first has nothing to compare.", "Reproduce all of it."
        )


def compare_beginning(
    session: Session, original: Run, plan: Plan, logs: Path, trust: TrustedSigners
) -> Comparison:
    """`logs` are those of the stopped rerun."""
    paths = {name: logs / f"{name}.events.jsonl" for name in plan.recipe.step_names()}
    logged = {name: read_events(path) for name, path in paths.items() if path.is_file()}
    theirs = original.report
    ours = theirs.replace(  # a stopped run has no report, and this is all of one that a promise rests on
        execution_digest=plan.recipe.execution_digest,
        machine=Machine.of([fingerprint(session.setting.salt)]),
        image=theirs.image.replace(platform=session.setting.platform or session.engine.platform),
    )
    excuse = next(why_bits_may_differ(theirs, ours, original.inspected.packages), "")
    found = not_comparable(original, trust, "")
    if not theirs.passed:
        found = found.replace(unmet=("The original did not pass its own checks.",))
    return judge_beginning(found, original.inspected, logged, excuse)
