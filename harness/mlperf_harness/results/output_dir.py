"""The folder that results go to. A result appears there whole, and never replaces another."""

import datetime
import secrets
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.statement import ENVELOPE, RESULTS_MARKER, SIGNER
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.scratch import flush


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
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        # Results often lie inside the author's code folder, and must not be sealed as code.
        (folder / RESULTS_MARKER).touch()
    return folder


def fresh_name(*parts: str) -> str:
    now = datetime.datetime.now(datetime.UTC)
    return "-".join([*parts, now.strftime("%Y%m%dT%H%M%SZ"), secrets.token_hex(3)])


def publish(draft: Path, target: Path) -> None:
    """Renaming refuses a target that is not empty, so nothing is ever overwritten."""
    for name in list_tree(draft).files:
        flush(draft / name)
    draft.rename(target)
