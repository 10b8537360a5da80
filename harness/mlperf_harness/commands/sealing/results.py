"""Declare what a first run wrote and printed as the results of a draft. It never looks at a rerun."""

from collections.abc import Iterable

from mlperf_harness.commands.sealing.metrics import find_metrics
from mlperf_harness.commands.sealing.outputs import (
    downloaded_outputs,
    is_log,
    patterns_for,
    printed_output,
    scores_in_logs,
    spelled,
)
from mlperf_harness.commands.sealing.pipeline_runs import declare_stage_results
from mlperf_harness.commands.sealing.timings import Timings, has_more
from mlperf_harness.formats.self_check import ListedOutput
from mlperf_harness.formats.workspace import UNTIMED
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.results.run import Run
from mlperf_harness.trust.runs import matching


def declare_results(draft: Draft, run: Run, reads_clock: bool) -> None:
    """Give the draft the run's metrics, and make every output deterministic that is neither a log nor a timing."""
    if draft.pipeline:
        declare_stage_results(draft, run, reads_clock)
        _explain_timings(draft)
        return
    timings, folder, downloaded = (
        Timings(run.report, reads_clock),
        run.folder / "outputs",
        downloaded_outputs(run),
    )
    own = [name for name in run.outputs if not is_log(name) and name not in downloaded]
    timed = {name: pattern for name in own if (pattern := timings.pattern_for(folder / name))}
    timing_files = {name for name in own if timings.is_timing_file(folder / name)}
    mixed = {
        n: pattern for n, pattern in timed.items() if n not in timing_files and has_more(folder / n, pattern)
    }
    results = [name for name in run.outputs if not (is_log(name) or name in timed or name in timing_files)]
    draft.metrics, lost = find_metrics(run, own, timings)
    # A run whose scores stand only in its log must not pass on a copy of its settings.
    has_scores = any(metric.kind == "quality" for metric in draft.metrics.values())
    in_part = mixed | ({} if has_scores else scores_in_logs(run, results))
    others = {*run.outputs, *run.recipe.code}.difference(results)
    # The draft already names the old files that the run rewrites. A log among them must stay out of the code too.
    kept = [pattern for pattern in draft.deterministic if matching(dict.fromkeys(results, ""), [pattern])]
    old = [name for name in (*draft.deterministic, *draft.withhold) if name not in (*kept, UNTIMED, *in_part)]
    old = [name for name in old if (draft.root / name).is_file()]
    patterns = patterns_for(results - matching(run.outputs, kept).keys(), others)
    draft.timings = {spelled(name): pattern for name, pattern in in_part.items()}
    draft.printed = printed_output(run, [*results, *mixed], reads_clock)
    derived = [UNTIMED if in_part else "", draft.printed.file if draft.printed else ""]
    draft.deterministic = [*kept, *patterns, *filter(None, derived)]
    draft.withhold = list(
        dict.fromkeys([*old, *patterns_for(downloaded, {*run.outputs, *run.recipe.code} - downloaded)])
    )
    _explain(draft, lost)


def _explain_timings(draft: Draft) -> None:
    for name, pattern in draft.timings.items():
        if is_log(name):
            draft.guess(f"Only {name} holds the run's scores, so a rerun must repeat those.")
        elif name.endswith((".json", ".jsonl", ".csv", ".tsv")):
            keys = pattern.replace("\\", "").replace("|", ", ")
            draft.guess(f"In {name}, these are taken for timings, and a rerun need not repeat them: {keys}.")
        else:
            draft.guess(
                f"{name} holds timings or memory addresses, so a rerun is compared with the rest of it."
            )


def _explain(draft: Draft, lost: Iterable[str]) -> None:
    _explain_timings(draft)
    if draft.printed:
        less = ", without its timings" if draft.printed.ignore else ""
        more = ", and with the digests of its weights" if draft.printed.weights else ""
        draft.guess(
            f"The run writes no result to a file, so what it prints is kept as {draft.printed.file}{less}{more}."
        )
    if draft.withhold:
        draft.guess(
            f"Downloads, and logs that are read back, are carried only as digests: {', '.join(draft.withhold)}."
        )
    for name in dict.fromkeys(lost):
        draft.guess(f"{name} ends as NaN or infinity, so it is no metric. The training may have diverged.")


def listed_outputs(run: Run, reads_clock: bool) -> tuple[ListedOutput, ...]:
    """Say of each output whether a rerun must repeat it, and if not, why."""
    compared, timings = matching(run.outputs, run.recipe.deterministic), Timings(run.report, reads_clock)

    def reason(name: str) -> str:
        if f"{UNTIMED}/{name}" in compared:
            is_cut = is_log(name) and any("(*SKIP)" in pattern for pattern in run.recipe.timings.values())
            return (
                "a log, of which only the scores are compared" if is_cut else "compared without its timings"
            )
        if is_log(name):
            return "a log"
        path = run.folder / "outputs" / name
        is_timed = timings.is_timing_file(path) or timings.pattern_for(path)
        return "timings" if is_timed else "workloads.yaml does not list it"

    return tuple(
        ListedOutput(
            name=name, deterministic=name in compared, reason="" if name in compared else reason(name)
        )
        for name in sorted(run.outputs)
        if not name.startswith(f"{UNTIMED}/")
    )
