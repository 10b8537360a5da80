"""A workload as far as it has been worked out, with every guess that went into it."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.workspace import PrintedOutput
from mlperf_harness.host.console import say
from mlperf_harness.registry.dvc.pipeline import Pipeline


@dataclass
class Draft:
    """Its paths start at `root`. Most fields are the workload's of the same name."""

    root: Path
    """The folder that is sealed as code."""
    name: str
    command: tuple[str, ...]
    workdir: str = "."
    parent_folders: int = 0
    folders: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)

    environment: str | None = None
    """None if the repository has no file, so that `pip` is the whole list."""
    other_environments: list[str] = field(default_factory=list)
    """The files to fall back on, best first."""
    extras: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    """Those of the author's active environment, by PyPI project."""
    conda_versions: list[str] = field(default_factory=list)
    as_of: date | None = None
    has_open_versions: bool = False
    """Whether its files and additions leave a version open, so that one has had to be chosen."""

    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Entries of datasets.yaml."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    deterministic: list[str] = field(default_factory=list)
    withhold: list[str] = field(default_factory=list)
    printed: PrintedOutput | None = None
    timings: dict[str, str] = field(default_factory=dict)
    inherited: dict[str, Any] = field(default_factory=dict)
    """Further fields, from the author's own workloads.yaml."""
    pipeline: Pipeline | None = None
    """The stages of a dvc.yaml, which run in place of `command`."""

    guesses: list[str] = field(default_factory=list)

    def guess(self, sentence: str) -> None:
        if sentence not in self.guesses:
            self.guesses.append(sentence)
            say(f"guess: {sentence}")

    def is_staged_output(self, path: str) -> bool:
        return bool(self.pipeline and self.pipeline.writes(path))

    def add_import_folder(self, entry: str) -> bool:
        """Put a folder, as seen from `workdir`, on PYTHONPATH. False if it was there."""
        entries = [entry for entry in self.env.get("PYTHONPATH", "").split(":") if entry]
        if entry not in entries:
            self.env["PYTHONPATH"] = ":".join([*entries, entry])
        return entry not in entries
