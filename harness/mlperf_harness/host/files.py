"""Read files and list folders that someone else may have made: within limits, and following no link."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import M, parse_json, parse_model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.console import human_bytes


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}.")
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {human_bytes(limit)}.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path, limit: int = limits.TEXT_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from error


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path, limits.JSON_BYTES), path)


def read_model(model: type[M], path: Path) -> M:
    return parse_model(model, read_bytes(path, limits.JSON_BYTES), path)


@dataclass(frozen=True)
class Tree:
    files: dict[str, os.stat_result]
    """Regular files by their relative POSIX path, sorted."""
    irregular: tuple[str, ...]
    """Links, FIFOs, sockets and devices."""

    @property
    def bytes(self) -> int:
        return sum(status.st_size for status in self.files.values())


def list_tree(root: Path, most: int = limits.ARCHIVE_MEMBERS, *, unlock: bool = False) -> Tree:
    """List all that lies below a folder. `unlock` first gives the owner access to each folder."""
    files: dict[str, os.stat_result] = {}
    irregular: list[str] = []
    pending, seen = [""], 0
    while pending:
        prefix = pending.pop()
        if prefix.count("/") > limits.PATH_DEPTH or len(prefix) > limits.PATH_LENGTH:
            raise InputError(f"{root} holds folders nested past the limit of {limits.PATH_DEPTH} levels.")
        if unlock:
            (root / prefix).chmod(0o700)
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                if (seen := seen + 1) > most:
                    raise InputError(f"{root} holds more than the limit of {most:,} files and folders.")
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif entry.is_file(follow_symlinks=False):
                    files[prefix + entry.name] = entry.stat(follow_symlinks=False)
                else:
                    irregular.append(prefix + entry.name)
    return Tree(dict(sorted(files.items())), tuple(sorted(irregular)))
