"""Read a registry folder, and select workloads from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from mlperf_harness.formats.datasets import Dataset, DatasetsFile
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workloads import Suite, Workload, WorkloadsFile
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.yamlfile import Location, YamlFile, read_yaml
from mlperf_harness.registry.downloads import with_downloads

T = TypeVar("T")


@dataclass(frozen=True)
class Registry:
    root: Path
    lockfiles: Path
    suites: Mapping[str, Suite]
    workloads: Mapping[str, Workload]
    datasets: Mapping[str, Dataset]
    documents: Mapping[str, YamlFile]

    def path(self, relative: str) -> Path:
        return (self.root / relative).resolve()

    def place(self, *location: str | int) -> str:
        """The file and line of a field, such as `workloads.yaml:12` for `("workloads", id, field)`.

        A location may also start with `"datasets"`.
        """
        document = self.documents.get(str(location[0]), self.documents["workloads"])
        return f"{document.path.name}:{document.line(location)}"

    def workload(self, name: str) -> Workload:
        return _look_up("workload", name, self.workloads)

    def dataset(self, name: str) -> Dataset:
        return _look_up("dataset", name, self.datasets)

    def select(self, names: Sequence[str] = (), suite: str | None = None) -> list[str]:
        """The named workloads and the suite's, or else all. Experimental ones must be named, unless
        the registry has no others."""
        for name in names:
            self.workload(name)
        if names and suite is None:
            return list(dict.fromkeys(names))
        members = dict(self.workloads)
        if suite is not None:
            _look_up("suite", suite, {w.suite: w for w in members.values() if w.suite})
            members = {name: w for name, w in members.items() if w.suite == suite}
        stable = [name for name, w in members.items() if w.public.status != "experimental"]
        if not (selected := list(dict.fromkeys([*names, *(stable or members)]))):
            raise InputError(f"{self.root / 'workloads.yaml'} declares no workload.")
        return selected


def load_registry(folder: Path | None = None) -> Registry:
    """The registry in `folder`, or the one that ships with the harness."""
    root = (folder or bundled_dir() / "registry").resolve()
    if not (root / "workloads.yaml").is_file():
        raise InputError(f"{root} holds no workloads.yaml.", "Make a registry with `mlperf init DIR`.")
    documents = {"workloads": read_yaml(root / "workloads.yaml", _is_word)}
    declared = documents["workloads"].validate(WorkloadsFile)
    datasets: Mapping[str, Dataset] = {}
    if (root / "datasets.yaml").exists():
        documents["datasets"] = read_yaml(root / "datasets.yaml", _is_word)
        datasets = documents["datasets"].validate(DatasetsFile).datasets
    lockfiles = (root / declared.lockfiles).resolve()
    workloads, datasets = with_downloads(lockfiles, declared.workloads, datasets)
    return Registry(root, lockfiles, declared.suites, workloads, datasets, documents)


def _is_word(at: Location) -> bool:
    """What is handed on to another program must reach it as it was spelled."""
    match at:
        case ("workloads", _, "command" | "env", _) | ("datasets", _, "revision"):
            return True
        case ("workloads", _, "steps", _, "command", _) | ("workloads", _, "profiles", _, "args", *_):
            return True
        case ("workloads", _, "stages", _, "command" | "env", _) | (
            "workloads",
            _,
            "stages",
            _,
            "foreach",
            _,
            _,
        ):
            return True
        case ("workloads", _, "claims", _, *_):
            return True
    return False


def _look_up(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        close = get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The registry has: {', '.join(known) or 'none'}."
        raise InputError(f"There is no {kind} named {name!r}.", hint)
    return known[name]
