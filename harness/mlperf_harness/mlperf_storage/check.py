"""Check a tree of MLPerf Storage training results."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.findings import Check, Finding, Rule
from mlperf_harness.mlperf_storage.detect import detect_edition
from mlperf_harness.mlperf_storage.discover import read_results
from mlperf_harness.mlperf_storage.editions import Edition, edition_named
from mlperf_harness.mlperf_storage.groups import group_runs
from mlperf_harness.mlperf_storage.model import Results, Run
from mlperf_harness.mlperf_storage.rules import group, layout, memory, run

_OF_THE_TREE = {
    layout.DESCRIPTIONS: layout.descriptions,
    layout.PHASES: layout.phases,
    layout.PREPARED_SIZE: layout.prepared_size,
}
_OF_A_GROUP = {
    group.RUN_COUNT: group.run_count,
    group.CONSECUTIVE: group.consecutive,
    group.RESULT: group.result,
    group.RUNS_AGREE: group.runs_agree,
}
_OF_A_RUN = {
    run.READABLE: run.readable,
    run.IDENTITY: run.identity,
    layout.RUN_FILES: layout.run_files,
    layout.CONFIG_FILES: layout.config_files,
    memory.MEMORY_EVIDENCE: memory.memory_evidence,
    run.UTILISATION: run.utilisation,
    run.SINGLE_HOST: run.single_host,
    run.EVEN_SPREAD: run.even_spread,
    run.SIMILAR_HOSTS: run.similar_hosts,
    run.SEPARATE_FOLDERS: run.separate_folders,
    run.CLOSED_OVERRIDES: run.overrides,
    run.OPEN_OVERRIDES: run.overrides,
}
RULES = {rule.id: rule for rule in (*_OF_THE_TREE, *_OF_A_GROUP, memory.DATASET_SIZE, *_OF_A_RUN)}

# These are this checker's own doubts, and silent when there are none, unless they are asked for.
_QUIET = {run.READABLE.id, run.IDENTITY.id, memory.MEMORY_EVIDENCE.id}


class StorageCheck(Check):
    edition: str
    edition_detected: bool
    runs: int
    rules: tuple[str, ...]
    """Those that were asked for. None means all."""
    host_memory_limit_bytes: int | None


def check_results(
    path: Path, edition: str | None = None, rules: Sequence[str] = (), host_memory_limit: int | None = None
) -> StorageCheck:
    """`host_memory_limit` is in bytes, for each host. No file outside `path` is looked for."""
    if unknown := [name for name in rules if name not in RULES]:
        raise InputError(f"There is no rule {unknown[0]!r}.", f"Choose from {', '.join(sorted(RULES))}.")
    stated = None if edition is None else edition_named(edition)
    results = read_results(path)
    applied = stated or detect_edition(results.runs)
    wanted = set(rules or RULES) - applied.lacks
    findings = [
        finding
        for finding in _findings(results, applied, wanted, host_memory_limit)
        if finding.rule in wanted and (rules or finding.status != "pass" or finding.rule not in _QUIET)
    ]
    answered = {finding.rule for finding in findings}
    beyond = [rule for rule in (*_OF_THE_TREE, *_OF_A_GROUP) if rule.id in wanted - answered]
    if rules:
        findings += [
            rule.unchecked(".", "This rule needs more of the submission.", "Name the submitter's folder.")
            for rule in beyond
        ]
    # A folder that could not be listed may hold runs, whichever rules were asked for.
    findings += [
        run.READABLE.unchecked(folder, f"The folder cannot be read: {cause}.")
        for folder, cause in results.unreadable.items()
    ]
    notes = [
        f"Edition {applied.name}, {'as stated' if stated else 'worked out from the files'}."
        f" Training runs: {len(results.runs):,}.",
        *_listed("Only these rules were asked for", rules),
        *_listed(f"Not rules of edition {applied.name}", [r for r in rules or RULES if r in applied.lacks]),
        *_listed("Not checked, because they need a folder higher up", [rule.id for rule in beyond]),
        *_omissions(results, wanted, findings),
    ]
    return StorageCheck(
        title=f"MLPerf Storage {applied.name} training results",
        findings=tuple(sorted(findings, key=lambda finding: finding.path)),
        notes=tuple(notes),
        edition=applied.name,
        edition_detected=stated is None,
        runs=len(results.runs),
        rules=tuple(rules),
        host_memory_limit_bytes=host_memory_limit,
    )


def _findings(results: Results, edition: Edition, wanted: set[str], limit: int | None) -> Iterator[Finding]:
    for rule, of_the_tree in _OF_THE_TREE.items():
        if rule.id in wanted:
            yield from of_the_tree(results, edition)
    if not results.is_one_run:
        for runs in group_runs(results.runs, edition):
            for rule, of_a_group in _OF_A_GROUP.items():
                if rule.id in wanted:
                    yield from of_a_group(runs, edition)
    every: dict[Rule, Callable[[Run, Edition], Iterator[Finding]]] = {
        memory.DATASET_SIZE: partial(memory.dataset_size, host_limit=limit),
        **_OF_A_RUN,
    }
    chosen = dict.fromkeys(of_a_run for rule, of_a_run in every.items() if rule.id in wanted)
    for one in results.runs:
        for of_a_run in chosen:
            yield from of_a_run(one, edition)


def _omissions(results: Results, wanted: set[str], findings: Sequence[Finding]) -> Iterator[str]:
    if run.SIMILAR_HOSTS.id in wanted:
        compared = {finding.path for finding in findings if finding.rule == run.SIMILAR_HOSTS.id}
        undescribed = [one.path for one in results.runs if one.path not in compared]
        yield from _listed("Hosts not compared (3.3.7), as system_info lists none", undescribed, most=3)
    for reason, folders in sorted(results.skipped.items()):
        yield from _listed(f"Left out as {reason}", folders, most=3)
    yield (
        "Not checked: checkpointing and other benchmarks' results, the submitted code, what descriptions"
        " and logs say, and whether the files are genuine. This is no MLCommons ruling."
    )


def _listed(label: str, names: Sequence[str], most: int = 30) -> Iterator[str]:
    if names:
        more = f" and {len(names) - most:,} more" if len(names) > most else ""
        yield f"{label}: {', '.join(names[:most])}{more}."
