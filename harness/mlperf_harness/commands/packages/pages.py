"""The two pages that a person finds on unpacking a package."""

from collections.abc import Mapping, Sequence

from mlperf_harness.commands.packages.contents import OmittedInput, lineage
from mlperf_harness.commands.packages.seeds import OtherSeeds
from mlperf_harness.commands.packages.withheld import WithheldOutput, describe_withheld
from mlperf_harness.commands.sweeps.axes import label
from mlperf_harness.formats.report import NOTICE
from mlperf_harness.formats.self_check import SELF_CHECK, SelfCheck
from mlperf_harness.formats.statement import INPUTS, RUNS
from mlperf_harness.formats.sweep import AbsentRuns
from mlperf_harness.results.render.markdown import escape, table
from mlperf_harness.results.render.numbers import number
from mlperf_harness.results.run import Run

_CHECKING = """\
`mlperf` comes from the Python distribution `mlperf-edu-harness`, which is on no package index. Install it from
a checkout (`pip install .`), a wheel (`pip install FILE.whl`) or a git URL (`pip install git+URL`). Give it the
zip as you received it.

```
mlperf verify PACKAGE.zip    # these files are the ones that were signed
{more}```

Without it, `sha256sum -c manifest-sha256.txt` checks the files of the unpacked package, though not the
signature. Confirm the signer's fingerprint with the author: a package cannot vouch for itself.
"""
_RERUNNING = """\
mlperf reproduce PACKAGE.zip --dry-run   # what a rerun would download and use
mlperf reproduce PACKAGE.zip             # rerun in isolation, and compare
"""
_DIGESTS_ONLY = """\
## Carried only by digest

These outputs are not in the package. Each run's signed statement holds their digests, and a rerun is compared
with those.
"""


def instructions(
    runs: Mapping[str, Run],
    left_out: Sequence[OmittedInput],
    withheld: Sequence[WithheldOutput],
    absent_runs: Sequence[AbsentRuns | OtherSeeds],
    self_check: SelfCheck | None = None,
) -> bytes:
    rows = [
        [
            name,
            run.report.profile,
            str(run.report.seed),
            label(run.report.sweep.axes) if run.report.sweep else "",
            run.report.quality.metric,
            number(run.report.quality.value),
            run.report.data_mode,
        ]
        for name, run in runs.items()
    ]
    absent = [
        f"- {escape(item.name)}: {escape(item.explanation)}. "
        + (
            "It is fetched, and checked against its hash.\n"
            if item.obtainable
            else "**Ask the author for it.**\n"
        )
        for item in left_out
    ]
    parts = [
        "# Sealed results\n",
        table(["Run", "Profile", "Seed", "Point", "Metric", "Value", "Data"], rows),
        *(f"**Incomplete.** {escape(sweep.message)}\n" for sweep in absent_runs),
        *_commits(runs),
        f"Each run's report is `{RUNS}/RUN/report.html`. Data files are in `{INPUTS}`, named by their SHA-256.\n",
        *(_checked(self_check) if self_check else []),
        "## Check and rerun\n",
        _CHECKING.format(more=_RERUNNING),
        *(["## Not in this package\n", "".join(absent)] if absent else []),
        *(
            [_DIGESTS_ONLY, "".join(f"- {escape(line)}\n" for line in describe_withheld(withheld))]
            if withheld
            else []
        ),
        f"{NOTICE}\n",
    ]
    return "\n".join(parts).encode()


def _checked(check: SelfCheck) -> list[str]:
    def some(names: Sequence[str]) -> str:
        more = f", and {len(names) - 30:,} more in `{SELF_CHECK}`" if names[30:] else ""
        return (", ".join(map(escape, names[:30])) or "none") + more

    compared = [output.name for output in check.outputs if output.deterministic]
    left_out = [f"{output.name} ({output.reason})" for output in check.outputs if not output.deterministic]
    return [
        "## What the author checked\n",
        f"`mlperf seal` ran it again {escape(check.rerun)}, and the verdict was `{check.verdict}`.\n"
        if check.verdict
        else "It ran once, so nothing has shown yet that it repeats.\n",
        f"- Outputs that a rerun must repeat: {some(compared)}.\n"
        f"- Quality metrics that a rerun must repeat: {some(check.quality_metrics)}.\n"
        f"- Outputs left out of the comparison: {some(left_out)}.\n"
        f"- Timings, which need not repeat: {some(check.performance_metrics)}.\n",
    ]


def _commits(runs: Mapping[str, Run]) -> list[str]:
    checkouts = dict.fromkeys(run.recipe.checkout for run in runs.values())
    return [
        f"The code is that of the git commit `{checkout.commit}`"
        + (", with a clean tree.\n" if checkout.clean else ", with changes that were not committed.\n")
        for checkout in checkouts
        if checkout
    ]


def storage_instructions() -> bytes:
    intro = "The results are in `data/storage`, and what the checker found is in `data/findings.html`.\n"
    more = "mlperf storage check data/storage   # after unpacking: check the rules for yourself\n"
    return "\n".join(["# Sealed MLPerf Storage results\n", intro, _CHECKING.format(more=more)]).encode()


def attribution(runs: Sequence[Run]) -> bytes:
    users = [user for run in runs for _, user in lineage(run)]
    dossiers = {(item.id, item.dossier): None for run in users for item in run.recipe.inputs}
    parts = ["# Data and models\n"] if dossiers else ["# Data and models\n", "These runs declare none.\n"]
    for name, dossier in dossiers:
        fields = dossier.model_dump(exclude={"approvals", "redistributable"}).items()
        parts += [
            f"## {escape(name)}\n",
            "".join(f"- `{key}`: {escape(value)}\n" for key, value in fields if value),
        ]
    return "\n".join(parts).encode()
