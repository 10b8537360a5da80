"""Findings for a spreadsheet or a browser."""

import json

from mlperf_harness.formats.findings import Check, Finding
from mlperf_harness.results.pages.check_text import tally
from mlperf_harness.results.render.html import render
from mlperf_harness.results.render.spreadsheet import to_csv


def as_csv(check: Check) -> str:
    return to_csv(
        ("rule", "status", "blocking", "path", "message", "remedy", "values"),
        ((f.rule, f.status, f.blocking, f.path, f.message, f.remedy, _values(f)) for f in check.findings),
    )


def as_html(check: Check) -> str:
    """Draw a check's findings as a page, the blocking ones first.

    Passes are folded away when they would bury the rest.
    """
    groups: dict[str, list[tuple[Finding, str]]] = {"Blocking": [], "Warnings": [], "Passed": []}
    findings = check.for_reading()
    for finding in findings:
        heading = "Blocking" if finding.blocking else "Passed" if finding.status == "pass" else "Warnings"
        groups[heading].append((finding, _values(finding)))
    return render(
        "findings.html", check=check, tally=tally(check, findings), total=len(findings), groups=groups.items()
    )


def _values(finding: Finding) -> str:
    return json.dumps(finding.values, ensure_ascii=False) if finding.values else ""
