"""The rules on KV cache runs."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.inference import CacheOption, CacheSummary, RankResult
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.rules.base import SINCE_3, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.values import Setting, Settings, listed, setting, spelled

FIXED_OPTIONS = StorageRule(
    "6.3.1.1", "A CLOSED run has the three options, with their fixed settings.", SINCE_3
)
SEQUENCE = StorageRule(
    "6.3.2.1", "A CLOSED run has seed 42, 3 trials, a 90 s pause and no custom config.", SINCE_3
)
NO_AUTOSCALING = StorageRule("6.3.2.2", "A CLOSED run does not autoscale.", SINCE_3)
RANKS = StorageRule("6.3.3.1", "The ranks are those of each host times the hosts.", SINCE_3)
ISOLATION = StorageRule("6.3.3.3", "No two clients share an output folder.", SINCE_3)
BANDWIDTH = StorageRule("6.3.4.1", "Bandwidth is the sum over ranks, averaged over trials.", SINCE_3)
THROUGHPUT = StorageRule("6.3.4.2", "Token throughput is the sum over ranks, averaged over trials.", SINCE_3)
LATENCY = StorageRule("6.3.4.3", "Device latency is that of the slowest rank.", SINCE_3)
USES_STORAGE = StorageRule("6.3.4.4", "Each option reaches the storage.", SINCE_3)
NOTHING_ELSE = StorageRule("6.6.1", "A CLOSED run sets nothing but its folders and its clients.", SINCE_3)
COMPLETE = StorageRule("kv-complete", "Every rank of every trial left its result.", SINCE_3)

_IN_ALL: Settings = {"duration": 300, "gpu-mem-gb": 0, "generation-mode": "none"}
_OPTIONS: dict[str, Settings] = {
    "1": {**_IN_ALL, "model": "llama3.1-8b", "num-users": 200, "cpu-mem-gb": 0, "max-concurrent-allocs": 16},
    "2": {**_IN_ALL, "model": "llama3.1-8b", "num-users": 100, "cpu-mem-gb": 4, "max-concurrent-allocs": 16},
    "3": {
        **_IN_ALL,
        "model": "llama3.1-70b-instruct",
        "num-users": 70,
        "cpu-mem-gb": 0,
        "max-concurrent-allocs": 4,
    },
}
_OWN_FLAGS = frozenset({"rank-output-base", "rank-cache-base", "seed-base", "config", "enable-autoscaling"})
_SEED, _TRIALS, _PAUSE = 42, 3, 90
_EARLIER_PAUSE = 20  # what the tool itself enforced for part of the round
_FLAG = re.compile(r"(?<!\S)--([\w-]+)(?:[=\s]\s*(?!--)(\S+))?")
_OPTION_FOLDER = re.compile(r"option_([0-9]+)/trial_")


def _launches(run: Run) -> list[Settings]:
    """The flags that each trial's clients were given.

    The metadata's `parameters` and `args` cannot serve: in a CLOSED run they hold defaults that were never used.
    """
    commands = run.metadata.commands if run.metadata else ()
    tails = (
        command.rpartition("mlperf_wrapper.py")[2] for command in commands if "mlperf_wrapper.py" in command
    )
    launches = [{name: setting(value or "true") for name, value in _FLAG.findall(tail)} for tail in tails]
    return [launch for launch in launches if "rank-output-base" in launch]  # early tools recorded no settings


def _option_of(launch: Settings) -> str | None:
    found = _OPTION_FOLDER.findall(str(launch.get("rank-output-base")))
    return found[-1] if found else None


def models_of(run: Run) -> dict[str, str]:
    """The model of each option whose launch was recorded."""
    return {_option_of(each) or "": spelled(each["model"]) for each in _launches(run) if "model" in each}


@judges(FIXED_OPTIONS, SEQUENCE, NO_AUTOSCALING, NOTHING_ELSE)
def closed(run: Run, terms: Terms) -> Iterator[Finding]:
    path, launches = run.path, _launches(run)
    if run.division == "open":
        for rule in closed.rules:
            yield rule.passes(path, "An OPEN run may change this.")
        return
    yield _fixed_options(run, launches)
    yield _sequence(run, launches, terms)
    if not launches:
        for rule in (NO_AUTOSCALING, NOTHING_ELSE):
            yield rule.unchecked(path, run.lacking("No metadata records the commands that ran"))
        return
    flags = {name for launch in launches for name in launch}
    scales = "enable-autoscaling" in flags
    yield NO_AUTOSCALING.decides(
        not scales, path, f"The clients ran {'with' if scales else 'without'} --enable-autoscaling."
    )
    added = [f"--{name}" for name in sorted(flags - _OWN_FLAGS - _OPTIONS["1"].keys())]
    if refused := [*added, *sorted(run.overrides.settings if run.overrides else ())]:
        yield NOTHING_ELSE.fails(path, f"CLOSED may not set {listed(refused)}.", refused=[*refused])
    else:
        yield NOTHING_ELSE.passes(path, "The clients were given only the options' own settings.")


def _fixed_options(run: Run, launches: Sequence[Settings]) -> Finding:
    if run.cache and run.cache.options.keys() != _OPTIONS.keys():
        return FIXED_OPTIONS.fails(
            run.path,
            f"The run has the options {listed(run.cache.options) or 'none'}; CLOSED needs 1, 2 and 3.",
        )
    changed = {
        f"option {option} has --{name} {spelled(launch.get(name))} in place of {spelled(value)}": None
        for option, fixed in _OPTIONS.items()
        for launch in launches
        for name, value in fixed.items()
        if _option_of(launch) == option and launch.get(name) != value
    }
    if changed:
        return FIXED_OPTIONS.fails(run.path, f"CLOSED fixes the workloads, but {listed(changed)}.")
    if absent := sorted(_OPTIONS.keys() - set(map(_option_of, launches))):
        return FIXED_OPTIONS.unchecked(
            run.path, run.lacking(f"No metadata records the command of option {listed(absent)}")
        )
    return FIXED_OPTIONS.passes(run.path, "All three options ran with their fixed settings.")


def _sequence(run: Run, launches: Sequence[Settings], terms: Terms) -> Finding:
    counted = (
        [run.cache.trials, *(option.trials for option in run.cache.options.values())] if run.cache else []
    )
    recorded: dict[str, tuple[Setting, list[Setting]]] = {
        "seed": (_SEED, [run.argument("seed"), *(launch.get("seed-base") for launch in launches)]),
        "trials": (_TRIALS, [run.argument("trials"), *counted]),
        "config": (None, [run.argument("config")]),
    }
    changed = {
        f"{name} is {'set' if fixed is None else f'{spelled(value)} in place of {fixed}'}": None
        for name, (fixed, values) in recorded.items()
        for value in values
        if value not in (None, fixed)
    }
    if changed:
        return SEQUENCE.fails(run.path, f"CLOSED fixes the sequence, but {listed(changed)}.")
    pause = run.argument("inter_option_delay")
    if None in (pause, run.argument("seed")):
        return SEQUENCE.unchecked(
            run.path, run.lacking("No metadata records the seed and the pause between options")
        )
    if pause != _PAUSE:
        message = (
            f"CLOSED fixes the sequence, but inter_option_delay is {spelled(pause)} in place of {_PAUSE}."
        )
        return SEQUENCE.breach(terms.regime(run.date) if pause == _EARLIER_PAUSE else None, run.path, message)
    return SEQUENCE.passes(
        run.path, f"The run has seed {_SEED}, {_TRIALS} trials and {_PAUSE} s between options."
    )


@judges(RANKS, ISOLATION, USES_STORAGE, COMPLETE)
def clients(run: Run, terms: Terms) -> Iterator[Finding]:
    found, path = run.cache, run.path
    if found is None or not found.options:
        for rule in clients.rules:
            yield rule.unchecked(path, run.lacking("The run has no summary with options"))
        return
    if found.ranks and found.hosts and found.ranks_per_host:
        counts = {
            found.ranks,
            found.hosts * found.ranks_per_host,
            *(each.ranks for each in found.options.values()),
        }
        message = (
            f"The run has {found.ranks} ranks, and {found.ranks_per_host} on each of {found.hosts} hosts."
        )
        more = "" if len(counts) == 1 else " Each option's rank_count must be their product too."
        yield RANKS.decides(
            len(counts) == 1,
            path,
            message + more,
            ranks=found.ranks,
            options=len(found.options),
            trials=found.trials,
        )
    else:
        yield RANKS.unchecked(path, "The summary has no usable npernode, host_count or total_ranks.")
    written = Counter(
        f"option_{each.option}/trial_{each.trial}/rank_{each.rank}" for each in found.rank_results
    )
    if shared := [folder for folder, files in written.items() if files > 1]:
        yield ISOLATION.fails(path, f"More than one client wrote to {listed(shared, 3)}.")
    elif written:
        yield ISOLATION.passes(path, f"Each of {len(written):,} rank folders holds one result.")
    if idle := [name for name, option in found.options.items() if _stayed_in_memory(option)]:
        message = (
            f"In option {listed(idle)}, no rank read from the storage, so the figures say nothing of it."
        )
        yield (USES_STORAGE.warns if run.division == "open" else USES_STORAGE.fails)(path, message)
    else:
        yield USES_STORAGE.passes(path, "Every option read from the storage.")
    if found.partial:
        absent = sum(option.missing_files for option in found.options.values())
        message = f"The run is a partial failure: a trial failed, or ranks left no result. Results missing: {absent}."
        yield COMPLETE.warns(
            path, message, "Its figures count only the ranks that finished.", missing_files=absent
        )
    else:
        yield COMPLETE.passes(path, "The summary reports no failed trial and no missing result.")


def _expected_results(option: CacheOption) -> int:
    return (option.ranks or 0) * (option.trials or 0) - option.missing_files


def _stayed_in_memory(option: CacheOption) -> bool:
    return option.figures.read_gib_per_second == 0 or option.cpu_tier_ranks >= _expected_results(option) > 0


def combined(results: Sequence[RankResult], figure: str, trials: int | None = None) -> float:
    """One figure of an option from its ranks. A rank that lacks the figure counts as 0, as it does to the tool."""
    by_trial: dict[str, list[float]] = defaultdict(list)
    for result in results:
        by_trial[result.trial].append(getattr(result.figures, figure) or 0)
    if figure.endswith("p95_ms"):
        return max(map(max, by_trial.values()))
    return fmean(map(sum, by_trial.values())) * len(by_trial) / (trials or len(by_trial))


def results_of(summary: CacheSummary, name: str) -> list[RankResult]:
    """All of an option's rank results, or none if some that the summary counted are not there."""
    results = [each for each in summary.rank_results if each.option == name]
    return results if len(results) >= _expected_results(summary.options[name]) else []


