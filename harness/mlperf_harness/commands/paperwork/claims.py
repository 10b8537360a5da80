"""A paper's claims as LaTeX: a macro for each measured number, and one table of them all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal, localcontext

from mlperf_harness.formats.claims import Claim, ClaimResult, PrintedNumber
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.results.render import latex
from mlperf_harness.results.run import Run
from mlperf_harness.trust.claims import judge_claims, measured_by, misjudged_claims

# An id is an argument and no part of a macro's name, so that any id serves, and none meets a macro of the paper's.
_LOOKUP = r"""\providecommand*\mlperflookup[2]{\ifcsname mlperf:#1:\detokenize{#2}\endcsname
  \csname mlperf:#1:\detokenize{#2}\expandafter\endcsname
  \else\PackageError{mlperf}{No measured number is named '\detokenize{#2}'}{Check the id in workloads.yaml.}\fi}
\providecommand*\claimvalue{\mlperflookup{value}}
\providecommand*\claimnumber{\mlperflookup{number}}"""


@dataclass(frozen=True)
class MeasuredClaim:
    workload: str
    name: str
    """Its id, after its workload's if another workload has that id too."""
    claim: Claim
    result: ClaimResult
    rounded: str
    """For a claim on a number that has a value, that value as the paper would print it."""


def measured_claims(runs: Sequence[Run]) -> list[MeasuredClaim]:
    """The runs' claims, judged afresh from their signed metrics."""
    found, uses = [], Counter(name for run in runs for name in run.recipe.claims)
    for run in runs:
        if fault := next(misjudged_claims(run.signed), None):
            raise CheckError(f"{run.path} is no source for a paper: {fault}.")
        recipe, sides = run.recipe, measured_by(run.recipe)
        for result in judge_claims(recipe, run.report.metrics, run.outputs):
            claim, rounded = recipe.claims[result.id], ""
            if claim.is_ is not None and isinstance(result.value, int | float) and not recipe.claims_aside:
                unit = recipe.metrics[sides[result.id][0][0]].unit
                is_exact = result.status == "holds" and claim.within is None
                rounded = as_printed(None if is_exact else result.value, claim.is_, unit)
            name = f"{recipe.workload}/{result.id}" if uses[result.id] > 1 else result.id
            found.append(MeasuredClaim(recipe.workload, name, claim, result, rounded))
    return found


def as_printed(value: float | None, pattern: str, unit: str = "") -> str:
    """A value in the notation of another number, and with its digits. None stands for that number itself.

    A value halfway between two roundings bears out a paper with either, and the paper's own is then the right one.
    """
    paper = PrintedNumber.parse(pattern)
    with localcontext(prec=400, rounding=ROUND_HALF_UP):
        exact = paper.digits if value is None else Decimal(repr(value)) * paper.scale(unit)
        _, digits, exponent = paper.digits.as_tuple()
        if "e" in pattern.lower() and exact:
            text = f"{exact:.{len(digits) - 1}e}"
        else:
            text = f"{exact:z{',' if ',' in pattern else ''}.{max(0, -int(exponent))}f}"
    if pattern.strip().lstrip("+-\N{MINUS SIGN}\N{EN DASH}").startswith(".") and text.lstrip("-").startswith(
        "0."
    ):
        text = text.replace("0.", ".", 1)
    sign = "+" if pattern.strip().startswith("+") and not text.startswith("-") else ""
    return sign + text + ("%" if paper.is_percent else "")


def claims_table(claims: Sequence[MeasuredClaim]) -> str:
    """A booktabs table as wide as the line, whose cells wrap."""
    shares = (".18", ".2", ".23", ".22", ".17")
    columns = "".join(rf"p{{\dimexpr{share}\linewidth-1.6\tabcolsep\relax}}" for share in shares)

    def row(*cells: str) -> str:
        return " & ".join(rf"\raggedright\hspace{{0pt}}{cell}" for cell in cells) + r" \tabularnewline"

    rows = (
        row(_breakable(one.name), latex.escape(one.result.at), _stated(one), _measured(one), _status(one))
        for one in claims
    )
    head = row("Claim", "Place", "Paper", "Measured", "Status")
    lines = [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", head, r"\midrule", *rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _breakable(name: str) -> str:
    return latex.escape(name).replace(r"\_", r"\_\allowbreak{}")


def _stated(one: MeasuredClaim) -> str:
    if one.claim.is_ is None:
        return _breakable(one.result.paper)
    within = f" (within {latex.number(as_printed(None, one.claim.within))})" if one.claim.within else ""
    return latex.number(as_printed(None, one.claim.is_)) + within


def _measured(one: MeasuredClaim) -> str:
    if one.result.status == "unchecked":
        return "not measured"
    if one.claim.output and one.result.value:
        return "written"
    return latex.number(one.rounded) if one.rounded else latex.escape(one.result.shown)


def _status(one: MeasuredClaim) -> str:
    return r"\textbf{fails}" if one.result.status == "fails" else one.result.status


def claims_file(runs: Sequence[Run]) -> str:
    """A file for a paper's preamble."""
    if not (claims := measured_claims(runs)):
        raise InputError(
            "These runs have no claims.", "Declare them under `claims` in workloads.yaml, and run again."
        )
    if all(one.result.status == "unchecked" for one in claims):
        raise InputError(
            f"These runs measure none of the claims, since {claims[0].result.reason}.",
            "Name a run with the profile and the settings that the paper is about.",
        )
    lines = [
        r"% Written by `mlperf report --format latex`. Put \usepackage{booktabs} and \input this file in the preamble.",
        r"% \claimvalue{ID} is a measured number, \claimnumber{ID} has no percent sign, \claimstable is the table.",
        *(f"% From {run.recipe.workload}, whose recipe is {run.report.execution_digest}" for run in runs),
        latex.CHARACTER_MACRO,
        _LOOKUP,
    ]
    for one in (one for one in claims if one.rounded):
        for name in dict.fromkeys([one.name, f"{one.workload}/{one.result.id}"]):
            for kind, text in (("value", one.rounded), ("number", one.rounded.removesuffix("%"))):
                macro = rf"\csname mlperf:{kind}:\detokenize{{{name}}}\endcsname"
                lines.append(rf"\expandafter\def{macro}{{{latex.number(text)}}}")
    return "\n".join([*lines, r"\newcommand\claimstable{%", claims_table(claims) + "}", ""])
