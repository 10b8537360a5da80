"""Check a tree of MLPerf Storage results."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.findings import Check, Finding
from mlperf_harness.mlperf_storage import folders
from mlperf_harness.mlperf_storage.catalogue import RULES, SCOPES, Tree
from mlperf_harness.mlperf_storage.causes import above, by_cause
from mlperf_harness.mlperf_storage.detect import detect_edition
from mlperf_harness.mlperf_storage.discover import find_results
from mlperf_harness.mlperf_storage.editions import KINDS, ROUND_ENDED, Regime, edition_named
from mlperf_harness.mlperf_storage.figures import ResultRow, rows_of
from mlperf_harness.mlperf_storage.groups import group_runs
from mlperf_harness.mlperf_storage.rules import provenance, run, training
from mlperf_harness.mlperf_storage.rules.base import Terms
from mlperf_harness.mlperf_storage.submission import read_submission
from mlperf_harness.mlperf_storage.values import listed

_KIND_NAMES = {
    "training": "training",
    "checkpointing": "checkpointing",
    "vector_database": "vector database",
    "kv_cache": "KV cache",
}
_HARMLESS_TO_SKIP = (folders.CODE, folders.INNER_LINKS)


class StorageCheck(Check):
    edition: str
    edition_detected: bool
    regime: Regime | Literal["mixed"] | None
    """None in editions that have only one."""
    runs: int
    rules: tuple[str, ...]
    """Those that were asked for. None means all."""
    host_memory_limit_bytes: int | None
    workloads: tuple[str, ...]
    """The folders under which the table and the page gather findings."""
    results: tuple[ResultRow, ...]

    def for_reading(self) -> Sequence[Finding]:
        return by_cause(self.findings, frozenset(self.workloads))


def check_results(
    path: Path,
    edition: str | None = None,
    rules: Sequence[str] = (),
    host_memory_limit: int | None = None,
    regime: Regime | None = None,
) -> StorageCheck:
    """Check the results in a folder against the rules of their edition.

    `host_memory_limit` is in bytes, for each host. No file outside `path` is looked for.
    """
    if unknown := [name for name in rules if name not in RULES]:
        raise InputError(
            f"There is no rule {unknown[0]!r}.", f"Choose from {', '.join(sorted(RULES, key=_in_order))}."
        )
    if regime not in (None, *get_args(Regime)):
        raise InputError(f"There is no regime {regime!r}.", f"Choose {' or '.join(get_args(Regime))}.")
    stated = None if edition is None else edition_named(edition)
    listing = folders.list_folders(path)
    results = find_results(listing, path)
    applied = stated or detect_edition(results.runs or results.leaves)
    wanted = {name for name in rules or RULES if applied.name in RULES[name].editions}
    submission = read_submission(listing, results, applied, with_images=provenance.IMAGE_CONTENT.id in wanted)
    tree = Tree(applied, results, submission, group_runs(results.runs, applied))
    terms = Terms(applied, regime, host_memory_limit, submission.systems)

    findings, out_of_sight = _judged(tree, terms, wanted, all_passes=bool(rules))
    answered = {finding.rule for finding in findings}
    if rules:
        findings += _unanswered(tree, sorted(wanted - answered, key=_in_order), out_of_sight)
    findings += _unseen(tree, wanted)
    if not (results.runs or rules):
        findings = _without_a_result(findings)
    findings.sort(key=lambda finding: finding.path)

    regimes = Counter(filter(None, (terms.regime(leaf.date) for leaf in results.runs or results.leaves)))
    counts = Counter(each.kind for each in results.runs)
    held = ", ".join(f"{counts[kind]:,} {_KIND_NAMES[kind]}" for kind in KINDS if counts[kind])
    notes = [
        f"Edition {applied.name}, {'as stated' if stated else 'worked out from the files'}. Runs: {held or 'none'}.",
        *_regime_notes(regimes, regime, applied.name),
        *_listed("Only these rules were asked for", rules),
        *_listed(f"Not rules of edition {applied.name}", [name for name in rules if name not in wanted]),
        *_listed(
            "Not checked, because they need a folder higher up",
            sorted(out_of_sight - answered, key=_in_order),
        ),
        *_omissions(tree, wanted, findings),
    ]
    return StorageCheck(
        title=f"MLPerf Storage {applied.name} results",
        findings=tuple(findings),
        notes=tuple(notes),
        edition=applied.name,
        edition_detected=stated is None,
        regime="mixed" if len(regimes) > 1 else next(iter(regimes), None),
        runs=len(results.runs),
        rules=tuple(rules),
        host_memory_limit_bytes=host_memory_limit,
        workloads=tuple(sorted({*results.workloads, *(group.workload for group in tree.groups)})),
        results=tuple(_rows(tree, findings, is_whole=not rules)),
    )


def _in_order(rule: str) -> list[str]:
    return [part.zfill(3) if part.isdigit() else part for part in rule.split(".")]


def _judged(
    tree: Tree, terms: Terms, wanted: set[str], *, all_passes: bool
) -> tuple[list[Finding], set[str]]:
    """The findings, and the rules whose subjects lie above the checked folder."""
    findings: list[Finding] = []
    out_of_sight: set[str] = set()
    kinds = {leaf.kind for leaf in tree.results.runs}
    silent = set() if all_passes else {name for name in wanted if RULES[name].quiet}
    for scope in SCOPES:
        judges = [judge for judge in scope.judges if any(rule.id in wanted for rule in judge.rules)]
        subjects = scope.subjects(tree) if judges else ()
        if not subjects and kinds and (scope.above is True or scope.above in kinds):
            out_of_sight |= {rule.id for judge in judges for rule in judge.rules} & wanted
        findings += [
            finding
            for subject in subjects
            for judge in judges
            for finding in judge.findings(subject, terms)
            if finding.rule in wanted and not (finding.rule in silent and finding.status == "pass")
        ]
    return findings, out_of_sight


def _unanswered(tree: Tree, rules: Sequence[str], out_of_sight: Collection[str]) -> Iterator[Finding]:
    """A rule that was asked for is no pass if the tree has nothing that it speaks of."""
    applicable = {
        rule.id for scope in SCOPES if scope.subjects(tree) for judge in scope.judges for rule in judge.rules
    }
    for name in rules:
        if name in out_of_sight:
            yield RULES[name].unchecked(
                ".", "This rule needs more of the submission.", "Name a folder higher up."
            )
        elif name in (run.COVERAGE.id, run.ABANDONED.id):
            if name == run.ABANDONED.id or not any(_unseen(tree, {name})):
                yield RULES[name].passes(".", RULES[name].summary)
        elif name not in applicable:
            yield RULES[name].unchecked(".", "The folder holds nothing that this rule speaks of.")


def _unseen(tree: Tree, wanted: set[str]) -> Iterator[Finding]:
    """What may hold results, and was not looked into. A folder that cannot be listed counts for every rule."""
    for folder, cause in tree.results.unreadable.items():
        yield run.READABLE.unchecked(folder, f"The folder cannot be read: {cause}.")
    if run.COVERAGE.id not in wanted:
        return
    for reason, paths in tree.results.skipped.items():
        for path in () if reason in _HARMLESS_TO_SKIP else paths:
            if reason == folders.NO_RUNS and tree.edition.has_checker and _has_fixed_names(path):
                continue  # a layout rule refuses it
            message = f"This was not checked, as it is {reason}."
            if reason == folders.OUTER_LINKS:
                yield run.COVERAGE.unchecked(path, message, "Put a copy of the folder in the link's place.")
            else:
                yield run.COVERAGE.warns(path, message, "If it holds results, check it by itself.")
    for leaf in tree.results.preparations:
        if leaf.summary.trained:
            message = f"This run was not checked, as it is filed under {leaf.phase}/."
            yield run.COVERAGE.warns(leaf.path, message, "If it is a result, move it to run/.")
    for workload in tree.results.workloads.values():
        if workload.kind != "training" and not workload.runs:
            yield run.COVERAGE.unchecked(workload.path, "The workload has no finished run to check.")


def _has_fixed_names(path: str) -> bool:
    """Whether the layout of 3.0 says what the folder that holds `path` may contain."""
    return {"vector_database", "kv_cache"}.isdisjoint(path.split("/")[:-1])


def _without_a_result(findings: list[Finding]) -> list[Finding]:
    """Checking no run is never a yes."""
    if any(finding.blocking for finding in findings):
        return findings
    if any(finding.rule == run.ABANDONED.id for finding in findings):
        return [each.replace(blocking=True) if each.rule == run.ABANDONED.id else each for each in findings]
    return [*findings, run.COVERAGE.unchecked(".", "The folder holds no finished run.")]


def _rows(tree: Tree, findings: Sequence[Finding], *, is_whole: bool) -> Iterator[ResultRow]:
    """A result is blocked by a finding on one of its runs, its workload, a folder above it, or its code."""
    measured = {each.path for each in tree.results.runs}
    blocked = {finding.path for finding in findings if finding.blocking}
    workloads = {path for each in blocked - measured for path in above(each)} & tree.results.workloads.keys()
    images = {
        leaf.path: provenance.image_of(leaf, root) for root in tree.submission.roots for leaf in root.leaves
    }
    for group in tree.groups:
        own = {each.path for each in group.runs}
        code = {image.path for path in own if (image := images.get(path))}
        bearing = {*own, *code, *above(group.path)}
        passed = is_whole and not (bearing & blocked or group.workload in workloads)
        for row in rows_of(group, tree.edition):
            yield row.model_copy(update={"passed": passed and row.headline is not None})


def _regime_notes(regimes: Counter[Regime], chosen: Regime | None, edition: str) -> Iterator[str]:
    day = f"{ROUND_ENDED.day} {ROUND_ENDED:%B %Y}"
    if chosen:
        yield (
            f"Regime: {chosen}, as stated."
            if regimes
            else f"Edition {edition} has one regime, so --regime has no effect."
        )
        return
    if regimes["round"]:
        yield f"Regime: round, for the runs from before {day}. --regime current is stricter."
    if regimes["current"]:
        yield f"Regime: current, for the runs from {day} or later. --regime round is more lenient."


def _omissions(tree: Tree, wanted: set[str], findings: Sequence[Finding]) -> Iterator[str]:
    if training.SIMILAR_HOSTS.id in wanted:
        compared = {finding.path for finding in findings if finding.rule == training.SIMILAR_HOSTS.id}
        undescribed = [each.path for each in tree.runs("training") if each.path not in compared]
        yield from _listed("Hosts not compared (3.3.7), as system_info lists none", undescribed, most=3)
    pools = {pool.path for root in tree.submission.roots for pool in root.pools.values()}
    for reason in _HARMLESS_TO_SKIP:
        paths = [path for path in tree.results.skipped.get(reason, ()) if pools.isdisjoint(above(path))]
        yield from _listed(f"Left out as {reason}", paths, most=3)
    yield (
        "Not checked: whether the code is MLCommons' own, what logs and PDFs say, and whether the files are"
        " genuine. This is no MLCommons ruling."
    )


def _listed(label: str, names: Sequence[str], most: int = 40) -> Iterator[str]:
    if names:
        yield f"{label}: {listed(names, most)}."
