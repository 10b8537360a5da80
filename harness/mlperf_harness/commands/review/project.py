"""Write the files of a registry that gives some runs' recipes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mlperf_harness.commands.review.declarations import Entry, environment_entry, workload_entry
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.lock import DataLock, Lock
from mlperf_harness.formats.recipe import Input, Platform, Recipe
from mlperf_harness.formats.workloads import Workload
from mlperf_harness.formats.workspace import parents_of
from mlperf_harness.host.fetch import Origins, cache_input
from mlperf_harness.host.files import read_model
from mlperf_harness.host.folders import cached_folder, folder_files
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.store import DATA
from mlperf_harness.host.yamltext import as_yaml
from mlperf_harness.registry.downloads import add_downloads
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import REGISTRY_FILES, environment_of
from mlperf_harness.registry.plans import workload_code
from mlperf_harness.registry.specs import read_environment
from mlperf_harness.results.plan import Plan, stage_lock

_OURS = {*REGISTRY_FILES, "lockfiles", "results"}
# Their tools run commands that such a folder names, and `mlperf run` itself asks git about the code.
_VERSION_CONTROL = {".git", ".hg", "git~1"}


class Project:
    """One workload has its code at the top. Otherwise each has a folder in code/, and data lies in datasets/."""

    def __init__(self, root: Path, plans: Sequence[Plan], blake3: Mapping[str, str]) -> None:
        """`blake3` gives that digest of each data file, by its SHA-256."""
        self._blake3 = blake3
        self._root, self._plans, self._lockfiles = root, plans, root / "lockfiles"
        self._is_flat = not plans[1:] and _fits_at_top(plans[0].recipe)
        self._workloads: dict[str, Entry] = {}
        self._datasets: dict[str, Entry] = {}
        self._inputs: dict[str, Input] = {}
        self._environments: dict[str, dict[Platform, Lock]] = {}

    def write(self) -> None:
        for plan in self._plans:
            self._add_workload(plan)
        for head in self._root.rglob("HEAD"):  # a repository needs no folder called .git
            if any(head.with_name(name).exists() for name in ("objects", "commondir")):
                raise _repository_error(head.relative_to(self._root).as_posix())
        self._write_registry()
        self._write_locks()
        registry = load_registry(self._root)
        for recipe in (plan.recipe for plan in self._plans):
            code = workload_code(registry, recipe.workload, [item.id for item in recipe.inputs])
            if lost := [
                name for name in (*recipe.code, *recipe.folders) if name not in {*code.sources, *code.folders}
            ]:
                self._workloads[recipe.workload]["keep"] = lost
        self._write_registry()

    def _write_registry(self) -> None:
        comment = (
            "Unpacked from a package. `environment` is what the package pinned, whatever files the code has."
        )
        (self._root / "workloads.yaml").write_text(as_yaml(comment, {"workloads": self._workloads}), "utf-8")
        if self._datasets:
            text = as_yaml("The data that the package pinned.", {"datasets": self._datasets})
            (self._root / "datasets.yaml").write_text(text, "utf-8")

    def _place(self, name: str) -> Path:
        """The path of a file or folder that a stranger named."""
        if _VERSION_CONTROL.intersection(part.rstrip(". ") for part in name.lower().split("/")):
            raise _repository_error(name)
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        return self._root / name

    def _copy(self, source: Path, name: str, *, executable: bool = False) -> None:
        target = self._place(name)
        target.touch(0o755 if executable else 0o644, exist_ok=False)
        copy_file(source, target)

    def _add_workload(self, plan: Plan) -> None:
        recipe, top = plan.recipe, "" if self._is_flat else f"code/{plan.recipe.workload}/"
        (self._root / top).mkdir(parents=True, exist_ok=True)
        for name, file in recipe.code.items():
            self._copy(plan.files[f"code/{name}"], top + name, executable=file.executable)
        for name in recipe.folders:
            self._place(top + name).mkdir(exist_ok=True)
        entry: Entry = {"code": top.rstrip("/")} if top else {}
        if not recipe.image:
            entry["environment"] = self._environment(plan, {key: f"locks/{key}.json" for key in recipe.locks})
        entry |= workload_entry(recipe)
        for name, stage in recipe.stages.items():
            if stage.locks:
                files = {platform: stage_lock(digest) for platform, digest in stage.locks.items()}
                entry["stages"][name]["environment"] = self._environment(plan, files)
        self._workloads[recipe.workload] = entry
        for item in recipe.inputs:
            self._add_input(item, plan, top)

    def _environment(self, plan: Plan, files: Mapping[Platform, str]) -> str:
        """Write the file that names some locks' packages, unless there is one, and return its path."""
        locks = {platform: read_model(Lock, plan.files[name]) for platform, name in files.items()}
        for name, known in self._environments.items():
            if known == locks:
                return name
        name = f"lockfiles/environment{len(self._environments) + 1 if self._environments else ''}.yml"
        self._environments[name] = locks
        comment = "Every package of the run. After you change or add a line, run `mlperf lock`."
        self._place(name).write_text(as_yaml(comment, environment_entry(locks)))
        for package in (p for lock in locks.values() for p in lock.packages if p.origin == "built"):
            copy_file(plan.files[f"wheels/{package.file}"], self._lockfiles / "built" / package.file)
        return name

    def _write_locks(self) -> None:
        """Each lock keeps its packages, and now counts as made from the file that lists them."""
        registry = load_registry(self._root)
        for name, locks in self._environments.items():
            environment = environment_of(registry, Workload(environment=name, command=("python",)))
            assert environment
            specs = read_environment(environment.request).specs
            for platform, lock in locks.items():
                renamed = lock.replace(spec=specs[platform].digest, gpu_builds=None, as_of=None)
                environment.lock_path(platform).write_bytes(renamed.to_json())

    def _add_input(self, item: Input, plan: Plan, top: str) -> None:
        if self._inputs.setdefault(item.id, item) != item:
            raise InputError(f"Its runs mean different data by {item.id}.", "Unpack one workload, with -w.")
        if item.id in self._datasets:
            return
        if is_carried := all(file.sha256 in plan.local_data for file in item.files):
            cache_input(item, Origins(local=plan.local_data))
        entry = item.dossier.model_dump(mode="json", exclude_defaults=True)
        if item.downloads:
            add_downloads(self._lockfiles, plan.recipe.workload, item.downloads, item.dossier)
            return
        if item.hub:
            entry |= {"huggingface": item.hub.repository, "revision": item.hub.revision}
            self._write_data_lock(item, f"{item.hub.repository}@{item.hub.revision}")
        elif _is_local(item):
            entry["path"] = str(item.at) if self._is_flat and _is_in_code(item) else _apart(item)
            self._write_data_lock(item, entry["path"])
            if is_carried:
                self._copy_data(item, entry["path"])
        else:
            entry["files"] = [file.model_dump(mode="json", exclude_defaults=True) for file in item.files]
        entry |= {"at": item.at, "writable": item.writable} if item.at else {}
        self._datasets[item.id] = entry | ({"prepare": top + item.prepare} if item.prepare else {})

    def _copy_data(self, item: Input, path: str) -> None:
        if item.folder:
            root = cached_folder(item.files[0])
            sources = {f"{path}/{name}": root / name for name in folder_files(root, hidden=True)}
        else:
            sources = {
                path if item.single_file else f"{path}/{f.name}": DATA.path(f.sha256) for f in item.files
            }
        for name, source in sources.items():
            self._copy(source, name)

    def _write_data_lock(self, item: Input, origin: str) -> None:
        blake3 = {file.name: self._blake3[file.sha256] for file in item.files if file.sha256 in self._blake3}
        commit = item.hub.commit if item.hub else None
        lock = DataLock(
            origin=origin, commit=commit, single_file=item.single_file, files=item.files, blake3=blake3
        )
        self._place(f"lockfiles/{item.id}.data.json").write_bytes(lock.to_json())


def _repository_error(name: str) -> CheckError:
    return CheckError(f"It would write {name}, which version control would take for its own, and could obey.")


def _is_local(item: Input) -> bool:
    return not (item.downloads or item.hub or any(file.sources for file in item.files))


def _is_in_code(item: Input) -> bool:
    """Whether the data can lie just where the command finds it."""
    keeps_name = not item.single_file or str(item.at).rpartition("/")[2] == item.files[0].name
    return bool(item.at) and not parents_of(str(item.at)) and keeps_name


def _apart(item: Input) -> str:
    return f"datasets/{item.id}" + (f"/{item.files[0].name}" if item.single_file else "")


def _fits_at_top(recipe: Recipe) -> bool:
    names = [*recipe.code, *recipe.folders, *(item.at for item in recipe.inputs if item.at)]
    clashes = any(name.lower().partition("/")[0] in _OURS for name in names)
    return not clashes and all(map(_is_in_code, filter(_is_local, recipe.inputs)))
