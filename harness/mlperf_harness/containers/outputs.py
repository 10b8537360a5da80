"""Take in what a container left behind, trusting none of it and following no link."""

import os
import secrets
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import relative_path
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.host.console import human_bytes, printable
from mlperf_harness.host.files import Tree, list_tree


@dataclass(frozen=True)
class Provided:
    """What the host put into /out before the step started."""

    files: Mapping[str, os.stat_result] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    empty_folders: int = 0

    def is_untouched(self, name: str, status: os.stat_result) -> bool:
        before = self.files.get(name)
        return before is not None and (before.st_mtime, before.st_size) == (status.st_mtime, status.st_size)


@dataclass(frozen=True)
class StepOutputs:
    files: list[str]
    links: dict[str, str]
    """Where each symbolic link pointed, inside the container."""
    untouched: list[str]
    """The provided files that are still there, as they were."""


def checked_outputs(out: Path, most: int = limits.OUTPUT_FILES) -> Tree:
    """What one of the harness's own containers wrote, which must be regular files only."""
    tree = _listed(out, most)
    _refuse_irregular(tree.irregular, "a symbolic link, FIFO, socket or device")
    _admit(out, tree.files)
    return tree


def step_outputs(out: Path, provided: Provided) -> StepOutputs:
    """What a workload's step created or changed."""
    given = len(provided.files) + len(provided.links) + provided.empty_folders
    tree = _listed(out, limits.OUTPUT_FILES, 2 * given)
    links = {name: _target(out / name) for name in tree.irregular if (out / name).is_symlink()}
    _refuse_irregular([name for name in tree.irregular if name not in links], "a FIFO, socket or device")
    files = {name: status for name, status in tree.files.items() if not provided.is_untouched(name, status)}
    _admit(out, files)
    made = {printable(name): target for name, target in links.items() if provided.links.get(name) != target}
    return StepOutputs(list(files), made, [name for name in tree.files if name not in files])


def _target(link: Path) -> str:
    return printable(os.readlink(link))  # noqa: PTH115, since pathlib would tidy the text


def _listed(out: Path, most: int, spare: int = 0) -> Tree:
    """`spare` is room for what the step was given, which does not count towards its limit."""
    try:
        return list_tree(out, most + spare, unlock=True)
    except InputError as error:
        cause = error.message.replace(str(out), "/out").replace(f"of {most + spare:,} ", f"of {most:,} ")
        raise CheckError(f"The outputs are refused: {cause}") from error


def _refuse_irregular(names: Collection[str], kinds: str) -> None:
    if names:
        raise CheckError(
            f"The output {min(names)!r} is refused: it is {kinds}.", "Remove it before the step ends."
        )


def _admit(out: Path, files: Mapping[str, os.stat_result]) -> None:
    if sum(status.st_size for status in files.values()) > limits.OUTPUT_BYTES:
        raise CheckError(
            f"The outputs are refused: they exceed the limit of {human_bytes(limits.OUTPUT_BYTES)}."
        )
    for name in files:
        try:
            relative_path(name)
        except ValueError as error:
            raise CheckError(f"The outputs are refused: {error}.") from error
        (out / name).chmod(0o644)  # drops any set-user-id bit


def move_outputs(out: Path, names: Collection[str], outputs: Path) -> None:
    for name in names:
        if (outputs / name).exists():
            raise CheckError(
                f"Two steps wrote the output {name!r}.", "Give each step's files their own names."
            )
    for name in names:
        (outputs / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).rename(outputs / name)


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(source, target)


def reduce_to_written(out: Path, provided: Provided) -> dict[str, str]:
    """Leave in `out` only the regular files that a failed step wrote, and return the links that it made.

    No limit applies, since passing one may be why the step failed. Folders that are nested too deep for a
    path move to the top, as `nested-*`.
    """
    links, folders = {}, [""]
    for prefix in folders:  # which grows
        (out / prefix).chmod(0o700)
        for path in list((out / prefix).iterdir()):
            name = prefix + path.name
            if path.is_symlink():
                if (target := _target(path)) != provided.links.get(name):
                    links[printable(name)] = target
                path.unlink()
            elif path.is_dir():
                if name.count("/") >= limits.PATH_DEPTH - 4 or len(os.fsencode(name)) > limits.PATH_LENGTH:
                    name = f"nested-{secrets.token_hex(4)}"
                    path.chmod(0o700)
                    path.rename(out / name)
                folders.append(f"{name}/")
            elif path.is_file() and not provided.is_untouched(name, path.stat()):
                path.chmod(0o644)
            else:
                path.unlink()
    for prefix in reversed(folders[1:]):
        with suppress(OSError):  # it holds something
            (out / prefix).rmdir()
    return links
