"""`mlperf audit`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_table, print_text
from mlperf_harness.formats.workloads import PublicStatus

if TYPE_CHECKING:
    from mlperf_harness.commands.audits.model import Audit


def audit(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    policy: Annotated[
        Literal["development", "public"],
        Option("--policy", help="public adds datasets' release terms, and needs fresh, steady evidence."),
    ] = "development",
    promote_to: Annotated[
        PublicStatus | None,
        Option(
            "--promote-to", help="List what keeps one workload from this status, under the public policy."
        ),
    ] = None,
    registry: o.RegistryDir = None,
    dry_run: Annotated[bool, Option("--dry-run", help="The same: an audit changes nothing.")] = False,
    output_format: o.TableFormat = "table",
) -> None:
    """Check a registry against the public rules, and list all that it breaks. Runs nothing.

    Example: `mlperf audit --policy public`
    """
    result = api.audit(workloads or (), suite=suite, policy=policy, promote_to=promote_to, registry=registry)
    if output_format == "table":
        _print_states(result)
    finish_check(result, output_format, show_passes=False)


def _print_states(result: "Audit") -> None:
    header = ["workload", "status", "release-ready" if result.policy == "public" else "ready in development"]
    rows = [[state.id, state.status, "yes" if state.release_ready else "no"] for state in result.workloads]
    if any(state.spread is not None for state in result.workloads):
        header.append("spread")
        for row, state in zip(rows, result.workloads, strict=True):
            row.append("" if state.spread is None else f"{state.spread:.1%}")
    print_table(header, rows)
    print_text()
    if result.policy == "public" and result.datasets:
        print_table(
            ["dataset", "licence status", "release status", "public workloads"],
            [
                [d.id, d.license_status, d.public_release_status, len(d.public_workloads)]
                for d in result.datasets
            ],
        )
        for dataset in result.datasets:
            for given in dataset.approvals:
                print_text(f"{dataset.id}: {given.decision} by {given.by} on {given.date}, {given.link}")
        print_text()
