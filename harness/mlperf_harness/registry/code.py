"""Choose the files of a code folder that go into a recipe, leaving out secrets and clutter."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from mlperf_harness.formats import limits
from mlperf_harness.formats.base import relative_path
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import CodeFile
from mlperf_harness.formats.statement import CITATION, PACKAGE_COMMENT, RESULTS_MARKER
from mlperf_harness.host.console import human_bytes
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.scratch import PREFIX
from mlperf_harness.registry.git import GitView, git_view
from mlperf_harness.trust.stored_models import is_checkpoint, is_checkpoint_folder, is_source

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
    "secrets.json",
    "secrets.yaml",
    "secrets.yml",
    "secrets.toml",
    "credentials.json",
    "client_secret*.json",
    "service[-_]account*.json",
    ".huggingface",
    ".docker",
    ".kube",
    ".Renviron",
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
_HARMLESS_HIDDEN = (
    ".gitignore",
    ".gitattributes",
    ".gitkeep",
    ".keep",
    ".python-version",
    ".here",
    ".project-root",
)
_TRACKERS = (
    "wandb",
    "mlruns",
    "mlartifacts",
    "lightning_logs",
    "swanlog",
    "dvclive",
    ".neptune",
    ".aim",
    ".cometml-runs",
    ".guild",
)
_TRACKER_FILES = ("events.out.tfevents.*", "*.wandb", "wandb-metadata.json", "mlflow.db")
_WORD = re.compile(r"[^\W\d][\w-]*")
_NUMBERED = re.compile(r"\d$")


@dataclass
class CodeSelection:
    outputs: Sequence[str] = ()
    sources: dict[str, Path] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    """Those that a working copy has, even if none of their files is sealed."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason, by name, for all that an author might have expected to go in."""
    models: dict[str, Path] = field(default_factory=dict)
    """The checkpoints and folders of checkpoints among what is left out."""
    unused: Collection[str] = ()
    """The modules that `only_imported` left out."""
    bytes: int = 0
    is_limited: bool = True

    def manifest(self) -> dict[str, CodeFile]:
        return {
            name: CodeFile(sha256=sha256_file(path), executable=bool(path.stat().st_mode & 0o100))
            for name, path in sorted(self.sources.items())
        }

    def empty_folders(self, data: Iterable[str]) -> tuple[str, ...]:
        """The folders that no sealed file, other folder or dataset at one of the paths `data` brings along."""
        implied = {
            str(parent)
            for name in (*self.sources, *self.folders, *data)
            for parent in PurePosixPath(name).parents
        }
        return tuple(sorted(self.folders - implied))

    def leave_out(self, name: str, path: Path, reason: str) -> None:
        self.left_out[name] = reason
        if is_checkpoint_folder(path.name) if path.is_dir() else is_checkpoint(name):
            self.models[name] = path


def select_code(
    paths: Sequence[Path],
    excluded: Collection[Path],
    outputs: Sequence[str] = (),
    command: str = "",
    *,
    is_limited: bool = True,
) -> CodeSelection:
    """Choose the files that are sealed as a workload's code.

    A single folder gives its content, while several paths each go under their own name. Checkpoints, and files that
    match `outputs`, stay out. A script could otherwise resume from them, and seem to reproduce them.
    """
    # A bare wildcard would take the code with it.
    code = CodeSelection(
        outputs=[form for name in outputs if name.strip("*/") for form in (name, f"{name}/*")],
        is_limited=is_limited,
    )
    for path in paths:
        if not path.exists():
            raise InputError(f"The code {path} does not exist.")
        if path.is_file() and _matches(path.name, _SECRET_NAMES):
            code.left_out[path.name] = "may hold secrets"
        elif not path.is_dir():
            _add_file(code, path, path.name)
        else:
            walk = _Walk(code, excluded)
            walk.add_folder(path, "" if len(paths) == 1 else f"{path.name}/", git_view(path))
            walk.add_links()
            walk.add_ignored_folders(command)
    return code


def keep_files(code: CodeSelection, root: Path, names: Iterable[str]) -> None:
    """Also seal these files and empty folders. Secrets, stored models and outputs still stay out."""
    for name in names:
        if name in code.sources or any(_matches(part, _SECRET_NAMES) for part in name.split("/")):
            continue
        if (root / name).is_dir():
            code.folders.add(name)
        elif (root / name).is_file() and not (root / name).is_symlink():
            code.left_out.pop(name, None)
            _add_file(code, root / name, name)


