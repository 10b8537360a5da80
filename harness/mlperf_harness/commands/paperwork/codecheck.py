"""The author's part of a codecheck.yml, after version 2.0 of CODECHECK's specification."""

from collections.abc import Sequence
from typing import Any

import yaml

from mlperf_harness.commands.paperwork.claims import measured_claims
from mlperf_harness.results.citation import Citation
from mlperf_harness.results.run import Run
from mlperf_harness.trust.claims import measured_by
from mlperf_harness.trust.runs import matching

_HEAD = "%YAML 1.1\n---\n# Written by `mlperf report --format codecheck`. Fill in each value that is null.\n"
_FOOT = "# The codechecker adds `codechecker`, `report`, `summary` and `certificate`.\n"


def codecheck(runs: Sequence[Run], citation: Citation) -> str:
    paper = citation.paper
    authors = [{"name": author.name, "ORCID": author.orcid or None} for author in paper.authors]
    document: dict[str, Any] = {
        "version": "https://codecheck.org.uk/spec/config/2.0/",
        "manifest": _manifest(runs),
        "paper": {
            "title": paper.title or None,
            "authors": authors or [{"name": None, "ORCID": None}],
            "reference": f"https://doi.org/{paper.doi}" if paper.doi else paper.url or None,
        },
    }
    document |= {"repository": citation.artifact.url} if citation.artifact.url else {}
    return _HEAD + yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=110) + _FOOT


def _manifest(runs: Sequence[Run]) -> list[dict[str, str]]:
    """The files behind the claims. Of a workload without claims, all those that a rerun compares."""
    comments: dict[str, list[str]] = {}
    for run in runs:
        recipe, sides = run.recipe, measured_by(run.recipe)
        files = {name: metric.file for name, metric in recipe.metrics.items() if metric.file}
        wanted = [
            (
                [one.claim.output]
                if one.claim.output
                else [files[m] for s in sides[one.name] for m in s if m in files],
                f"{one.result.at or 'The paper'} (claim {one.name})",
            )
            for one in measured_claims([run])
        ] or [
            *(([file], f"The metric {name}") for name, file in files.items()),
            (list(recipe.deterministic), f"An output of {recipe.workload} that a rerun must repeat"),
        ]
        for patterns, comment in wanted:
            for name in sorted(matching(run.outputs, patterns)):
                comments.setdefault(name, []).append(comment)
    entries = [{"file": name, "comment": "; ".join(dict.fromkeys(texts))} for name, texts in comments.items()]
    if entries:
        return entries
    metrics = dict.fromkeys(metric.name.partition("/")[0] for run in runs for metric in run.report.metrics)
    instead = f" Compare the metrics that `mlperf reproduce` shows: {', '.join(metrics)}." if metrics else ""
    return [{"comment": f"The results are not taken from any output file.{instead}"}]
