"""`mlperf cache`."""

from typing import Annotated

from typer import Option, Typer

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.cli.output import print_json, print_table, print_text
from mlperf_harness.host.console import human_bytes, say
from mlperf_harness.registry.load import load_registry

app = Typer(no_args_is_help=True, help="List, rehash or empty the cache.\n\nExample: `mlperf cache list`")


@app.command("list")
def list_cache(registry: o.RegistryDir = None, output_format: o.Format = "table") -> None:
    """Show which datasets are cached, under which terms, and how much the cache holds.

    Example: `mlperf cache list --format json`
    """
    from mlperf_harness.commands.upkeep.cache import contents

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


@app.command()
def verify(output_format: o.Format = "table") -> None:
    """Rehash everything in the cache, and remove what is damaged.

    Example: `mlperf cache verify`
    """
    from mlperf_harness.commands.upkeep.cache import verify_cache

    finish_check(verify_cache(), output_format, show_passes=False)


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
    from mlperf_harness.commands.upkeep.cache import prunable, prune

    asked = {"data": data, "images": images, "engine": engine}
    parts = [part for part, wanted in asked.items() if wanted] or list(asked)
    freed = prunable(parts) if dry_run else prune(parts)
    if dry_run and "engine" in parts:
        say("Our images in Docker would go too. Their size is not counted here.")
    if output_format == "json":
        print_json({"dry_run": dry_run, "freed_bytes": sum(freed.values()), "parts": freed})
    else:
        print_table(
            ["would free" if dry_run else "freed", ""],
            [[part, human_bytes(n)] for part, n in [*freed.items(), ("total", sum(freed.values()))]],
        )
