"""A writable copy of the author's folder, for commands that write next to themselves."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path, PurePosixPath

from mlperf_harness.containers.engine import TRACE
from mlperf_harness.containers.outputs import Provided
from mlperf_harness.execution.job import SETUPS
from mlperf_harness.execution.workspace import code_folder, container_path
from mlperf_harness.formats import limits
from mlperf_harness.formats.datasets import how_to_declare
from mlperf_harness.formats.errors import CheckError, InputError, MachineError
from mlperf_harness.formats.image import CODE
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.host.console import say
from mlperf_harness.host.folders import cached_folder, folder_files
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.trust.names import files_named
from mlperf_harness.trust.rewrites import (
    FileUse,
    RewrittenFile,
    files_read,
    first_opened,
    may_have_unpacked,
    read_then_rewritten,
    varied_first,
)
from mlperf_harness.trust.runs import matching

# Copies get these dates, so that a file which the command wrote shows even if its bytes are the same.
# images/preload/opens.c knows a sealed file by the first one.
_SEALED_DATE = 946_684_800
_DATA_DATE = _SEALED_DATE + 86_400
_MOST_NOTES = 20 * limits.CODE_FILES
_MOST_NAMED = 200


@dataclass
class _Data:
    """Where each data file lies, by its path in the working copy: below /inputs, or in a folder of the cache."""

    linked: dict[str, str] = field(default_factory=dict)
    copied: dict[str, str] = field(default_factory=dict)
    mounted: list[str] = field(default_factory=list)
    """Where a whole folder appears, read-only."""


def _data(recipe: Recipe) -> _Data:
    data = _Data(copied={name: f"outputs/{name}" for name in recipe.given})
    for item in filter(lambda item: item.at, recipe.inputs):
        if item.folder and item.writable and not item.prepare:
            root = cached_folder(item.files[0])
            data.copied |= {f"{item.at}/{name}": f"{root}/{name}" for name in folder_files(root, hidden=True)}
        elif item.folder:
            data.mounted.append(str(item.at))
        for file in () if item.folder else item.files:
            name = str(item.at) if item.single_file else f"{item.at}/{file.name}"
            (data.copied if item.writable else data.linked)[name] = f"{item.id}/{file.name}"
    return data


def fill_working_copy(recipe: Recipe, code: Path, folder: Path) -> Provided:
    """Put the code, the author's empty folders and the data into out/ of a container's `folder`."""
    out, data = folder / "out", _data(recipe)
    files: dict[str, os.stat_result] = {}

    def copy(source: Path, name: str, date: int, *, executable: bool = False) -> None:
        (out / name).touch(exist_ok=False)
        shutil.copyfile(source, out / name)
        if name.endswith(".ipynb") and name in recipe.code and SETUPS[recipe.version].refuses_old_state:
            _clear_cell_outputs(out / name)
        (out / name).chmod(0o755 if executable else 0o644)
        os.utime(out / name, (date, date))
        files[name] = (out / name).stat()

    links = {name: f"/inputs/{source}" for name, source in data.linked.items()}
    for place in data.mounted:
        if hidden := [
            n for n in (*recipe.code, *data.copied, *links, *data.mounted) if n.startswith(f"{place}/")
        ]:
            raise InputError(f"The dataset at {place} would hide {hidden[0]}.", "Give it another `at`.")
    try:
        # Every link comes last, so that nothing is ever made behind one.
        for name in (*recipe.folders, *data.mounted):
            (out / name).mkdir(parents=True, exist_ok=True)
        for name in (*recipe.code, *data.copied, *links):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        for name, file in recipe.code.items():
            copy(code / name, name, _SEALED_DATE, executable=file.executable)
        for name, source in data.copied.items():
            copy(
                folder / "inputs" / source, name, _DATA_DATE, executable=name in recipe.given
            )  # it may be a program
        for name, target in links.items():
            (out / name).symlink_to(target)
    except FileExistsError as error:
        raise InputError(
            f"A dataset's `at` clashes with the code at {Path(error.filename2 or error.filename).name}."
        ) from error
    return Provided(files, links, len(recipe.folders) + len(data.mounted))


def _clear_cell_outputs(path: Path) -> None:
    """A notebook that is converted without being executed would otherwise show an earlier run's results."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):  # it is no notebook
        notebook = json.loads(path.read_bytes())
        if cells := [cell for cell in notebook["cells"] if cell.get("outputs")]:
            for cell in cells:
                cell.update(outputs=[], execution_count=None)
            path.write_text(json.dumps(notebook, indent=1))


def watch_sealed_files(recipe: Recipe, folder: Path) -> None:
    """Give the preloaded library a place for its notes, and tell `make` which files are sealed."""
    (folder / TRACE).mkdir()
    if not recipe.writable_code:
        return
    data, listing = _data(recipe), folder / "job/working-copy.json"
    paths = {"sealed": list(recipe.code), "data": [*data.linked, *data.copied, *data.mounted]}
    # A folder may be a target too. One that holds data stays fresh, as the data does.
    holding_data = {*paths["data"], *_parents(paths["data"])}
    for name in sorted({*recipe.folders, *_parents([*recipe.code, *recipe.folders])} - holding_data):
        os.utime(folder / "out" / name, (_SEALED_DATE, _SEALED_DATE))
        paths["sealed"].append(name)
    placed = {kind: [container_path(recipe, name) for name in names] for kind, names in paths.items()}
    listing.write_text(json.dumps(placed))
    os.utime(listing, (_DATA_DATE, _DATA_DATE))


