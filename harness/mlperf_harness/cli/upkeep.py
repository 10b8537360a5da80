"""`mlperf doctor`, `mlperf cache` and `mlperf init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.console import human_bytes
from mlperf_harness.errors import MachineError
from mlperf_harness.registry.load import load_registry

cache = Typer(no_args_is_help=True, help="List, rehash or empty the cache.\n\nExample: `mlperf cache list`")


def doctor(
    registry: o.RegistryDir = None,
    engine: o.EngineName = "auto",
    key: o.KeyFile = None,
    output_format: o.Format = "table",
) -> None:
    """Check the engines, disk, memory, keys and locks, and give the remedy for each problem.

    Example: `mlperf doctor`
    """
    from mlperf_harness.upkeep.doctor import MACHINE_RULES, examine

    check = examine(load_registry(registry), engine, key)
    unfit = any(finding.blocking and finding.rule in MACHINE_RULES for finding in check.findings)
    finish_check(check, output_format, failure_code=MachineError.exit_code if unfit else 1)


def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder, or the one that holds your code.")],
    output_format: o.Format = "table",
) -> None:
    """Make a small registry for an experiment of your own.

    Example: `mlperf init my-experiment`
    """
    from mlperf_harness.upkeep.init import init_registry

    written = init_registry(folder)
    if output_format == "json":
        print_json({"path": folder.absolute(), "files": [path.name for path in written]})
        return
    where = f"--registry {shlex.quote(str(folder))}"
    print_text(f"Wrote {', '.join(path.name for path in written)} in {folder}. Next:")
    print_text(f"  mlperf lock {where}\n  mlperf run {where}\n  mlperf package results")


@cache.command("list")
def list_cache(registry: o.RegistryDir = None, output_format: o.Format = "table") -> None:
    """Show which datasets are cached, under which terms, and how much the cache holds.

    Example: `mlperf cache list --format json`
    """
    from mlperf_harness.upkeep.cache import contents

    found = contents(load_registry(registry))
    if output_format == "json":
        print_json(found)
        return
    rows = [
        [
            d.id,
            human_bytes(d.cached_bytes) if d.cached_bytes else "no",
            d.license_status,
            d.public_release_status,
        ]
        for d in found.datasets
    ]
    print_table(["dataset", "cached", "license_status", "public_release_status"], rows)
    print_text(
        f"\n{found.path} holds "
        + " and ".join(f"{human_bytes(n)} of {part}" for part, n in found.bytes.items())
    )


@cache.command()
def verify(output_format: o.Format = "table") -> None:
    """Rehash everything in the cache, and remove what is damaged.

    Example: `mlperf cache verify`
    """
    from mlperf_harness.upkeep.cache import verify_cache

    finish_check(verify_cache(), output_format, show_passes=False)


@cache.command()
def prune(
    data: Annotated[bool, Option("--data", help="Datasets and models.")] = False,
    images: Annotated[bool, Option("--images", help="Packages and layers.")] = False,
    engine: Annotated[bool, Option("--engine-storage", help="Our images in Docker.")] = False,
    output_format: o.Format = "table",
) -> None:
    """Free disk space: everything, or only the parts named. Results and keys are never touched.

    Example: `mlperf cache prune --images`
    """
    from mlperf_harness.upkeep.cache import prune

    asked = {"data": data, "images": images, "engine": engine}
    freed = prune([part for part, wanted in asked.items() if wanted] or asked)
    if output_format == "json":
        print_json({"freed_bytes": sum(freed.values()), "parts": freed})
    else:
        print_table(
            ["freed", ""],
            [[part, human_bytes(n)] for part, n in [*freed.items(), ("total", sum(freed.values()))]],
        )
