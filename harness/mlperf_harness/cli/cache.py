"""`mlperf cache`."""

from typing import Annotated

from typer import Option, Typer

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.host.console import human_bytes

app = Typer(no_args_is_help=True, help="List, rehash or empty the cache.\n\nExample: `mlperf cache list`")


@app.command("list")
def list_cache(registry: o.RegistryDir = None, output_format: o.Format = "table") -> None:
    """Show which datasets are cached, under which terms, and how much the cache holds.

    Example: `mlperf cache list --format json`
    """
    found = api.cache_list(registry=registry)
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
        + f".\nWhat can be downloaded or made again is kept under {human_bytes(found.limit_bytes)}."
    )


@app.command()
def verify(output_format: o.Format = "table") -> None:
    """Rehash everything in the cache, and remove what is damaged.

    Example: `mlperf cache verify`
    """
    finish_check(api.cache_verify(), output_format, show_passes=False)


@app.command()
def prune(
    data: Annotated[bool, Option("--data", help="Datasets and models.")] = False,
    images: Annotated[bool, Option("--images", help="Packages and layers.")] = False,
    engine: Annotated[bool, Option("--engine-storage", help="Our images in Docker.")] = False,
    dry_run: o.DryRun = False,
    output_format: o.Format = "table",
) -> None:
    """Free disk space: everything, or only the parts named. Results and keys are never touched.

    Example: `mlperf cache prune --images`
    """
    freed = api.cache_prune(data=data, images=images, engine_storage=engine, dry_run=dry_run)
    if output_format == "json":
        print_json(freed)
    else:
        rows = [[part, human_bytes(n)] for part, n in [*freed.parts.items(), ("total", freed.freed_bytes)]]
        print_table(["would free" if dry_run else "freed", ""], rows)
