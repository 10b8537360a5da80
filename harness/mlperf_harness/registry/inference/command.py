"""Turn what an author types into a command that a container can run, or guess one where they typed none."""

import json
import os
import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import MIB
from mlperf_harness.host.files import read_bytes

_INTERPRETERS = {".py": ["python"], ".sh": ["bash"], ".r": ["Rscript"], ".qmd": ["quarto", "render"]}
_RUNNERS = ("uv", "poetry", "pipenv", "pdm", "pixi", "conda", "mamba", "micromamba")
_RUNNER_VALUES = ("-n", "--name", "-p", "--prefix", "--python", "-e", "--environment", "--group", "--project")
_SECRET = re.compile(
    r"(?i)(^|_)((api|access|secret|private|kaggle)_?key(_id)?|secret|passw(or)?d|credentials)$"
)
_USUAL_NAMES = ("run_all", "reproduce", "train", "run", "main", "experiment", "analysis")
_NO_EXPERIMENT = re.compile(
    r"(^|/)(setup|install|conftest|conf|__init__|noxfile|test_\w*|\w*_test|download\w*|lint|format)\.\w+$"
    r"|(^|/)(tests?|docs?)/"
)


@dataclass
class TypedCommand:
    words: list[str]
    env: dict[str, str] = field(default_factory=dict)
    interpreter: Path | None = None
    """The Python that the author named by its path."""
    extras: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """A sentence for each way in which `words` departs from what was typed."""


def read_command(given: Sequence[str], folder: Path, root: Path) -> TypedCommand:
    """`folder` is where the author typed it, and `root` the folder that is sealed."""
    command = TypedCommand(_split(given, folder))
    words = command.words
    while words and (words[0] == "env" or re.match(r"[A-Za-z_]\w*=", words[0])):
        name, is_variable, value = words.pop(0).partition("=")
        if is_variable and _is_secret(name, value):
            command.changes.append(f"{name} is left out: it looks like a secret, and a run has no network.")
        elif is_variable:
            command.env[name] = ":".join(_portable(part, folder, root) for part in value.split(":"))
    if words[1:2] == ["run"] and words[0] in _RUNNERS:
        _drop_runner(command)
    if not words or not words[0]:
        raise InputError("There is no command to seal.", "For example: mlperf seal -- python train.py")
    _refuse_secrets(words)
    if re.fullmatch(r"(.*/)?python[\d.]*", words[0]) and words[0] not in ("python", "python3"):
        command.interpreter = folder / words[0] if "/" in words[0] else None
        command.changes.append(f"{Path(words[0]).name} becomes the environment's own python.")
        words[0] = "python"
    words[:] = [_portable(word, folder, root) for word in words]
    if started := _with_interpreter(words, folder):
        command.changes.append(f"{words[0]} is run by {' '.join(started[: 1 + (started[0] == 'jupyter')])}.")
        words[:] = started
    return command


def _is_secret(name: str, value: str) -> bool:
    """A tokenizer's `stop_token` is no secret, and its value is short."""
    name = name.replace("-", "_")
    return bool(
        (_SECRET.search(name) and len(value) >= 6) or (name.lower().endswith("_token") and len(value) >= 20)
    )


def _refuse_secrets(words: Sequence[str]) -> None:
    """The command goes into workloads.yaml, which the author is told to commit."""
    for option, variable, value in re.findall(
        r"(?=(?:^|\s)(?:--([\w-]+)[ =]|(\w+)=)([^\s-]\S*))", " ".join(words)
    ):
        if _is_secret(option or variable, value) and not re.search(r"^\$|\.(json|txt|ya?ml)$", value):
            raise InputError(
                f"The command holds a secret, {option or variable}, which would go into workloads.yaml.",
                "A run has no network, so leave it out. If the program insists on a value, give it `none`.",
            )


def _split(given: Sequence[str], folder: Path) -> list[str]:
    """One word that holds a whole line is that line."""
    if len(given) != 1 or not re.search(r"\s", given[0]) or os.path.isfile(folder / given[0]):  # noqa: PTH113
        return list(given)
    if re.search(r"[&|;<>$*`\n]", given[0]):
        return ["bash", "-c", given[0]]
    try:
        return shlex.split(given[0])
    except ValueError as error:
        raise InputError(f"The command cannot be read: {error}.") from error


