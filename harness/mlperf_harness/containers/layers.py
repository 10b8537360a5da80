"""Write and unpack normalised tar layers: no times, no owners, two modes, and nothing behind a link."""

import hashlib
import io
import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from blake3 import blake3

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import InputError, MachineError
from mlperf_harness.formats.image import CODE
from mlperf_harness.formats.recipe import CodeFile
from mlperf_harness.formats.statement import FileDigest
from mlperf_harness.host.hashing import CHUNK
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import LAYERS
from mlperf_harness.host.tar import tar_header

_BLOCK = tarfile.BLOCKSIZE
_MOST_BYTES, _MOST_ENTRIES = 64 * limits.GIB, 1_000_000


def require_room_in_layer(size: int, entries: int) -> None:
    if size > _MOST_BYTES:
        raise InputError(f"The layer would exceed the limit of {_MOST_BYTES // limits.GIB} GiB.")
    if entries > _MOST_ENTRIES:
        raise InputError(f"The layer has more than the limit of {_MOST_ENTRIES:,} entries.")


class LayerPaths:
    """The paths of a layer so far. It keeps each entry below real folders of the same layer."""

    def __init__(self) -> None:
        self._is_folder: dict[str, bool] = {"": True}

    def claim(self, path: str, *, folder: bool) -> list[str] | None:
        """The folders to make first, or None if the path is taken: the first package to name it wins."""
        if any(part in ("", ".", "..") for part in path.split("/")) or "\0" in path:
            raise InputError(f"The path {path!r} would leave the image.")
        if len(path) > 2 * limits.PATH_LENGTH or path.count("/") > 2 * limits.PATH_DEPTH:
            raise InputError(f"The path {path[:60]!r}... is too long or too deep for an image.")
        require_room_in_layer(0, len(self._is_folder))
        if path in self._is_folder:
            return None
        missing, parent = [], path.rpartition("/")[0]
        while parent not in self._is_folder:
            missing.append(parent)
            parent = parent.rpartition("/")[0]
        if not self._is_folder[parent]:
            raise InputError(f"The path {path!r} lies behind {parent!r}, which is not a folder.")
        self._is_folder |= dict.fromkeys(missing, True)
        self._is_folder[path] = folder
        return missing[::-1]


class LayerWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._paths = LayerPaths()
        self._sha, self._blake, self._size = hashlib.sha256(), blake3(), 0

    def folder(self, path: str, mode: int = 0o755) -> None:
        self._entry(path, tarfile.DIRTYPE, mode)

    def link(self, path: str, target: str) -> None:
        self._entry(path, tarfile.SYMTYPE, 0o777, target=target)

    def text(self, path: str, content: bytes, *, executable: bool = False) -> None:
        self.file(path, io.BytesIO(content), len(content), executable=executable)

    def file(self, path: str, content: IO[bytes], size: int, *, executable: bool = False) -> None:
        require_room_in_layer(self._size + size, 0)
        if self._entry(path, tarfile.REGTYPE, 0o755 if executable else 0o644, size):
            left = size
            while left and (chunk := content.read(min(CHUNK, left))):
                self._write(chunk)
                left -= len(chunk)
            if left:
                raise InputError(f"{path} is shorter than its archive says.")
            self._write(bytes(-size % _BLOCK))

    def finish(self) -> FileDigest:
        self._write(bytes(2 * _BLOCK))
        return FileDigest(sha256=self._sha.hexdigest(), blake3=self._blake.hexdigest(), bytes=self._size)

    def _entry(self, path: str, kind: bytes, mode: int, size: int = 0, target: str = "") -> bool:
        if (parents := self._paths.claim(path, folder=kind == tarfile.DIRTYPE)) is None:
            return False
        for parent in parents:
            self._write(tar_header(parent, tarfile.DIRTYPE, 0o755))
        self._write(tar_header(path, kind, mode, size, target))
        return True

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._sha.update(data)
        self._blake.update(data)
        self._size += len(data)


class NewLayer(LayerWriter):
    digest: str
    """Set when the `new_layer` block ends."""


@contextmanager
def new_layer() -> Iterator[NewLayer]:
    """A layer that goes into the cache if the block ends well."""
    with scratch() as work:
        with (work / "layer").open("wb", buffering=CHUNK) as file:
            layer = NewLayer(file)
            yield layer
            written = layer.finish()
        LAYERS.add(work / "layer", written)
        layer.digest = f"sha256:{written.sha256}"


def unpack_layer(archive: Path, root: Path) -> None:
    """Safe for a stranger's layer: links are made but never followed, and other special files refused."""
    paths = LayerPaths()
    try:
        with tarfile.open(archive, "r:", encoding="utf-8") as tar:
            for entry in tar:
                if (parents := paths.claim(entry.name, folder=entry.isdir())) is None:
                    continue
                for folder in [*parents, *([entry.name] if entry.isdir() else [])]:
                    (root / folder).mkdir()  # fails on a name that differs from a link's only in case
                if entry.issym():
                    (root / entry.name).symlink_to(entry.linkname)
                elif entry.isreg() and not entry.issparse() and (content := tar.extractfile(entry)):
                    with (root / entry.name).open("xb") as file:
                        shutil.copyfileobj(content, file, CHUNK)
                        os.fchmod(file.fileno(), 0o555 if entry.mode & 0o100 else 0o444)
                elif not entry.isdir():
                    raise InputError(f"The layer's entry {entry.name!r} is no file, folder or symbolic link.")
    except tarfile.TarError as error:
        raise InputError(f"A layer is not a plain tar archive: {error}.") from error


def write_code_layer(code: Mapping[str, CodeFile], folder: Path) -> str:
    with new_layer() as layer:
        layer.folder(CODE[1:])
        for name in sorted(code):
            with (folder / name).open("rb") as content:
                size = (folder / name).stat().st_size
                layer.file(f"{CODE[1:]}/{name}", content, size, executable=code[name].executable)
    return layer.digest


class LayerLostError(MachineError):
    """A cached layer was missing or damaged. Building again replaces it."""


def layer_file(digest: str) -> Path:
    """A cached layer, rehashed just now."""
    sha256 = digest.removeprefix("sha256:")
    if not LAYERS.checked(sha256):
        raise LayerLostError(f"The layer {sha256[:12]} is no longer in the cache.", "Run the command again.")
    return LAYERS.path(sha256)
