"""`report --format latex`, `appendix` and `codecheck`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.commands.paperwork.appendix import BLANK, appendix
from mlperf_harness.commands.paperwork.claims import claims_file
from mlperf_harness.commands.paperwork.codecheck import codecheck
from mlperf_harness.commands.paperwork.credit import citation_file, cited_names
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.host.console import say
from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.citation import Citation, read_citation
from mlperf_harness.results.find import OpenedResult, distinct_runs, open_results
from mlperf_harness.results.recency import recency
from mlperf_harness.results.render.latex import escape, unspelled
from mlperf_harness.results.run import Run
from mlperf_harness.trust.stages import VERIFY_STAGES, chain_findings

Form = Literal["latex", "appendix", "codecheck"]


def paperwork_text(path: Path, form: Form, *, anonymous: bool = False, registry: Path | None = None) -> str:
    """The text of one document, from the signed runs at a path."""
    with open_results(path) as results:
        runs = _sources(results, path)
        is_cited = anonymous or form != "latex"
        file = citation_file(results, runs, load_registry(registry_folder(registry))) if is_cited else None
        if form == "latex":
            text = claims_file(runs)
        else:
            if not (file or anonymous):
                say(
                    "No CITATION.cff belongs to these results, so the title, authors, licence and DOI are blank."
                )
            citation = read_citation(file) if file and not anonymous else Citation()
            package = path.name if path.is_file() and not anonymous else "PACKAGE.zip"
            text = appendix(runs, citation, package) if form == "appendix" else codecheck(runs, citation)
        if anonymous:
            _refuse_names(text, cited_names(file))
        for run in (run for run in runs if not run.report.passed):
            say(f"{run.path} did not pass. {' '.join(run.report.problems)}")
    if blanks := form == "appendix" and text.count(f"{BLANK}{{"):
        say(f"{blanks} blanks are left for you. Search the file for {BLANK}.")
    if form != "codecheck" and (characters := unspelled(text)):
        say(
            f"pdfLaTeX has no spelling for {' '.join(characters[:20])}, and will print each one's code in its place."
        )
    return text


def _refuse_names(text: str, names: Sequence[str]) -> None:
    """The runs may name their authors too, as in the address of a dataset."""
    for name in names:
        if name in text or escape(name) in text:
            raise CheckError(
                f"The document would not be anonymous: the runs hold {name!r}, which is in your CITATION.cff.",
                "Take it out of workloads.yaml and datasets.yaml, and run again.",
            )


def _sources(results: list[OpenedResult], path: Path) -> list[Run]:
    """Of each workload, the newest whole run that its claims are about. Whether they hold plays no part."""
    if not (whole := [run for run in distinct_runs(results) if not run.recipe.part]):
        raise InputError(
            f"{path} holds no whole run.", "Name a run folder, a folder of results or a package."
        )
    age = recency(results)
    ordered = sorted(whole, key=lambda run: (run.recipe.workload, not run.recipe.claims_aside, age(run)))
    chosen = list({run.recipe.workload: run for run in ordered}.values())
    for run in chosen:
        for finding in chain_findings(VERIFY_STAGES, run.signed) if run.recipe.stages else ():
            if finding.blocking:
                raise CheckError(f"{run.path} is no source for a paper. {finding.message}")
    if len(chosen) < len(whole):
        say(
            f"Of {len(whole):,} runs, the newest of each workload is used: {', '.join(run.path for run in chosen)}."
        )
    return chosen
