"""`mlperf storage`: check MLPerf Storage results, and size a dataset for them."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

from typer import Argument, Exit, Option, Typer

import mlperf_harness as api
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.options import Format, TableFormat
from mlperf_harness.cli.output import print_json, print_table
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.console import human_bytes, say

if TYPE_CHECKING:
    from mlperf_harness.mlperf_storage.check import StorageCheck
    from mlperf_harness.mlperf_storage.recommend import CheckpointPlan, Recommendation

app = Typer(
    name="storage",
    help="Check MLPerf Storage results, or size a dataset for a run."
    "\n\nExample: `mlperf storage check closed/Acme`",
)


@app.command()
def check(
    path: Annotated[
        Path,
        Argument(metavar="PATH", help="A run, a workload, a submitter's folder or a results repository."),
    ],
    edition: Annotated[
        str | None,
        Option("--edition", metavar="1.0|2.0|3.0", help="In place of the one that the files show."),
    ] = None,
    rules: Annotated[
        list[str] | None, Option("--rule", metavar="ID", help="Check only this rule. Repeat it for several.")
    ] = None,
    host_memory_limit: Annotated[
        str | None,
        Option("--host-memory-limit", metavar="SIZE", help="The cgroup limit of each host. GB means GiB."),
    ] = None,
    regime: Annotated[
        Literal["round", "current"] | None,
        Option(
            "--regime",
            help="Judge 3.0 as during its round, or as today. The default goes by each run's date.",
        ),
    ] = None,
    results: Annotated[
        bool, Option("--results", help="Print the table of results in place of the findings.")
    ] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Leave passes out of the table.")] = False,
    output_format: TableFormat = "table",
) -> None:
    """Check results of editions 1.0, 2.0 and 3.0 against their rules.

    Example: `mlperf storage check closed/Acme --rule 3.1.2`
    """
    if results and (rules or output_format == "html"):
        raise InputError(
            "--results goes with neither --rule nor --format html.", "Use table, csv or json, and all rules."
        )
    gc.disable()  # a check keeps nearly all that it allocates, so searching it for cycles only costs time
    try:
        found = api.storage_check(
            path, edition=edition, rules=rules or (), host_memory_limit=host_memory_limit, regime=regime
        )
        if results:
            _finish_with_results(found, output_format)
        finish_check(found, output_format, show_passes=not quiet)
    finally:
        gc.enable()


def _finish_with_results(found: "StorageCheck", output_format: str) -> NoReturn:
    from mlperf_harness.mlperf_storage import table

    if output_format == "json":
        print_json(found)
    elif output_format == "csv":
        sys.stdout.write(table.as_csv(found.results))
    else:
        print_table(table.SHORT_HEADER, map(table.short_row, found.results))
    if not found.passed:
        say("The check did not pass. Run it without --results to see why.")
    raise Exit(0 if found.passed else 1)


@app.command()
def size(
    model: Annotated[
        str,
        Option(
            "--model",
            metavar="NAME",
            help="unet3d, resnet50, cosmoflow or retinanet; for checkpointing, llama3-8b, -70b, -405b or -1t.",
        ),
    ],
    host_memory: Annotated[
        list[str],
        Option("--host-memory", metavar="SIZE", help="Of each host; repeat it if they differ. GB means GiB."),
    ],
    accelerators: Annotated[
        int | None,
        Option(
            "--accelerators",
            min=1,
            max=10**7,
            help="On all hosts together. Checkpointing has CLOSED's by default.",
        ),
    ] = None,
    hosts: Annotated[
        int | None, Option("--hosts", min=1, max=10**6, help="How many hosts have that one amount of memory.")
    ] = None,
    accelerator_type: Annotated[
        str | None, Option("--accelerator-type", metavar="NAME", help="a100, h100, b200 or mi355.")
    ] = None,
    edition: Annotated[
        str | None, Option("--edition", metavar="1.0|2.0|3.0", help="The latest with this model by default.")
    ] = None,
    output_format: Format = "table",
) -> None:
    """Recommend the smallest dataset that rule 3.1.2 accepts, or the room that checkpoints need.

    Example: `mlperf storage size --model unet3d --accelerators 30 --hosts 15 --host-memory 188GiB`
    """
    advice = api.storage_size(
        model=model,
        accelerators=accelerators,
        host_memory=host_memory,
        hosts=hosts,
        accelerator_type=accelerator_type,
        edition=edition,
    )
    for warning in advice.warnings:
        say(f"warning: {warning}")
    if output_format == "json":
        print_json(advice)
    else:
        print_table((), _advice_rows(advice))


def _advice_rows(advice: "Recommendation | CheckpointPlan") -> list[tuple[str, object]]:
    from mlperf_harness.mlperf_storage.recommend import CheckpointPlan

    scale: list[tuple[str, object]] = [
        ("Accelerators", advice.accelerators),
        ("Hosts", f"{advice.hosts}, with {advice.total_memory_gib:,.2f} GiB in all"),
    ]
    if isinstance(advice, CheckpointPlan):
        caches = (
            "must be cleared between the writes and the reads"
            if advice.must_clear_caches
            else "need no clearing"
        )
        return [
            ("Workload", f"{advice.model}{', a subset' if advice.subset else ''}, edition {advice.edition}"),
            *scale,
            ("Checkpoint", f"{advice.checkpoint_gib:,.0f} GiB"),
            ("Disk", f"{human_bytes(advice.dataset_bytes)} for {advice.checkpoints} checkpoints"),
            ("Caches", f"{caches} (rule 4.3.1)"),
        ]
    return [
        ("Workload", f"{advice.model}, batch {advice.batch_size}, edition {advice.edition}"),
        *scale,
        ("By steps", f"{advice.files_by_steps:,} files"),
        ("By memory", f"{advice.files_by_memory:,} files"),
        ("Required", f"{advice.required_files:,} files (the {advice.binding} bound binds)"),
        ("Disk", human_bytes(advice.dataset_bytes)),
        ("Setting", f"dataset.num_files_train={advice.required_files}"),
    ]
