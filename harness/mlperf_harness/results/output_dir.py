"""The folder that results go to. A result appears there whole, and never replaces another."""

import datetime
import os
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from mlperf_harness.containers.outputs import link_or_copy
from mlperf_harness.formats.errors import InputError, MachineError
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.statement import ENVELOPE, RESULTS_MARKER, SIGNER
from mlperf_harness.host.console import human_bytes
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.scratch import flush, scratch

AUTHORS_FOLDER = "This folder was here before mlperf used it, so a run's working copy has it too, empty.\n"
_REPORTS_BYTES = 2 * MIB
_FLUSHES_AT_ONCE = 8  # each waits for the disk, which can serve several with one write


def refuse_inside_result(path: Path, option: str = "--output-dir") -> None:
    for folder in (path.resolve(), *path.resolve().parents):
        if (folder / ENVELOPE).exists() and (folder / SIGNER).exists():
            raise InputError(
                f"{path} is inside a signed result, which writing there would break.",
                f"Choose another place, with {option}.",
            )


def open_output_dir(folder: Path) -> Path:
    refuse_inside_result(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The output folder {folder} is a file.")
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        # Results often lie inside the author's code folder, and must not be sealed as code.
        (folder / RESULTS_MARKER).write_text(AUTHORS_FOLDER if existed else "")
    return folder


def require_room(folder: Path, needed: int) -> None:
    """Refuse to start a run whose result the output folder could not take."""
    with scratch(folder):  # which fails if the folder cannot be written
        free = shutil.disk_usage(folder).free
    if free < needed + _REPORTS_BYTES:
        raise MachineError(
            f"The disk of {folder} is full: {human_bytes(free)} is free, and a result needs at least"
            f" {human_bytes(needed + _REPORTS_BYTES)}.",
            "Free some space, or choose another place with --output-dir.",
        )


def fresh_name(*parts: str) -> str:
    now = datetime.datetime.now(datetime.UTC)
    return "-".join([*parts, now.strftime("%Y%m%dT%H%M%SZ"), secrets.token_hex(3)])


def publish(draft: Path, target: Path) -> None:
    """Flush a finished folder to disk, and rename it into place.

    Renaming refuses a target that is not empty, so nothing is ever overwritten.
    """
    files = list_tree(draft).files
    folders = {parent for name in files for parent in Path(name).parents}
    with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as pool:
        list(pool.map(flush, (draft / name for name in files)))
        list(pool.map(flush_folder, (draft / folder for folder in folders)))
    draft.rename(target)
    flush_folder(target.parent)


def flush_folder(folder: Path) -> None:
    """Write a folder's own entries to disk, or a power cut could lose files that were flushed."""
    with suppress(OSError):  # some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def publish_copy(folder: Path, target: Path) -> None:
    """Publish a folder and leave the original whole, in case the target's disk fills up."""
    with scratch(target.parent) as staging:
        tree, draft = list_tree(folder), staging / target.name
        for part in filter(Path.is_dir, folder.iterdir()):
            (draft / part.name).mkdir(parents=True)  # outputs/ may be empty
        copies: dict[tuple[int, int], Path] = {}  # so that hard links stay links on another file system
        try:
            for name, status in tree.files.items():
                identity = status.st_dev, status.st_ino
                link_or_copy(copies.get(identity, folder / name), draft / name)
                if status.st_nlink > 1:
                    copies.setdefault(identity, draft / name)
        except OSError as error:
            raise MachineError(
                f"The result, of {human_bytes(tree.bytes)}, cannot be written to {target.parent}: {error.strerror}.",
                "Free some space there, or choose another place with --output-dir.",
            ) from error
        publish(draft, target)
