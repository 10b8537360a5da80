"""`mlperf lock`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_json, print_table
from mlperf_harness.formats.findings import Check
from mlperf_harness.formats.workloads import Device
from mlperf_harness.host.console import human_bytes, say

if TYPE_CHECKING:
    from mlperf_harness.commands.locking import LockFile, Locks

_LARGEST = 3
_IN_ONE_LINE = 3


def lock(
    workloads: o.Workloads = None,
    suite: o.Suite = None,
    registry: o.RegistryDir = None,
    check: Annotated[
        bool, Option("--check", help="Only say whether the locks are fresh. Works offline.")
    ] = False,
    upgrade: Annotated[bool, Option("--upgrade", help="Resolve fresh locks again too.")] = False,
    as_of: Annotated[
        str | None, Option("--as-of", metavar="DATE", help="Take the packages and the Python of that day.")
    ] = None,
    device: Annotated[
        Device, Option("--device", help="With cuda, also lock the GPU builds of torch.")
    ] = "cpu",
    engine: o.EngineName = "auto",
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Pin every package of an environment, and the hashes of your own datasets.

    Example: `mlperf lock --registry my-experiment`
    """
    result = api.lock(
        workloads or (),
        suite=suite,
        registry=registry,
        check=check,
        upgrade=upgrade,
        as_of=as_of,
        device=device,
        engine=engine,
        dry_run=dry_run,
    )
    if isinstance(result, Check):
        finish_check(result, output_format)
    _say_substitutions(result)
    if output_format == "json":
        print_json(result)
    else:
        changed = "to be written" if dry_run else "written"
        rows = [
            [changed if found.changed else "fresh", found.path, _contents(found, dry_run)]
            for found in result.locks
        ]
        print_table([], rows)


def _contents(lock: "LockFile", dry_run: bool) -> str:
    if not lock.packages:
        return ""
    size = sum(package.bytes or 0 for package in lock.packages)
    text = f"Python {lock.python}, {len(lock.packages)} packages, {human_bytes(size)}"
    if lock.lock_file:
        text += f", from {lock.lock_file}"
    if lock.as_of:
        text += f", as of {lock.as_of}"
    if not dry_run:
        return text
    text += f"; {human_bytes(sum(package.bytes or 0 for package in lock.packages if not package.cached))} to fetch"
    largest = sorted(lock.packages, key=lambda package: -(package.bytes or 0))[:_LARGEST]
    text += "; largest: " + ", ".join(
        f"{package.name} {human_bytes(package.bytes or 0)}" for package in largest
    )
    if unknown := [*(package.name for package in lock.packages if package.bytes is None), *lock.unbuilt]:
        text += f"; not counted: {', '.join(unknown)}"
    return text


def _say_substitutions(result: "Locks") -> None:
    """Each reason is given once, and what several locks share is listed under the first."""
    said = set()
    for found in (found for found in result.locks if found.changed):
        reasons: dict[str, list[str]] = {}
        for change in (change for change in found.substitutions if change not in said):
            said.add(change)
            outcome = f"became {change.used}" if change.used else "was left out"
            reasons.setdefault(change.reason, []).append(f"{change.asked} {outcome}")
        if reasons:
            say(f"{found.path.name} differs from your files:")
        for reason, changes in reasons.items():
            if len(changes) <= _IN_ONE_LINE:
                say(f"  {'; '.join(changes)}. {reason}")
            else:
                say("\n    ".join([f"  {reason}", *changes]))
