"""Keep what the steps of a run wrote, whenever that run does not become a signed result.

Everything moves by renaming within the cache first, which needs no free space. Only then does it go on
to the results folder, if that has room.
"""

import errno
import shutil
from contextlib import suppress
from pathlib import Path

from mlperf_harness.containers.outputs import Provided, reduce_to_written
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.statement import RESULTS_MARKER, UNFINISHED
from mlperf_harness.host.console import say
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import remove_tree, scratch
from mlperf_harness.results.output_dir import fresh_name


def salvage_step(step: str, out: Path, provided: Provided, outputs: Path, logs: Path) -> None:
    """Add what a failed step wrote to the run's outputs, in a folder of its own if there are earlier ones."""
    links: dict[str, str] = {}
    try:
        links = reduce_to_written(out, provided)
    finally:
        if any(out.iterdir()):
            out.rename(
                outputs / fresh_name(step.replace("/", "-"), UNFINISHED)
                if any(outputs.iterdir())
                else outputs
            )
    if links:
        with suppress(OSError):  # a full disk must not hide why the step failed
            listing = "".join(f"{name} -> {target}\n" for name, target in sorted(links.items()))
            (logs / f"{step}.links.txt").write_text(listing, "utf-8")


def place_in_cache(recipe: Recipe) -> Path:
    return cache_dir() / UNFINISHED / fresh_name(recipe.workload, recipe.profile)


def keep_in_cache(run: Path, kept: Path) -> bool:
    """Move a run's logs to `kept`, and its outputs to `kept/outputs`. False if no step has started."""
    logs, outputs = run / "logs", run / "outputs"
    has_logs, has_outputs = (folder.is_dir() and any(folder.iterdir()) for folder in (logs, outputs))
    if not (has_logs or has_outputs):
        return False
    kept.parent.mkdir(exist_ok=True)
    logs.mkdir(exist_ok=True)
    if has_outputs:
        outputs.rename(logs / "outputs")
    logs.rename(kept)
    return True


def keep_unfinished(recipe: Recipe, run: Path, output_dir: Path) -> Path | None:
    """Keep the logs and outputs of `run`, a folder that `execute` filled. Say and return where they are."""
    kept = place_in_cache(recipe)
    if not keep_in_cache(run, kept):
        return None
    try:
        with suppress(OSError):  # the results disk is full or gone, so they stay in the cache
            kept = _deliver(kept, output_dir / UNFINISHED)
    finally:
        with suppress(OSError):  # the terminal may have hung up
            say(f"The logs of the unfinished run, and all that it wrote, are in {kept}.")
    return kept.absolute()


def _deliver(kept: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RESULTS_MARKER).touch()  # so that it is never sealed as code
    try:
        return kept.rename(folder / kept.name)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    if sum(path.stat().st_size for path in kept.rglob("*")) >= shutil.disk_usage(folder).free:
        return kept
    with scratch(folder) as staging:
        Path(shutil.copytree(kept, staging / kept.name)).rename(folder / kept.name)
    remove_tree(kept)
    return folder / kept.name
