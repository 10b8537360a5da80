"""`init`: a small registry that works as it stands, or an entry for the code that a folder already holds."""

import json
import shlex
from pathlib import Path

from mlperf_harness.commands.arguments import (
    AnyPath,
    as_path,
    verb,
)
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.console import say
from mlperf_harness.host.home import bundled_dir

_SPECS = ("environment.yml", "environment.yaml", "requirements.txt", "pyproject.toml")
_INTERPRETERS = {".sh": "bash", ".py": "python"}
_USUAL_NAMES = ("train", "run", "main")
_ENTRY = """\
workloads:
  my-experiment:
    environment: {spec}
    command: {command}  # runs in a writable copy of this folder
    # Say what a rerun should give. Without these, there is nothing to compare.
    # metrics:
    #   accuracy: {{scorer: json, file: metrics.json, key: accuracy, tolerance: 0.01}}
    #   loss: {{scorer: stdout, pattern: 'loss: (\\S+)', better: lower, tolerance: 0.05}}
    # deterministic: [checkpoints/model.pt]  # outputs that should be the same bit for bit
"""


class NewRegistry(Model):
    path: Path
    files: tuple[str, ...]
    """Those that were written."""


@verb
def init(folder: AnyPath) -> NewRegistry:
    """Make a small registry for an experiment of your own. It writes over none of your files."""
    folder = as_path(folder)
    if (folder / "workloads.yaml").exists():
        raise InputError(f"{folder / 'workloads.yaml'} already exists.")
    folder.mkdir(parents=True, exist_ok=True)
    script = _likely_script(folder)
    files = _entry(folder, script) if script else _starter()
    written = [folder / name for name in files if not (folder / name).exists()]
    for path in written:
        path.write_text(files[path.name], encoding="utf-8")
    return NewRegistry(path=folder.absolute(), files=tuple(path.name for path in written))


def _starter() -> dict[str, str]:
    names = ("requirements.txt", "run.py", "workloads.yaml")
    return {name: (bundled_dir() / "images/starter" / name).read_text(encoding="utf-8") for name in names}


def _likely_script(folder: Path) -> Path | None:
    found = (path.relative_to(folder) for pattern in ("*", "*/*") for path in folder.glob(pattern))
    scripts = [path for path in found if path.suffix in _INTERPRETERS and not path.parts[0].startswith(".")]

    def rank(path: Path) -> tuple[object, ...]:
        """Sort the likeliest entry point first.

        A shell script wins over the Python script of its name, which it usually calls.
        """
        usual = (*_USUAL_NAMES, path.stem).index(path.stem)
        return usual, len(path.parts), path.suffix != ".sh", path

    return min(scripts, key=rank, default=None)


def _entry(folder: Path, script: Path) -> dict[str, str]:
    command = shlex.join([_INTERPRETERS[script.suffix], script.as_posix()])
    spec = next((name for name in _SPECS if (folder / name).is_file()), None)
    say(
        f"Guessed the command `{command}`. Check it in workloads.yaml, and name your metrics and outputs there."
    )
    entry = _ENTRY.format(spec=spec or "requirements.txt", command=json.dumps(command, ensure_ascii=False))
    blank = {} if spec else {"requirements.txt": "# The packages that the code imports, one a line.\n"}
    return blank | {"workloads.yaml": entry}