def _parents(names: Iterable[str]) -> set[str]:
    return {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}


@dataclass(frozen=True)
class FilesRead:
    """What a step took from sealed files, as its report states it."""

    named: tuple[str, ...] = ()
    more: int = 0
    recomputed: tuple[str, ...] = ()
    predating: tuple[str, ...] = ()


def check_old_state(recipe: Recipe, folder: Path, written: list[str], provided: Provided) -> FilesRead:
    """Fail a finished step that read a sealed file and then rewrote or deleted it. Else say what it read."""
    trace = folder / TRACE
    trace.chmod(0o700)
    if not (trace / "loaded").is_symlink():
        if not recipe.image:
            raise MachineError(
                "The step could not load the library that watches its files and pipes.",
                "Point XDG_CACHE_HOME at a disk from which programs may run, one not mounted `noexec`.",
            )
        say(
            "This image's programs did not load the library that watches files and pipes, so neither was checked."
        )
    out, uses = (
        folder / "out",
        [use for use in _file_uses(recipe, trace, provided) if use.name in recipe.code],
    )
    rewritten = _rewritten(recipe, out, written, provided) if recipe.writable_code else ()
    if names := read_then_rewritten(uses, rewritten):
        others = f" It did the same with {', '.join(names[1:20])}." if names[1:] else ""
        raise CheckError(
            f"{recipe.workload} read {names[0]}, which was sealed as code, and rewrote, extended or"
            f" deleted it. Its result may therefore rest on what an earlier run left in that file.{others}",
            "If the run should start without that file, delete it, or name it under `deterministic`."
            f" If the run should start from it, {how_to_declare(names[0])}",
        )
    # A verdict must see the files that a metric's file repeats, so those are named first.
    metric_files = {metric.file for metric in recipe.metrics.values()}
    scored = {sha256_file(out / name) for file in metric_files for name in files_named(file, written)}
    read = sorted(varied_first(files_read(uses)), key=lambda name: recipe.code[name].sha256 not in scored)
    named = FilesRead(tuple(read[:_MOST_NAMED]), len(read[_MOST_NAMED:]))
    if recipe.image or not recipe.writable_code:  # an image's programs may copy a file unseen
        return named
    judged = matching(dict.fromkeys(written, ""), [*recipe.deterministic, *filter(None, metric_files)])
    dates = {name: (out / name).stat().st_mtime_ns for name in judged}
    started = (trace / "loaded").lstat().st_mtime_ns - 2 * 10**9  # an archive rounds its dates down
    # Moving, linking or unpacking a file keeps its date.
    new = {name: date for name, date in dates.items() if date >= started}
    # A folder that is pinned whole has the name of its tar, and rightly so: it may hold archives.
    if not may_have_unpacked(uses, (file.name for item in recipe.inputs for file in item.files)):
        dates = {name: date for name, date in dates.items() if _SEALED_DATE <= date // 10**9 <= _DATA_DATE}
    return replace(
        named,
        recomputed=tuple(_recomputed(recipe, out, new, uses, provided)),
        predating=tuple(name for name in dates if name not in new),
    )


def _recomputed(
    recipe: Recipe, out: Path, dates: Mapping[str, int], uses: list[FileUse], provided: Provided
) -> Iterator[str]:
    """The outputs that equal a sealed file, and were written before the step opened any with that content."""
    opened = first_opened(uses)
    sizes = {provided.files[name].st_size for name in recipe.code} - {0}
    twins: dict[str, list[str]] = {}
    for name, file in recipe.code.items():
        twins.setdefault(file.sha256, []).append(name)
    for name, date in dates.items():
        same = twins.get(sha256_file(out / name), []) if (out / name).stat().st_size in sizes else []
        rounding = 0 if date % 10**9 else 2 * 10**9
        if same and all(date + rounding < opened[twin] for twin in same if twin in opened):
            yield name


def _rewritten(recipe: Recipe, out: Path, written: list[str], provided: Provided) -> Iterator[RewrittenFile]:
    changed = set(written)
    # A file that was only moved still has its inode and its date.
    kept = {(status.st_ino, status.st_mtime) for status in ((out / name).stat() for name in written)}
    for name, file in recipe.code.items():
        before = provided.files[name]
        if name in changed:
            yield RewrittenFile(name, not before.st_size, sha256_file(out / name) == file.sha256)
        elif not _is_file(out / name) and (before.st_ino, before.st_mtime) not in kept:
            yield RewrittenFile(name, not before.st_size, has_same_bytes=False, is_deleted=True)


def _is_file(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()


def _file_uses(recipe: Recipe, trace: Path, provided: Provided) -> Iterator[FileUse]:
    """Read the library's notes. Each is a link named KIND-INODE, which is read and never followed."""
    # A moved file keeps its inode. An engine in a virtual machine has other numbers, and the path then serves.
    names = {str(status.st_ino): name for name, status in provided.files.items()}
    with os.scandir(trace) as entries:
        for note in filter(Path.is_symlink, map(Path, islice(entries, _MOST_NOTES))):
            kind, _, inode = note.name.partition("-")
            path = str(note.readlink()).removeprefix(f"{code_folder(recipe)}/").removeprefix(f"{CODE}/")
            yield FileUse(kind, names.get(inode, path), note.lstat().st_mtime_ns)