@dataclass
class _Walk:
    """One pass over a code folder."""

    code: CodeSelection
    excluded: Collection[Path]
    links: dict[str, Path] = field(default_factory=dict)
    ignored_folders: dict[str, Path] = field(default_factory=dict)

    def add_folder(self, folder: Path, prefix: str, git: GitView) -> None:
        for path in sorted(folder.iterdir()):
            name = prefix + path.name
            if path in self.excluded or _matches(path.name, _CLUTTER_NAMES):
                continue
            is_folder = path.is_dir() and not path.is_symlink()
            if name == CITATION:  # in a recipe it could be neither anonymous nor given a DOI afterwards
                self.code.leave_out(
                    name, path, "it names the authors, and goes into a package beside the runs"
                )
            elif reason := _unwanted(path, git, is_folder=is_folder):
                self.code.leave_out(name, path, reason)
                if reason == "results" and _was_the_authors(path):
                    self._keep_folder(name)
            elif git.ignores(path):
                self.code.leave_out(name, path, "ignored by git")
                if is_folder:
                    self.ignored_folders[name] = path
            elif path.is_symlink():
                self.links[name] = path
            elif is_folder:
                # A script that resumes would take an empty checkpoint-500/ for a checkpoint.
                if not (_NUMBERED.search(name) and is_checkpoint(f"{name}/state")):
                    self._keep_folder(name)
                self.add_folder(path, f"{name}/", git.entering(path))
            elif path.is_file():
                _add_file(self.code, path, name)

    def _keep_folder(self, name: str) -> None:
        with suppress(ValueError):  # no recipe can hold its name
            self.code.folders.add(relative_path(name))

    def add_links(self) -> None:
        """Seal each symbolic link as a copy of the sealed files that it leads to."""
        sealed = {Path(os.path.realpath(path)) for path in self.code.sources.values()}
        for name, link in self.links.items():
            target = Path(os.path.realpath(link))
            # A link to a folder above itself would lead on without end.
            is_loop = Path(os.path.realpath(link.parent)).is_relative_to(target)
            files = [] if is_loop else sorted(path for path in sealed if path.is_relative_to(target))
            for path in files:
                _add_file(self.code, path, PurePosixPath(name, path.relative_to(target)).as_posix())
            if not files:
                self.code.leave_out(name, link, "a link to something that is not sealed")

    def add_ignored_folders(self, command: str) -> None:
        """Keep the ignored folders, empty, whose names the command or a sealed source file spells.

        Any other name may be private, as that of a patient's folder is.
        """
        pending = list(self.ignored_folders.items())
        text = "\n".join([command, *_source_texts(self.code.sources)]) if pending else ""
        words = set(_WORD.findall(text))
        for name, folder in pending:  # which grows
            parts = _WORD.findall(folder.name)
            if not (parts and words.issuperset(parts) and folder.name in text):
                continue
            self._keep_folder(name)
            with suppress(PermissionError):
                for path in sorted(path for path in folder.iterdir() if path not in self.excluded):
                    if path.is_dir() and not path.is_symlink():
                        pending.append((f"{name}/{path.name}", path))
                    elif is_checkpoint(f"{name}/{path.name}"):
                        self.code.models[f"{name}/{path.name}"] = path
                        self.code.models.pop(name, None)


def may_hold_secrets(name: str) -> bool:
    """Whether a path leads to or through something that is hidden, or is named as secrets are."""
    return any(_matches(part, (".[!.]*", *_SECRET_NAMES)) for part in name.split("/"))


def _unwanted(path: Path, git: GitView, *, is_folder: bool) -> str | None:
    """Why a file or folder is no code, whatever git's rules say."""
    if _matches(path.name, _SECRET_NAMES):
        return "may hold secrets"
    if is_folder:
        for marker, kind in _NOT_CODE.items():
            if os.path.lexists(path / marker):
                return kind
        if _matches(path.name, _TRACKERS) and not any(is_source(file.name) for file in path.glob("[!.]*")):
            return "a tracker's folder"
    elif _matches(path.name, _TRACKER_FILES):
        return "a tracker's file"
    if path.name.startswith(".") and path.name not in _HARMLESS_HIDDEN and path not in git.tracked:
        return "hidden, and not tracked by git"
    return None


def _was_the_authors(results: Path) -> bool:
    """Whether a folder of results was there before the harness used it. Its marker then has some text."""
    return (results / RESULTS_MARKER).is_file() and (results / RESULTS_MARKER).stat().st_size > 0


def _source_texts(sources: Mapping[str, Path]) -> Iterator[str]:
    for path in (path for name, path in sources.items() if is_source(name)):
        with path.open(errors="replace", encoding="utf-8") as file:
            yield file.read(limits.MIB)


def _matches(name: str, patterns: Collection[str]) -> bool:
    return name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


def _add_file(code: CodeSelection, path: Path, name: str) -> None:
    # A .gitkeep keeps its folder, and a notebook that is executed in place is its own source.
    if _matches(name, code.outputs) and not path.name.startswith(".") and path.suffix != ".ipynb":
        code.leave_out(name, path, "declared as an output")
        return
    if is_checkpoint(name):
        code.leave_out(name, path, "a stored model")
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
    if code.is_limited and (code.bytes > limits.CODE_BYTES or len(code.sources) > limits.CODE_FILES):
        raise InputError(
            f"At {path}, the code passes the limit of {human_bytes(limits.CODE_BYTES)}"
            f" or {limits.CODE_FILES:,} files.",
            "Declare large files in datasets.yaml, or add them to .gitignore.",
        )
