"""List a folder that someone else filled, following no link."""

import os
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness import limits
from mlperf_harness.errors import InputError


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
    """`unlock` first gives the owner access to each folder."""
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
