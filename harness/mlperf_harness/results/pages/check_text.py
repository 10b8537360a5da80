"""Findings for a terminal."""

from collections import Counter
from collections.abc import Sequence

from mlperf_harness.formats.findings import Check, Finding


def tally(check: Check, shown: Sequence[Finding] | None = None) -> str:
    """Counts the findings as a reader sees them. `shown` saves gathering them again."""
    counts = Counter(finding.status for finding in (check.for_reading() if shown is None else shown))
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items())) or "nothing was checked"


def as_text(check: Check, *, show_passes: bool = True) -> str:
    """Findings under their paths, the verdict last."""
    findings = check.for_reading()
    shown = [finding for finding in findings if show_passes or finding.status != "pass"]
    width = max((len(finding.rule) for finding in shown), default=0)
    by_path: dict[str, list[str]] = {}
    for finding in shown:
        lines = by_path.setdefault(_one_line(finding.path), [])
        status = finding.status.upper() if finding.blocking else finding.status
        lines.append(f"  {status:<9}  {finding.rule:<{width}}  {_one_line(finding.message)}")
        if finding.remedy:
            lines.append(f"  {'':<9}  {'':<{width}}  -> {_one_line(finding.remedy)}")
    verdict = (
        f"{_one_line(check.title)}: {'passed' if check.passed else 'NOT PASSED'} ({tally(check, findings)})"
    )
    blocks = ["\n".join([path, *lines]) for path, lines in by_path.items()]
    return "\n\n".join(filter(None, [*blocks, "\n".join(map(_one_line, check.notes)), verdict]))


def _one_line(text: str) -> str:
    """A file name with a line break in it must not be able to print a verdict of its own."""
    return text.replace("\n", "\\n")
