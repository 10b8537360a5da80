"""What git knows about a code folder: the files that it tracks, and the rules by which it ignores others."""

import os
import subprocess
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workspace import Checkout
from mlperf_harness.host.console import say
from mlperf_harness.host.files import read_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_Rules = tuple[tuple[Path, "GitIgnoreSpec"], ...]


@dataclass
class _Index:
    """The files that a repository tracks, and the folders above them. git is asked only when it matters."""

    top: Path

    @cached_property
    def _names(self) -> set[str]:
        if (listing := _git(self.top, "ls-files", "-z")) is None:
            say(f"git cannot list the files of {self.top}, so all of them count as untracked.")
        names = set(filter(None, (listing or "").split("\0")))
        folders = {PurePosixPath(folder) for folder in {name.rpartition("/")[0] for name in names}}
        return names | {str(parent) for folder in folders for parent in (folder, *folder.parents)}

    def __contains__(self, path: object) -> bool:
        return isinstance(path, Path) and path.relative_to(self.top).as_posix() in self._names


@dataclass(frozen=True)
class GitView:
    """It holds for one folder. Without a repository nothing is tracked, and the rules still apply."""

    rules: _Rules
    """Each with the folder that its patterns start from. The last one that matches a path decides."""
    tracked: Container[Path] = ()
    is_inside_ignored: bool = False

    def ignores(self, path: Path) -> bool:
        return self._matches(path) and path not in self.tracked

    def _matches(self, path: Path) -> bool:
        if self.is_inside_ignored:
            return True
        suffix = "/" if path.is_dir() else ""
        for base, rules in reversed(self.rules):
            if (verdict := rules.check_file(path.relative_to(base).as_posix() + suffix).include) is not None:
                return verdict
        return False

    def entering(self, folder: Path) -> "GitView":
        """The view in one of this folder's subfolders, which may be a repository of its own."""
        if (folder / ".git").exists():
            return _repository(folder)
        return replace(
            self,
            rules=self.rules + _read_rules(folder, folder / ".gitignore"),
            is_inside_ignored=self._matches(folder),
        )


def git_view(folder: Path) -> GitView:
    """Find what git tracks and ignores in a folder.

    A repository around the folder counts, unless it ignores that whole folder.
    """
    if top := _nearest_top(folder):
        view, lineage = _repository(top), [folder, *folder.parents]
        for inner in reversed(lineage[: lineage.index(top)]):
            view = view.entering(inner)
        if not view.is_inside_ignored or folder in view.tracked:
            return view
    return GitView(_global_rules(folder) + _read_rules(folder, folder / ".gitignore"))


def repository_top(folder: Path) -> Path | None:
    """The top of the repository that tracks files in a folder, if one does."""
    if not _nearest_top(folder):
        return None
    tracked = git_view(folder).tracked
    return tracked.top if isinstance(tracked, _Index) and folder in tracked else None


def checkout_of(folder: Path, sealed: Iterable[Path]) -> Checkout | None:
    """The commit that a code folder is at, and whether the sealed files are just what that commit holds."""
    if not (top := repository_top(folder)) or not (
        commit := _git(top, "rev-parse", "-q", "--verify", "HEAD")
    ):
        return None
    changes = _git(folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no", ".")
    index = _Index(top)

    def is_tracked(path: Path) -> bool:
        """`status` has already looked into submodules."""
        return path.is_relative_to(top) and (
            path in index
            or any((above / ".git").is_file() and above in index for above in path.parents[: -len(top.parts)])
        )

    return Checkout(commit=commit, clean=changes == "" and all(map(is_tracked, sealed)))


def last_commit_day(folder: Path) -> date | None:
    seconds = repository_top(folder) and _git(folder, "log", "-1", "--no-show-signature", "--format=%ct")
    return datetime.fromtimestamp(int(seconds), UTC).date() if isinstance(seconds, str) and seconds else None


def _nearest_top(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


def _repository(top: Path) -> GitView:
    # In a worktree or a submodule, .git is a file that leads elsewhere.
    moved = _git(top, "rev-parse", "--git-path", "info/exclude") if (top / ".git").is_file() else None
    files = (top / (moved or ".git/info/exclude"), top / ".gitignore")
    return GitView(_global_rules(top) + _read_rules(top, files[0]) + _read_rules(top, files[1]), _Index(top))


def _global_rules(folder: Path) -> _Rules:
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    return _read_rules(folder, folder / (_git(folder, "config", "--path", "core.excludesFile") or default))


def _git(folder: Path, *arguments: str) -> str | None:
    """None if git is missing or fails."""
    # A repository's `core.fsmonitor` names a program, which listing its files would start.
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=false", *arguments]
    # A git hook sets these for its own repository, which need not be this folder's.
    variables = {
        n: v for n, v in os.environ.items() if n not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    try:
        answer = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(answer.stdout).removesuffix("\n")


def _read_rules(base: Path, file: Path) -> _Rules:
    if not file.is_file():
        return ()
    from pathspec import GitIgnoreSpec

    try:
        return ((base, GitIgnoreSpec.from_lines(read_text(file).splitlines())),)
    except ValueError as error:
        raise InputError(f"{file} cannot be read: {error}.") from error
