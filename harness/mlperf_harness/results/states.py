"""Segments' states that lie apart from their package: one file for each SHA-256, in a folder or at an address."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from mlperf_harness.formats import limits
from mlperf_harness.formats.datasets import DataFile
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.stages import state_folder
from mlperf_harness.host.console import human_bytes, progress
from mlperf_harness.host.fetch import Place, obtain
from mlperf_harness.host.hashing import copy_file, sha256_file
from mlperf_harness.host.scratch import flush, scratch
from mlperf_harness.host.store import DATA
from mlperf_harness.host.variables import is_http_address
from mlperf_harness.results.output_dir import open_output_dir, refuse_inside_result
from mlperf_harness.results.run import Run


def handed_on(run: Run) -> dict[str, str]:
    """The SHA-256 of each file of each state but a chain's last, by its name among the outputs."""
    return {
        name: sha256
        for step in run.report.steps
        if step.stage and (folder := state_folder(step.name))
        for name, sha256 in step.stage.outputs.items()
        if name.startswith(folder)
    }


def store_states(files: Mapping[str, Path], folder: Path) -> None:
    """Copy each file to the name of its SHA-256, unless the folder already has it."""
    refuse_inside_result(folder, "--states")
    with scratch(open_output_dir(folder)) as work:
        for sha256, source in files.items():
            if not ((folder / sha256).is_file() and sha256_file(folder / sha256) == sha256):
                if copy_file(source, work / sha256).sha256 != sha256:
                    raise CheckError(f"{source} changed after it was signed.")
                flush(work / sha256)
                (work / sha256).replace(folder / sha256)


def fetch_states(files: Iterable[tuple[str, str]], place: str) -> dict[str, Path]:
    """Where each of these files is now, by its SHA-256. They come as pairs of a name and that digest."""
    found = {}
    for sha256, name in {sha256: name for name, sha256 in files}.items():
        found[sha256] = (_download if is_http_address(place) else _in_folder)(name, sha256, place)
    return found


def _in_folder(name: str, sha256: str, folder: str) -> Path:
    """Nobody signed the folder, so what is wrong with it is no verdict on the run."""
    path = Path(folder, sha256)
    if not path.is_file():
        raise InputError(f"--states has no file {sha256}, which is {name}.", "Ask the author for it.")
    if sha256_file(path) != sha256:
        raise InputError(f"In --states, {sha256} is not the {name} that was signed.", "Copy it again.")
    return path


def _download(name: str, sha256: str, address: str) -> Path:
    file = DataFile(name=name, sha256=sha256, bytes=limits.OUTPUT_BYTES // 2)  # a statement has no sizes
    place = Place(f"{address.rstrip('/')}/{sha256}", reach="mirror")
    with progress(f"Fetching {name}") as advance:
        obtain(DATA, file, [place], "Check --states.", lambda count: advance(0, None, human_bytes(count)))
    return DATA.path(sha256)
