"""A writable copy of the code, for commands that write next to themselves."""

import os
import shutil
from pathlib import Path

from mlperf_harness.containers.outputs import checked_outputs
from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import Recipe

# Copies get this time, so that a file which the command wrote shows even if its bytes are the same.
# A stale checkpoint in the code folder must never count as an output that reproduced.
_COPIED = 946_684_800


def _data_links(recipe: Recipe) -> dict[str, str]:
    return {
        item.at if item.single_file else f"{item.at}/{file.name}": f"/inputs/{item.id}/{file.name}"
        for item in recipe.inputs
        if item.at
        for file in item.files
    }


def fill_working_copy(recipe: Recipe, code: Path, out: Path) -> None:
    links = _data_links(recipe)
    try:
        # Every folder comes before any link, so that nothing is ever made behind one.
        for name in (*recipe.code, *links):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        for name, file in recipe.code.items():
            shutil.copyfile(code / name, out / name)
            (out / name).chmod(0o755 if file.executable else 0o644)
            os.utime(out / name, (_COPIED, _COPIED))
        for name, target in links.items():
            (out / name).symlink_to(target)
    except FileExistsError as error:
        raise InputError(
            f"A dataset's `at` clashes with the code at {Path(error.filename2 or error.filename).name}."
        ) from error


def new_files(recipe: Recipe, out: Path) -> list[str]:
    links = _data_links(recipe)
    tree = checked_outputs(out, links, most=limits.OUTPUT_FILES + 2 * (len(recipe.code) + len(links)))
    return [
        name for name, status in tree.files.items() if name not in recipe.code or status.st_mtime != _COPIED
    ]
