"""Choose the files of a code folder that go into a recipe, leaving out secrets and clutter."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from pathspec import GitIgnoreSpec

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import relative_path
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import CodeFile
from mlperf_harness.formats.statement import PACKAGE_COMMENT, RESULTS_MARKER
from mlperf_harness.host.console import human_bytes
from mlperf_harness.host.files import read_text
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.scratch import PREFIX

_SECRET_NAMES = (
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
    ".netrc",
    ".pypirc",
    ".npmrc",
    ".git-credentials",
    ".ssh",
    ".aws",
    ".gnupg",
    "*.p12",
    "*.pfx",
    "*.ppk",
    "kaggle.json",
)
_CLUTTER_NAMES = (
    ".git",
    ".hg",
    "__pycache__",
    "*.pyc",
    ".*_cache",
    ".ipynb_checkpoints",
    f"{PREFIX}*",
    ".DS_Store",
    "._*",
    "__MACOSX",
    "Thumbs.db",
    "desktop.ini",
    RESULTS_MARKER,
)
_NOT_CODE = {
    "pyvenv.cfg": "environment",
    "conda-meta": "environment",
    RESULTS_MARKER: "results",
    "signer.pem": "results",
}
_CONDA_PREFIX = re.compile(rb"\A(?=.*^dependencies:)(?=.*^prefix: *\S*[/\\])", re.DOTALL | re.MULTILINE)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.{0,200}?[A-Za-z0-9+/]{40}", re.DOTALL)

_Ignores = tuple[tuple[Path, GitIgnoreSpec], ...]


@dataclass
class CodeSelection:
    outputs: Sequence[str] = ()
    sources: dict[str, Path] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason, by name, for all that an author might have expected to go in."""
    unused: Collection[str] = ()
    """The modules that `only_imported` left out."""
    bytes: int = 0

    def manifest(self) -> dict[str, CodeFile]:
        return {
            name: CodeFile(sha256=sha256_file(path), executable=bool(path.stat().st_mode & 0o100))
            for name, path in sorted(self.sources.items())
        }


def select_code(
    paths: Sequence[Path], excluded: Collection[Path], outputs: Sequence[str] = ()
) -> CodeSelection:
    """One folder gives its content. Several paths each go under their own name.

    Files that match `outputs` stay out, or a script could resume from them and seem to reproduce them.
    """
    # A bare wildcard would take the code with it.
    code = CodeSelection(
        outputs=[form for name in outputs if name.strip("*/") for form in (name, f"{name}/*")]
    )
    for path in paths:
        if not path.exists():
            raise InputError(f"The code {path} does not exist.")
        if path.is_file() and _matches(path.name, _SECRET_NAMES):
            code.left_out[path.name] = "may hold secrets"
        elif not path.is_dir():
            _add_file(code, path, path.name)
        else:
            links: dict[str, Path] = {}
            _add_folder(
                code, path, "" if len(paths) == 1 else f"{path.name}/", _outer_ignores(path), excluded, links
            )
            sealed = set(code.sources.values())
            for name, link in links.items():
                if (target := Path(os.path.realpath(link))) in sealed:
                    _add_file(code, target, name)
                else:
                    code.left_out[name] = "a link to a folder, or to a file that is not sealed"
    return code


def _add_folder(
    code: CodeSelection,
    folder: Path,
    prefix: str,
    ignores: _Ignores,
    excluded: Collection[Path],
    links: dict[str, Path],
) -> None:
    ignores = (*ignores, *_read_ignores(folder, folder / ".gitignore"))
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        if path in excluded or _matches(path.name, _CLUTTER_NAMES):
            continue
        if _matches(path.name, _SECRET_NAMES):
            code.left_out[name] = "may hold secrets"
        elif _is_ignored(path, ignores):
            code.left_out[name] = "ignored by git"
        elif path.is_symlink():
            links[name] = path
        elif path.is_file():
            _add_file(code, path, name)
        elif path.is_dir():
            if kind := next((kind for marker, kind in _NOT_CODE.items() if (path / marker).exists()), None):
                code.left_out[name] = kind
            else:
                _add_folder(code, path, f"{name}/", ignores, excluded, links)


def _matches(name: str, patterns: Collection[str]) -> bool:
    return name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


def _add_file(code: CodeSelection, path: Path, name: str) -> None:
    if _matches(name, code.outputs) and not path.name.startswith("."):  # a .gitkeep keeps its folder
        code.left_out[name] = "declared as an output"
        return
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(limits.MIB)
        file.seek(max(0, size - len(PACKAGE_COMMENT)))
        is_package = start.startswith(b"PK") and file.read() == PACKAGE_COMMENT
    if is_package or _PRIVATE_KEY.search(start):
        code.left_out[name] = "a sealed package" if is_package else "holds a private key"
        return
    if path.suffix in (".yml", ".yaml") and _CONDA_PREFIX.search(start):
        code.left_out[name] = "its `prefix:` line names a path of this machine"
        return
    try:
        code.sources[relative_path(name)] = path
    except ValueError as error:
        raise InputError(
            f"The code cannot be sealed: {error}.", "Rename it, or add it to .gitignore."
        ) from error
    code.bytes += size
    if code.bytes > limits.CODE_BYTES or len(code.sources) > limits.CODE_FILES:
        raise InputError(
            f"At {path}, the code passes the limit of {human_bytes(limits.CODE_BYTES)}"
            f" or {limits.CODE_FILES:,} files.",
            "Declare large files in datasets.yaml, or add them to .gitignore.",
        )


def _read_ignores(base: Path, file: Path) -> _Ignores:
    if not file.is_file():
        return ()
    try:
        return ((base, GitIgnoreSpec.from_lines(read_text(file).splitlines())),)
    except ValueError as error:
        raise InputError(f"{file} cannot be read: {error}.") from error


def _outer_ignores(folder: Path) -> _Ignores:
    """The rules of the repository around a folder, unless they ignore that whole folder."""
    lineage = [folder, *folder.parents]
    top = next((index for index, parent in enumerate(lineage) if (parent / ".git").exists()), None)
    if top is None:
        return ()
    ignores = _read_ignores(lineage[top], lineage[top] / ".git/info/exclude")
    for index in range(top, 0, -1):
        ignores += _read_ignores(lineage[index], lineage[index] / ".gitignore")
        if _is_ignored(lineage[index - 1], ignores):
            return ()
    return ignores


def _is_ignored(path: Path, ignores: _Ignores) -> bool:
    suffix = "/" if path.is_dir() else ""
    for base, rules in reversed(ignores):  # the nearest file decides
        if (verdict := rules.check_file(path.relative_to(base).as_posix() + suffix).include) is not None:
            return verdict
    return False
