"""Pin the hashes of a dataset that is named by a path, an address or a Hugging Face revision."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from mlperf_harness.formats.base import RelativePath, relative_path
from mlperf_harness.formats.datasets import Commit, DataFile, Dataset, Source, is_dataset_repository
from mlperf_harness.formats.downloads import HUB
from mlperf_harness.formats.errors import InputError, MachineError
from mlperf_harness.formats.limits import ARCHIVE_BYTES, JSON_BYTES, LISTED_FILES
from mlperf_harness.formats.lock import DataLock
from mlperf_harness.host.console import human_bytes, progress
from mlperf_harness.host.download import DownloadError, download, shown_url
from mlperf_harness.host.folders import folder_files, pin_folder
from mlperf_harness.host.hashing import hash_file
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import DATA
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import data_origin, local_files, refuse_tokens

_OTHER_WEIGHTS = (
    "*.h5",
    "*.msgpack",
    "*.ot",
    "*.tflite",
    "*.onnx",
    "*.gguf",
    "onnx/*",
    "openvino/*",
    "coreml/*",
)
_NOT_THE_MODEL = (".*", "runs/*", *_OTHER_WEIGHTS)


class _ListedFile(BaseModel):
    rfilename: RelativePath


class _Listing(BaseModel):
    sha: Commit
    siblings: list[_ListedFile]


def pin_dataset(registry: Registry, name: str) -> DataLock:
    refuse_tokens(registry, name)
    dataset, origin = registry.dataset(name), data_origin(registry, name)
    if dataset.path:
        return _pin_local(registry.path(dataset.path), name, origin)
    if dataset.url:
        source = Source(url=dataset.url)
        return DataLock(
            origin=origin, single_file=True, files=(_pin_download(source.file_name or name, source),)
        )
    return _pin_model(dataset, origin)


def _pin_local(path: Path, dataset: str, origin: str) -> DataLock:
    if path.is_dir() and next(islice(folder_files(path), LISTED_FILES, None), None):
        pin = pin_folder(path)
        tar = DataFile(
            name=f"{dataset}.tar", sha256=pin.digest.sha256, bytes=pin.digest.bytes, folder=pin.summary
        )
        return DataLock(origin=origin, files=(tar,))
    if not path.exists() or not (found := local_files(path)):
        raise InputError(f"The dataset {path} does not exist, or is empty.")
    try:
        with progress(f"Hashing {origin}"):
            digests = {relative_path(name): hash_file(file) for name, file in found.items()}
    except ValueError as error:
        raise InputError(f"The dataset {origin} cannot be pinned: {error}.") from error
    return DataLock(
        origin=origin,
        single_file=path.is_file(),
        files=tuple(DataFile(name=name, sha256=d.sha256, bytes=d.bytes) for name, d in digests.items()),
        blake3={name: digest.blake3 for name, digest in digests.items()},
    )


def _pin_download(name: str, source: Source) -> DataFile:
    with scratch() as work, progress(f"Fetching {name}") as advance:
        try:
            download(
                source.url, work / "file", ARCHIVE_BYTES, lambda count: advance(0, None, human_bytes(count))
            )
        except DownloadError as error:
            raise MachineError(f"{shown_url(source.url)} could not be fetched: {error}.") from error
        digest = hash_file(work / "file")
        DATA.add(work / "file", digest)
    return DataFile(name=name, sha256=digest.sha256, bytes=digest.bytes, sources=(source,))


def _pin_model(dataset: Dataset, origin: str) -> DataLock:
    """The lock names the public hub, whichever endpoint and token its files came through."""
    repository = dataset.huggingface or ""
    api = f"{HUB}/api/{repository if is_dataset_repository(repository) else f'models/{repository}'}"
    with scratch() as work:
        try:
            address = f"{api}/revision/{quote(dataset.revision or '', safe='')}"
            download(address, work / "listing", JSON_BYTES, lambda _: None)
            listing = _Listing.model_validate_json((work / "listing").read_bytes())
        except (DownloadError, ValidationError) as error:
            reason = error if isinstance(error, DownloadError) else "the reply is not the hub's"
            raise MachineError(
                f"{origin} could not be looked up: {reason}.", "Check its name and revision."
            ) from error
    names = [entry.rfilename for entry in listing.siblings]
    if is_dataset_repository(repository) and not dataset.include:
        names = [name for name in names if not name.startswith(".")]
    else:
        names = _model_files(names, dataset.include)
    if not names:
        raise InputError(f"No file of {origin} matches `include`.")
    base = f"{HUB}/{repository}/resolve/{listing.sha}"
    files = tuple(_pin_download(name, Source(url=f"{base}/{quote(name)}")) for name in names)
    return DataLock(origin=origin, commit=listing.sha, files=files)


def _model_files(names: Sequence[str], include: Sequence[str]) -> list[str]:
    """Repositories often hold the same weights for several frameworks. By default, take torch's, once."""
    if include:
        return [name for name in names if any(fnmatchcase(name, pattern) for pattern in include)]
    skipped = [*_NOT_THE_MODEL, *(["*.bin"] if any(name.endswith(".safetensors") for name in names) else [])]
    return [name for name in names if not any(fnmatchcase(name, pattern) for pattern in skipped)]
