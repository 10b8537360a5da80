"""Gather the findings that one cause gave, so that a reader sees each cause once for each workload."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.values import items, listed

_NUMBERS = re.compile(r"\b[0-9a-f]{8,32}\b|[0-9][0-9,._]*")
_SIZING_KEYS = ("dataset.record_length", "dataset.record_length_bytes", "reader.batch_size")

# In both tables a rule explains only rules that do not, directly or through others, explain it.
_LEAVES_UNCHECKED = {
    "2.1.12": "3.2.1 3.3.1",
    "2.1.13": "3.2.1 3.3.1",
    "2.1.17": "2.1.18 result",
    "2.1.20": "3.1.2 3.3.2 3.6.2 3.6.3 EDN-02",
    "2.1.23": "coverage result",
    "2.1.26": "4.3.2 4.6.3 4.7.1 EDN-02",
    "3.1.1": "3.3.4 3.3.7 3.4.1",
    "3.1.2": "3.3.3 3.3.4 3.3.6 runs-agree",
    "2.1.18": "result",
    "3.6.2": "EDN-02",
    "4.3.3": "4.3.5 4.6.1 4.6.2 4.6.3 4.6.4 EDN-02",
    "4.7.1": "result",
    "4.7.3": "4.7.4",
    "5.2.1": "5.1.2 5.2.2",
    "5.3.1": "coverage",
    "5.3.4": "result",
    "6.3.4.1": "6.3.4.2 6.3.4.3",
    "LEAF-01": "5.4.1 5.6.4 5.6.5 6.3.1.1 6.3.2.1 6.3.2.2 6.6.1",
}
"""The rules that lack their evidence when a rule objects to the same folders. A broken file can leave any so."""
_ALSO_BREAKS = {
    "run-identity": "2.1.11 3.6.2 3.6.3 EDN-02",
    "2.1.5": "CHECK-04",
    "2.1.17": "2.1.18",
    "3.1.2": "3.3.1",
    "3.2.1": "3.3.1",
    "3.6.2": "EDN-02 figures-agree",
    "3.6.3": "EDN-02 figures-agree",
    "4.3.2": "4.6.3 EDN-02",
    "4.3.3": "4.6.3 EDN-02",
    "4.3.5": "4.6.1",
    "4.6.3": "EDN-02",
    "4.7.1": "2.1.23 2.1.24",
    "6.3.4.1": "6.3.4.2 6.3.4.3",
}
"""The rules that say again, less directly, what a rule has found in the same workload."""


@dataclass(eq=False)
class _Cause:
    findings: list[Finding]
    """They have one rule and one status, and their messages differ only in numbers."""
    consequences: list[str] = field(default_factory=list)

    @property
    def first(self) -> Finding:
        return self.findings[0]


def above(path: str) -> Iterator[str]:
    """A path, and then each folder that holds it."""
    while path not in ("", "."):
        yield path
        path = path.rpartition("/")[0]
    yield "."


def by_cause(findings: Sequence[Finding], workloads: Collection[str]) -> list[Finding]:
    """One finding for each cause, at its workload's path. What blocks never hides behind a warning."""
    found: dict[str, dict[tuple[str, str, str], _Cause]] = {}
    # Where a submitter has no systems/ at all, its systems' missing descriptions are shown with that.
    undescribed = {each.path for each in findings if each.rule == "2.1.5" and each.values.get("missing")}
    for finding in findings:
        holders = undescribed if finding.rule == "2.1.7" else workloads
        workload = next((path for path in above(finding.path) if path in holders), finding.path)
        # Each result is a line of its own, although two may differ only in their figures.
        wording = finding.message if finding.rule == "result" else _NUMBERS.sub("", finding.message)
        key = (finding.rule, finding.status, wording)
        found.setdefault(workload, {}).setdefault(key, _Cause([])).findings.append(finding)
    shown = []
    for workload in sorted(found):
        causes = sorted(found[workload].values(), key=_worst_first)
        faults = [cause for cause in causes if cause.first.status != "pass"]
        roots = {cause: root for cause in faults for root in reversed(faults) if _explains(root, cause)}
        for cause, root in roots.items():
            while root in roots:
                root = roots[root]
            root.consequences.append(cause.first.rule)
        shown += [_merged(cause, workload) for cause in causes if cause not in roots]
    return shown


def _worst_first(cause: _Cause) -> tuple[bool, bool, bool, bool]:
    first = cause.first
    return not first.blocking, first.status == "pass", first.rule != "readable", first.rule != "result"


def _explains(root: _Cause, cause: _Cause) -> bool:
    fault, effect = root.first, cause.first
    if fault.rule == effect.rule or (effect.blocking and not fault.blocking):
        return False
    if fault.rule == "readable":
        return fault.message in effect.message or (effect.status == "unchecked" and _covers(root, cause))
    if (fault.rule, effect.rule) == ("2.1.5", "2.1.7"):
        return bool(fault.values.get("missing"))
    if fault.rule in ("3.6.2", "3.6.3") and effect.rule == "3.1.2" and effect.status == "fail":
        return any(key in _SIZING_KEYS for key in items(fault.values.get("refused")))
    if effect.status == "unchecked" or (effect.rule == "3.3.1" and effect.values.get("missing")):
        return effect.rule in _LEAVES_UNCHECKED.get(fault.rule, "").split() and _covers(root, cause)
    restates = effect.rule in _ALSO_BREAKS.get(fault.rule, "").split() and (
        effect.blocking or "regime" in effect.values
    )
    return restates and fault.status != "unchecked"


def _covers(root: _Cause, cause: _Cause) -> bool:
    """Whether each finding of `cause` is at, above or below a folder that `root` objects to."""
    own = {finding.path for finding in root.findings}
    holders = {folder for path in own for folder in above(path)}
    return all(each.path in holders or not own.isdisjoint(above(each.path)) for each in cause.findings)


def _merged(cause: _Cause, workload: str) -> Finding:
    first = cause.first
    paths = dict.fromkeys(each.path for each in cause.findings if each.path != workload)
    places = [path if workload == "." else path[len(workload) + 1 :] for path in paths]
    is_uniform = all(each.message == first.message for each in cause.findings)
    message = first.message
    if len(places) > 1 and first.status == "pass":
        message += f" [{len(places)} folders{'' if is_uniform else '; this is the first'}]"
    elif len(places) > 1:
        others = "and" if is_uniform else "and with other numbers in"
        message += f" [In {places[0]} {others} {len(places) - 1:,} more]"
    elif places and posixpath.basename(places[0]) != "run":
        message += f" [In {places[0]}]"
    if cause.consequences:
        message += f" It also affects {listed(dict.fromkeys(cause.consequences), 12)}."
    return first.model_copy(update={"path": workload, "message": message})