@judges(BANDWIDTH, THROUGHPUT, LATENCY)
def aggregates(run: Run, terms: Terms) -> Iterator[Finding]:
    found = run.cache
    if found is None or not found.options:
        for rule in aggregates.rules:
            yield rule.unchecked(run.path, run.lacking("The run has no summary with options"))
        return
    results = {name: results_of(found, name) for name in found.options}
    for rule, figures in (
        (BANDWIDTH, ("read_gib_per_second", "write_gib_per_second")),
        (THROUGHPUT, ("tokens_per_second",)),
        (LATENCY, ("read_p95_ms", "write_p95_ms")),
    ):
        wrong = []
        for name, option in found.options.items():
            for figure in figures if results[name] else ():
                stated, own = getattr(option.figures, figure), combined(results[name], figure)
                # A trial that left no result at all may or may not count in the mean.
                fair = (own, combined(results[name], figure, option.trials))
                is_unstated_latency = stated is None and rule is LATENCY  # summaries of the round lack it
                if not is_unstated_latency and not (
                    stated is not None and any(math.isclose(stated, each, rel_tol=1e-6) for each in fair)
                ):
                    wrong.append(
                        f"option {name} has {figure} {spelled(stated)}, and its ranks give {own:.10g}"
                    )
        if wrong:
            yield rule.fails(
                run.path, f"The summary does not follow from the ranks' results: {listed(wrong, 3)}."
            )
        elif absent := [name for name in results if not results[name]]:
            message = f"Results of ranks are missing from option {listed(absent)}, so the summary cannot be recomputed"
            yield rule.unchecked(run.path, run.lacking(message))
        else:
            yield rule.passes(run.path, f"The ranks' results give the summary's {' and '.join(figures)}.")
