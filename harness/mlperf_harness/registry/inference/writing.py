"""Write a draft as an ordinary registry, and never over a file that an author wrote or edited."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.scratch import write_file
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.project import SIDE_FOLDER

_STAMP = "# Written by mlperf ({}). Edit it freely: mlperf replaces only a file that is as it wrote it.\n"
_REQUIREMENTS, _VERSIONS = "lockfiles/requirements.txt", "lockfiles/versions.txt"
_FILES = ("workloads.yaml", "datasets.yaml", _REQUIREMENTS, _VERSIONS)
_COMMENTS = {
    "add": "packages that the file lacks",
    "versions": "from your active environment",
    "command": "runs with no network, in a writable copy of the code",
    "parent_folders": "what it writes in ../ is kept as _parent/",
    "printed": "what it prints is an output too",
    "timings": "_untimed/ gets a copy of each of these outputs, without what the pattern matches",
    "metrics": "a rerun must give the same value, unless you add a `tolerance`",
    "deterministic": "the outputs that a rerun must repeat",
    "withhold": "a package holds only their digests",
}
_HINTS = """\
    # Say what a rerun should give. Without these, there is nothing to compare.
    # metrics:
    #   accuracy: {scorer: json, file: metrics.json, key: accuracy, tolerance: 0.01}
    #   loss: {scorer: stdout, pattern: 'loss: (\\S+)', better: lower, tolerance: 0.05}
    # deterministic: [checkpoints/model.pt]  # outputs that should be the same bit for bit
"""


def stamped(text: str) -> str:
    return _STAMP.format(hashlib.sha256(text.encode()).hexdigest()[:8]) + text


def is_authors(path: Path) -> bool:
    """Whether there is a file that we did not write, or that has been edited since."""
    if path.is_symlink() or not path.is_file():
        return os.path.lexists(path)
    text = path.read_text(errors="replace", encoding="utf-8")
    return text != stamped(text.partition("\n")[2])


def free_home(root: Path) -> Path:
    """The folder for a draft's registry: the project's own, unless that holds a file of the author's by our names."""
    for home in (root, root / SIDE_FOLDER):
        if not (taken := [home / name for name in _FILES if is_authors(home / name)]):
            return home
    raise InputError(
        f"{taken[0]} has been edited, and `seal` writes over no such file.",
        f"To seal the workload as it stands there, run `mlperf seal --registry {SIDE_FOLDER}`. Or remove the file.",
    )


def registry_files(draft: Draft, home: Path, requirements: str = _REQUIREMENTS) -> dict[str, str]:
    """The text of each file, by its path in `home`. `requirements` is where a list of imports goes."""

    def placed(path: str) -> str:
        return os.path.normpath(os.path.join(os.path.relpath(draft.root, home), path))  # noqa: PTH118

    files = {}
    has_file = draft.environment is not None or "image" in draft.inherited
    if not has_file:
        files[requirements] = "".join(
            f"{line}\n" for line in ["# The packages that the code imports.", *draft.pip]
        )
    if draft.versions:
        files[_VERSIONS] = "".join(f"{name}=={version}\n" for name, version in draft.versions.items())
    if draft.datasets:
        entries = {
            n: d | ({"path": placed(d["path"])} if "path" in d else {}) for n, d in draft.datasets.items()
        }
        files["datasets.yaml"] = "datasets:\n" + "".join(
            f"  {_flow(n)}: {_flow(d)}\n" for n, d in entries.items()
        )
    added = {"pip": draft.pip if has_file else [], "conda": [*draft.conda, *draft.conda_versions]}
    fields: dict[str, Any] = {
        "environment": placed(draft.environment) if draft.environment else None if has_file else requirements,
        "extras": draft.extras,
        "add": {kind: names for kind, names in added.items() if names},
        "versions": draft.versions and _VERSIONS,
        "code": home != draft.root and placed("."),
        "command": list(draft.command) if "\n" in "".join(draft.command) else shlex.join(draft.command),
        "workdir": draft.workdir != "." and draft.workdir,
        "parent_folders": draft.parent_folders,
        "folders": [
            name for name in draft.folders if name not in (d.get("at") for d in draft.datasets.values())
        ],
        "env": draft.env,
        "datasets": list(draft.datasets),
        "printed": draft.printed and draft.printed.model_dump(exclude_defaults=True),
        "timings": draft.timings,
        "metrics": {name: metric.model_dump(exclude_defaults=True) for name, metric in draft.metrics.items()},
        "deterministic": draft.deterministic,
        "withhold": draft.withhold,
    }
    if draft.pipeline:
        data = [entry["at"] for entry in draft.datasets.values() if "at" in entry]
        fields |= {"command": None, "stages": draft.pipeline.entries(data)}
    fields = {name: value for name, value in fields.items() if value} | draft.inherited
    lines = [f"workloads:\n  {_flow(draft.name)}:\n", *(f"    {line}\n" for line in _lines(fields))]
    files["workloads.yaml"] = "".join(lines) + ("" if draft.metrics or draft.deterministic else _HINTS)
    return {name: stamped(text) for name, text in files.items()}


def write_registry(draft: Draft, home: Path) -> None:
    """Write the draft into the folder that `free_home` gave, and remove what an earlier draft left there."""
    files = registry_files(draft, home)
    for name in _FILES:
        if is_authors(home / name):
            raise InputError(f"{home / name} was edited while `seal` ran.", "Run `mlperf seal` again.")
        if name in files:
            write_file(home / name, files[name])
        else:
            (home / name).unlink(missing_ok=True)


def _lines(fields: dict[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        comment = f"  # {_COMMENTS[name]}" if name in _COMMENTS else ""
        if name in ("metrics", "timings"):
            yield f"{name}:{comment}"
            yield from (f"  {_flow(key)}: {_flow(metric)}" for key, metric in value.items())
        elif name == "stages":
            yield "stages:  # from dvc.yaml"
            for key, stage in value.items():
                yield f"  {_flow(key)}:"
                yield from (
                    f"    {field}: {_flow(item)}" for field, item in stage.items() if field != "metrics"
                )
                yield from (
                    f"    {line}"
                    for line in _lines({"metrics": stage["metrics"]} if "metrics" in stage else {})
                )
        elif isinstance(value, list) and len(_flow(value)) > 60:
            yield f"{name}:{comment}"
            yield from (f"  - {_flow(item)}" for item in value)
        else:
            yield f"{name}: {_flow(value)}{comment}"


def _flow(value: Any) -> str:
    """A value on one line. Text is left bare only where nobody could take it for a number or for syntax."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    is_bare = not isinstance(value, str) or re.fullmatch(r"([A-Za-z_]|\.\.?(?![^/]))[\w./=* -]*", value)
    style = None if is_bare else "'" if value.isprintable() else '"'
    return yaml.safe_dump(value, default_style=style, width=2**20, allow_unicode=True).partition("\n")[0]
