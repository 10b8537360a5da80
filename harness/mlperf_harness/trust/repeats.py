"""What it means that a rerun's results differ from the original's, and what further reruns of our own can tell.

A result is a deterministic output or a quality metric. Further reruns can only take a yes away, and never give one.
"""

import re
from collections.abc import Collection, Iterable

from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.reproduction import Comparison, Difference, Verdict
from mlperf_harness.formats.stages import state_folder
from mlperf_harness.trust.agreement import cpu_differences, same_value, why_bits_may_differ
from mlperf_harness.trust.names import files_named, wildcard_for
from mlperf_harness.trust.pairs import RunPair, listed
from mlperf_harness.trust.stored_models import is_checkpoint
from mlperf_harness.trust.verdicts import SOMETHING

REPEATS = Rule(
    "reproduce.repeats",
    "Where equal bits are promised, a result that differs also varies between our own reruns.",
)
MACHINE = Rule(
    "reproduce.machine",
    "A result that repeats here, and differs from the original's, had the original's CPU and engine.",
)

LOGGED_WEIGHTS = "the logged weights"
# A few metrics alone, such as an accuracy on 30 samples, can be equal several times over by chance.
_RERUNS_WITH_A_MODEL, _RERUNS_WITHOUT = 2, 8
_LOG = re.compile(r"\.(log|txt|jsonl?|csv|ya?ml)$|\.tfevents\.[^/]*$", re.IGNORECASE)


def other_numbers(first: Report, second: Report) -> set[str]:
    """The quality metrics in which two runs of one recipe differ, and their logged weights if those do."""
    values = {metric.name: metric.value for metric in second.metrics}
    names = {
        m.name for m in first.metrics if m.kind == "quality" and not same_value(m.value, values.get(m.name))
    }
    return names | ({LOGGED_WEIGHTS} if first.weights != second.weights else set())


def differences(pair: RunPair) -> list[str]:
    """The results in which the rerun differs from the original. A `*` stands for a timestamp in a name."""
    metrics = [metric.name for metric in pair.metrics if not metric.equal]
    return list(dict.fromkeys([*metrics, *map(wildcard_for, pair.changed)]))


def obstacles(pair: RunPair) -> list[str]:
    """Why equal bits are not promised for this pair. Empty if they are."""
    return list(why_bits_may_differ(pair.original.report, pair.rerun.report, pair.rerun.packages))


def is_at_stake(pair: RunPair, found: Comparison) -> bool:
    """Whether the verdict hangs on further reruns: a yes despite other bits, or a no that rests on a state alone.

    Segments from the middle of a chain have no metric, so another state is all that would speak against them.
    """
    part = pair.rerun.recipe.part
    only_states = found.rule == SOMETHING.id and part is not None and any(map(state_folder, part.run))
    return (found.verdict == "within-tolerance" or only_states) and not obstacles(pair)


def explanation(
    pair: RunPair, setup: Iterable[Difference], first_step: int | None, instance: str = ""
) -> str:
    """What two runs show by themselves about why their results differ. `setup` is all else that differs."""
    if not differences(pair):
        return ""
    sentences = [f"The bits of {listed(pair.changed)} differ."] if pair.changed else []
    if first_step is not None:
        sentences.append(
            f"The weights first differ at logged step {first_step}{instance and f' of {instance}'}."
        )
    if pair.original.recipe.execution_digest != pair.rerun.recipe.execution_digest:
        named = (
            d.what if len(d.original + d.rerun) > 60 else f"{d.what} ({d.original}, then {d.rerun})"
            for d in setup
            if d.what not in ("engine", "cpu", "instruction sets")
        )
        sentences.append(f"The runs differ in: {'; '.join(named)}.")
    elif found := obstacles(pair):
        sentences.append(f"Equal bits are not promised here, because {', and '.join(found)}.")
    return " ".join(sentences)


def _model_files(pair: RunPair) -> list[str]:
    return [name for name in pair.rerun.outputs if is_checkpoint(name) and name not in pair.copies]


def _models(pair: RunPair) -> set[str]:
    """A folder of checkpoints often holds a log too, whose times must not pass for weights that vary."""
    files = _model_files(pair)
    weights = [name for name in files if not _LOG.search(name)] or files
    return {*map(wildcard_for, weights), *([LOGGED_WEIGHTS] if pair.rerun.report.weights else [])}


def watched_outputs(pair: RunPair) -> list[str]:
    """The outputs that show whether the work repeats, whatever the author declares.

    A file in which a script states its own score is not among them, since such a file often holds a time too.
    """
    metrics, written = pair.rerun.recipe.metrics, pair.rerun.outputs
    scored = [
        metrics[m.name].file for m in pair.rerun.report.metrics if m.kind == "quality" and not m.self_reported
    ]
    raw = [name for pattern in filter(None, scored) for name in files_named(pattern, written)]
    return sorted({*(output.name for output in pair.outputs), *_model_files(pair), *raw})


def reruns_needed(pair: RunPair) -> int:
    """How many further reruns must agree with the first before we say that the recipe repeats."""
    return _RERUNS_WITH_A_MODEL if _models(pair) else _RERUNS_WITHOUT


def unexplained(pair: RunPair, varied: Collection[str]) -> list[str]:
    """The results that differ from the original's, although our own reruns, which differed in `varied`, repeat them.

    If anything varied, the work may not repeat, and an equal score may be chance. That does not hold if the trained
    models repeat. So it gains nothing to call a log with times in it deterministic.
    """
    models = _models(pair)
    if varied and not (models and models.isdisjoint(varied)):
        return []
    return [name for name in differences(pair) if name not in varied]


def refusal(
    pair: RunPair, varied: Collection[str], reruns: int, other_engine: str | None = None
) -> tuple[Verdict, Rule, str] | None:
    """What to say instead of yes after so many reruns of our own, all but one under changed conditions.

    `other_engine` is one that such a rerun used in place of the first one's.
    """
    if obstacles(pair) or not (names := unexplained(pair, varied)):
        return None
    agreement = (
        f"{reruns} reruns here agree with each other on {listed(names)}, whatever the clock, the order of threads,"
        " the process ids and the memory addresses."
    )
    theirs, ours, left = pair.original.report, pair.rerun.report, []
    if traits := cpu_differences(theirs, ours):
        left.append(
            f"The CPU is left as a cause, since it differs in {listed(traits)}. No library in the lock is known to go"
            f" by that, but one may. A rerun on the original's, {theirs.machine.hosts[0].cpu.model}, would tell."
        )
    if theirs.engine.name not in (ours.engine.name, other_engine):
        left.append(f"The engine is left as a cause. A rerun with --engine {theirs.engine.name} would tell.")
    if left:
        return "not-comparable", MACHINE, " ".join([agreement, *left])
    return (
        "outside-tolerance",
        REPEATS,
        f"{agreement} The CPUs are alike too, so no cause is left but a rare race. This suggests that the original's"
        " results did not come from this recipe.",
    )