def _drop_runner(command: TypedCommand) -> None:
    words = command.words
    command.changes.append(f"`{words[0]} run` is left out, since the run has an environment of its own.")
    del words[:2]
    while words and words[0].startswith("-"):
        option, has_value, value = words.pop(0).partition("=")
        if not has_value and words and option in (*_RUNNER_VALUES, "--extra", "--with"):
            value = words.pop(0)
        if option in ("--extra", "--with"):
            (command.extras if option == "--extra" else command.pip).append(value)


def _portable(word: str, folder: Path, root: Path) -> str:
    """A path of this machine that lies in the code becomes relative, as in `--data=$PWD/data`."""
    option, equals, value = word.rpartition("=")
    if value.startswith("/") and Path(os.path.realpath(value)).is_relative_to(root):
        return option + equals + os.path.relpath(os.path.realpath(value), folder)
    return word


def _with_interpreter(words: Sequence[str], folder: Path) -> list[str] | None:
    """The command that runs a file which cannot start by itself."""
    path, suffix = folder / words[0], Path(words[0]).suffix.lower()
    if suffix not in (*_INTERPRETERS, ".ipynb", ".rmd"):
        return None
    if not path.is_file():
        raise InputError(f"{words[0]} does not exist.")
    if suffix == ".ipynb":
        kernel = (
            "ir" if notebook_cells(path)[0] == "r" else "python3"
        )  # the author's own name is not in the image
        settings = [
            f"--ExecutePreprocessor.{text}" for text in (f"kernel_name={kernel}", "record_timing=False")
        ]
        output = ["--output", f"{path.stem}.executed.ipynb"]
        return ["jupyter", "nbconvert", "--to", "notebook", "--execute", *settings, *output, *words]
    if suffix == ".rmd":
        return ["Rscript", "-e", f"rmarkdown::render({json.dumps(words[0])})", *words[1:]]
    with path.open("rb") as file:
        first = file.readline(200)
    is_portable = re.match(rb"#! ?(/usr/bin/env |(/usr)?/bin/)", first)
    if is_portable and "/" in words[0] and os.access(path, os.X_OK):
        return None
    return [*_INTERPRETERS[suffix], *words]


def notebook_cells(path: Path) -> tuple[str, list[str]]:
    """A notebook's language in lower case, and the source of its code cells."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        notebook = json.loads(read_bytes(path, 512 * MIB))
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
        return language.lower(), cells
    raise InputError(f"{path.name} is not a notebook of format 4.", "Open it in Jupyter, and save it again.")


def likely_command(root: Path, files: Collection[str]) -> list[str] | None:
    """The command that the README shows for a likely script, or else the likeliest script by its name."""
    scripts = [
        name
        for name in files
        if PurePosixPath(name).suffix.lower() in (".py", ".sh", ".r", ".ipynb")
        and not _NO_EXPERIMENT.search(name)
    ]
    shown: dict[str, list[str]] = {}
    for readme in sorted(name for name in files if name.lower().startswith("readme")):
        text = (root / readme).read_text(errors="replace", encoding="utf-8").replace("\\\n", " ")
        for line in re.findall(r"(?m)^[ \t$>`]*((?:python3?|bash|sh|Rscript) [^#`\n]+)", text):
            words = line.split()
            if (script := words[1].removeprefix("./")) in scripts and not re.search(
                r"""[][<>$|&;{"']|\.\.\.""", line
            ):
                shown.setdefault(script, words)

    def rank(name: str) -> tuple[object, ...]:
        """A shell script wins over the Python script of its name, which it usually calls."""
        path = PurePosixPath(name)
        usual = (*_USUAL_NAMES, path.stem).index(path.stem)
        order = [*shown, name].index(name) if name in shown else len(shown)
        return name not in shown, usual, order, len(path.parts), path.suffix != ".sh", name

    best = min(scripts, key=rank, default=None)
    if best not in shown and "Makefile" in files:
        rules = (root / "Makefile").read_text(errors="replace", encoding="utf-8")
        if re.search(r"(?m)^all *:", rules) and any(PurePosixPath(name).name in rules for name in scripts):
            return ["make", "all"]
    return None if best is None else shown.get(best, [best])
