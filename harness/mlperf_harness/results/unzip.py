"""Unpack a stranger's zip. Every refusal comes from its table of contents, before anything is written."""

import errno
import shutil
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import relative_path
from mlperf_harness.formats.errors import InputError, MachineError
from mlperf_harness.formats.statement import MANIFEST, is_litter
from mlperf_harness.host.console import human_bytes
from mlperf_harness.host.hashing import CHUNK

_DIRECTORY_BYTES = 64 * limits.MIB
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)


def unzip_package(path: Path, target: Path) -> None:
    """Unpack a package into `target`.

    A package that was unzipped and zipped again, inside one folder or not, gives the same tree.
    """
    try:
        _require_small_directory(path)
        with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
            members = _members(archive.infolist(), path.stat().st_size)
            if (size := sum(member.file_size for member in members.values())) > shutil.disk_usage(
                target
            ).free:
                raise MachineError(
                    f"{path.name} unpacks to {human_bytes(size)}, which the cache's disk cannot hold.",
                    "Free some space, or point XDG_CACHE_HOME at a larger disk.",
                )
            spelling = _spellings(archive, members)
            for name, member in members.items():
                file = target / spelling.get(_composed(name), name)
                file.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as content, file.open("xb") as copy:
                    shutil.copyfileobj(content, copy, CHUNK)
    except InputError as error:
        raise InputError(f"{path.name} is refused: {error.message}", error.remedy) from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path.name} holds a name that is not UTF-8.", "Ask for the original package."
        ) from error
    except _DAMAGED as error:
        raise InputError(f"{path.name} is not a zip archive, or is damaged: {error}.") from error
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EEXIST, errno.ENAMETOOLONG):
            raise
        raise InputError(
            f"{path.name} is damaged, or has names that cannot be used: {error.strerror}."
        ) from error


def _require_small_directory(path: Path) -> None:
    """zipfile reads a whole table of contents at once, and offers no public way to ask its size first."""
    with path.open("rb") as file:
        end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if end and (end[4] > limits.ARCHIVE_MEMBERS or end[5] > _DIRECTORY_BYTES):
        raise InputError(f"it has more than the limit of {limits.ARCHIVE_MEMBERS:,} members.")


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _members(entries: Iterable[zipfile.ZipInfo], packed: int) -> dict[str, zipfile.ZipInfo]:
    members: dict[str, zipfile.ZipInfo] = {}
    seen: set[str] = set()
    for entry in entries:
        name = entry.orig_filename.replace("\\", "/").removeprefix("./")  # PowerShell writes backslashes
        try:
            relative_path(name.removesuffix("/") or "top")
        except ValueError as error:
            raise InputError(
                f"its member {name[:200]!r} would escape its folder, or has an unusable name."
            ) from error
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise InputError(f"its member {name!r} is a link or another special file.")
        if name.endswith("/") or not name or is_litter(name):
            continue
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(
                f"its member {name!r} is encrypted, or compressed with something other than deflate."
            )
        if _composed(name) in seen:
            raise InputError(f"it holds the duplicate name {name!r}.")
        seen.add(_composed(name))
        members[name] = entry
    _require_tree(seen)
    size = sum(entry.file_size for entry in members.values())
    most = min(limits.ARCHIVE_BYTES, max(limits.ARCHIVE_RATIO_FLOOR, limits.ARCHIVE_RATIO * packed))
    if size > most:
        raise InputError(
            f"it is oversized: it unpacks to {human_bytes(size)}, past its limit of {human_bytes(most)}."
        )
    tops = {name.partition("/")[0] for name in members}
    if len(tops) == 1 and all("/" in name for name in members):
        members = {name.partition("/")[2]: entry for name, entry in members.items()}
    if "provenance.json" not in members:
        raise InputError(
            "it has no provenance.json, so it is not a package.", "Make one with `mlperf package`."
        )
    return members


def _require_tree(names: Iterable[str]) -> None:
    """With the separator sorting first, a folder's content follows a file of its name at once."""
    previous, entries = "", 0
    for name in sorted(name.replace("/", "\0") for name in names):
        if name.startswith(f"{previous}\0"):
            raise InputError(f"it holds {previous.replace(chr(0), '/')!r} as both a file and a folder.")
        folders = name.split("\0")[:-1]
        shared = takewhile(bool, map(str.__eq__, previous.split("\0")[:-1], folders))
        entries += 1 + len(folders) - sum(shared)
        if entries > limits.ARCHIVE_MEMBERS:
            raise InputError(f"it has more than the limit of {limits.ARCHIVE_MEMBERS:,} files and folders.")
        previous = name


def _spellings(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> dict[str, str]:
    """macOS decomposes accents in names. The manifest has them as they were signed."""
    if all(name.isascii() for name in members) or MANIFEST not in members:
        return {}
    with archive.open(members[MANIFEST]) as manifest:
        lines = manifest.read(limits.TEXT_BYTES).decode().split("\n")
    # A name that is equal after composition has the same parts, so it stays inside the folder too.
    names = (
        name for line in lines for name in (line[66:], line[66:].replace("%25", "%"))
    )  # 0.1 encoded no %
    return {_composed(name): name for name in names}
