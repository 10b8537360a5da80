"""Declare an author's own files as a draft's datasets."""

import posixpath
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from mlperf_harness.formats import limits
from mlperf_harness.registry.code import CodeSelection
from mlperf_harness.registry.git import git_view
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.trust.stored_models import is_checkpoint

_OUTSIDE = re.compile(r"/(?!(dev|proc|sys|usr|bin|etc|opt/env|out|inputs)(/|$)|tmp/?$)[^:\n]+")
_OUTPUT_OPTION = re.compile(
    r"(?i)(?<![a-z])(o|out\w*|save|log\w*|results?|work|cache|tmp\w*|dest\w*)(?![a-z])"
)


def declare_data(draft: Draft, path: str, why: str, *, may_carry: bool = True) -> bool:
    """Declare a file or folder, by its path from the top of the code. False if it is declared already.

    A package carries it only if it would have carried it as code. What git ignores, and what lies outside the
    project or behind a link, may be private.
    """
    declared = {entry["path"]: name for name, entry in draft.datasets.items() if "path" in entry}
    if any(f"{path}/".startswith(f"{other}/") for other in declared) or draft.is_staged_output(path):
        return False
    is_inside = (draft.root / path).resolve() == draft.root / path and not path.startswith("../")
    is_public = may_carry and is_inside and not _is_ignored(draft, path)
    folder = posixpath.dirname(path)
    # A script that needs a second file of a private folder will most likely need the rest.
    siblings = [other for other in declared if posixpath.dirname(other) == folder and folder.strip("./")]
    siblings = [] if draft.is_staged_output(folder) else siblings
    if siblings and may_carry and not (is_public or is_checkpoint(path) or _holds_programs(draft, folder)):
        path = folder
        for other in siblings:
            del draft.datasets[declared[other]]
    stem = "-".join(re.findall(r"[A-Za-z0-9]+", path))[-60:].strip("-") or "data"
    name = next(
        n for n in (f"{stem}-{i}".removesuffix("-1") for i in range(1, 9999)) if n not in draft.datasets
    )
    name = f"{name}-data" if name in ("outputs", "checkpoint", "huggingface") else name
    entry: dict[str, object] = {"path": path, "at": path}
    entry |= {"kind": "model"} if is_checkpoint(path) else {}
    draft.datasets[name] = entry | ({"redistributable": True} if is_public else {})
    draft.deterministic = [output for output in draft.deterministic if output != path]
    what = "a stored model, and is declared as data" if is_checkpoint(path) else "declared as data"
    carried = (
        "The package carries it."
        if is_public
        else "It may be private, so only --with-data lets a package carry it."
    )
    draft.guess(f"{path} is {what}, because {why}. {carried}")
    return True


def bring_paths_inside(draft: Draft) -> None:
    """Replace each absolute path in the command and its variables, since a run sees nothing else of this machine.

    What exists becomes data. What does not, or what an option names as an output, becomes a place among the outputs.
    """

    def inside(word: str, before: str) -> str:
        option, equals, value = word.rpartition("=")
        path = Path(value)
        if not _OUTSIDE.fullmatch(value) or not Path(*path.parts[:2]).is_dir() or not path.name:
            return word
        name = re.sub(r"[^\w.-]+", "-", path.name)
        if (
            path.exists()
            and not _OUTPUT_OPTION.search(option or before)
            and (path.is_file() or any(path.iterdir()))
        ):
            number = len(draft.datasets) + 1
            place = f"_data/{number}/{name}"
            draft.datasets[f"data-{number}"] = {"path": value, "at": place}
            draft.guess(f"{value} is declared as data, at {place}. Only --with-data lets a package carry it.")
        else:
            place = name if path.suffix or not (draft.root / name).exists() else f"_{name}"
            draft.guess(f"{value} becomes {place}, so that what is written there is among the outputs.")
        return option + equals + posixpath.relpath(place, draft.workdir) + "/" * value.endswith("/")

    words = draft.command
    draft.command = (
        words[0],
        *(inside(word, before if before[:1] == "-" else "") for before, word in pairwise(words)),
    )
    draft.env = {name: inside(value, name) for name, value in draft.env.items()}


def _is_ignored(draft: Draft, path: str) -> bool:
    view, folder = git_view(draft.root), draft.root
    for part in path.split("/"):
        if view.ignores(folder := folder / part):
            return True
        view = view.entering(folder) if folder.is_dir() else view
    return False


def _holds_programs(draft: Draft, folder: str) -> bool:
    return any(file.suffix in (".py", ".sh", ".R") for file in (draft.root / folder).iterdir())


def declare_large_data(draft: Draft, code: CodeSelection) -> None:
    """Where a project is past the limits for code, declare its largest folders and files that hold no program."""
    programs = {name for name in code.sources if name.lower().endswith((".py", ".sh", ".r", ".ipynb"))}
    with_programs = {name[:end] for name in programs for end, mark in enumerate(name) if mark == "/"}
    sizes, counts = Counter[str](), Counter[str]()
    for name in code.sources.keys() - programs:
        folders = (name[:end] for end, mark in enumerate(name) if mark == "/")
        unit = next((folder for folder in folders if folder not in with_programs), name)
        sizes[unit] += code.sources[name].stat().st_size
        counts[unit] += 1
    size, count = code.bytes, len(code.sources)
    while sizes and (size > limits.CODE_BYTES or count > limits.CODE_FILES):
        [(unit, _)] = (sizes if size > limits.CODE_BYTES else counts).most_common(1)
        size, count = size - sizes.pop(unit), count - counts.pop(unit)
        declare_data(draft, unit, "it is too large to be sealed as code", may_carry=False)
