"""Make a project's wheel behave as `pip install -e` does: its Python files are those of the run's code.

The wheel then keeps only its metadata and what the build made, such as compiled extensions. So the code
that runs is the code that is sealed, and editing it needs no new lock.
"""

import posixpath
import zipfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from mlperf_harness.formats.image import CODE

_CODE_FOLDERS = ("/out", CODE)
"""Where a container has the code: a `command` runs in a writable copy, and `steps` in the original."""

# It runs in the image, under any Python from 3.7 on.
_FINDER = '''"""Import a project from the run's code, and what its build made from beside this file."""
import os
import sys

CODE_FOLDERS = {code_folders!r}
ROOTS = {roots!r}
RENAMED = {renamed!r}
BUILT = {built!r}


def in_code(path):
    paths = (os.path.normpath(os.path.join(folder, path)) for folder in CODE_FOLDERS)
    return [path for path in paths if os.path.exists(path)]


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in BUILT:
            files = [os.path.join(os.path.dirname(__file__), BUILT[name])]
        elif name in RENAMED:
            files = in_code(RENAMED[name])
        else:
            return None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, files[0]) if files else None


sys.path.extend(path for root in ROOTS for path in in_code(root))
sys.meta_path.insert(0, Finder)
'''


def make_editable(wheel: Path, files: Mapping[str, Path], place: str, target: Path) -> None:
    """Rewrite a project's wheel so that it imports its Python files from the run's code.

    `files` are the project folder's, and `place` is where that folder lies in the code.
    """
    with zipfile.ZipFile(wheel) as archive:
        members = {
            member.filename: (member, archive.read(member))
            for member in archive.infolist()
            if not member.is_dir()
        }
    finder = f"_editable_{wheel.name.partition('-')[0].lower().replace('.', '_')}"
    homes = _homes({name: content for name, (_, content) in members.items()}, files)
    kept, built = {}, {}
    for name, (member, content) in members.items():
        top, slash, below = name.partition("/")
        if top not in homes:
            kept[name] = (member.external_attr, content)
        elif f"{homes[top]}{slash}{below}".removeprefix("./") not in files:
            kept[f"{finder}.built/{name}"] = (member.external_attr, content)
            if name.endswith((".py", ".so")) and not name.endswith("/__init__.py"):
                folder, _, file = name.rpartition("/")
                built[f"{folder.replace('/', '.')}.{file.partition('.')[0]}"] = f"{finder}.built/{name}"
    roots = {posixpath.dirname(home) for top, home in homes.items() if posixpath.basename(home) == top}
    renamed = {
        top.removesuffix(".py"): posixpath.join(
            place, home, *([] if top.endswith(".py") else ["__init__.py"])
        )
        for top, home in homes.items()
        if posixpath.basename(home) != top
    }
    in_code = sorted(posixpath.normpath(posixpath.join(place, root)) for root in (roots if homes else {""}))
    program = _FINDER.format(code_folders=_CODE_FOLDERS, roots=in_code, renamed=renamed, built=built)
    kept |= {f"{finder}.py": (0, program.encode()), f"{finder}.pth": (0, f"import {finder}\n".encode())}
    record = next(name for name in kept if name.endswith(".dist-info/RECORD"))
    kept[record] = (0, "".join(f"{name},,\n" for name in sorted(kept)).encode())
    with zipfile.ZipFile(target, "w") as archive:
        for name, (mode, content) in sorted(kept.items()):
            member = zipfile.ZipInfo(name)
            member.external_attr = mode
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)


def _homes(members: Mapping[str, bytes], files: Mapping[str, Path]) -> dict[str, str]:
    """For each of a wheel's top-level packages and modules, the folder or file that it was copied from."""
    by_name: dict[str, list[str]] = {}
    for name in files:
        by_name.setdefault(posixpath.basename(name), []).append(name)
    votes: dict[str, Counter[str]] = {}
    for name, content in members.items():
        top, _, below = name.partition("/")
        if not name.endswith(".py") or top.endswith((".data", ".dist-info")):
            continue
        for source in by_name.get(posixpath.basename(name), ()):
            if (not below or f"/{source}".endswith(f"/{below}")) and files[source].read_bytes() == content:
                home = (source.removesuffix(below).rstrip("/") or ".") if below else source
                votes.setdefault(top, Counter())[home] += 1
    return {
        top: min(found, key=lambda home: (-found[home], posixpath.basename(home) != top, len(home), home))
        for top, found in votes.items()
    }
