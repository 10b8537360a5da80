"""Turn a source distribution, a git commit or a folder into a wheel. Its build runs in a container, offline."""

import re
import shutil
import subprocess
import tarfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from pydantic import Field

from mlperf_harness.containers.builders import environment_image
from mlperf_harness.containers.engine import Container, Engine
from mlperf_harness.containers.outputs import checked_outputs
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.formats.errors import CheckError, InputError, MachineError
from mlperf_harness.formats.limits import GIB
from mlperf_harness.formats.lock import Lock, Package, Source, Spec
from mlperf_harness.formats.workloads import Limits
from mlperf_harness.host.download import DownloadError, download, shown_url
from mlperf_harness.host.hashing import copy_file, sha256_file
from mlperf_harness.host.network import solver_variables
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.readers.folders import folder_files
from mlperf_harness.registry.readers.request import SHELL, SpecRequest, ToolModel, toml_document, validated
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.resolve.editable import make_editable

_NEEDS_COMPILER = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_COMPILER = (
    "gcc=13",
    "gxx=13",
    "binutils",
    "make",
)  # from 14 on, gcc refuses C that old projects are full of
_IMPORTED_BY_SETUP = {
    "Cython": "cython",
    "numpy": "numpy",
    "pybind11": "pybind11",
    "pkg_resources": "setuptools<81",
}
"""Before pyproject.toml, a setup.py just imported what its author had installed."""
_BUILD = """
import functools, importlib, os, shutil, sys
subfolder, backend, *backend_path = sys.argv[1:]
shutil.copytree("/inputs/source", "/tmp/source", symlinks=True, copy_function=shutil.copy)
os.chdir(os.path.join("/tmp/source", subfolder))
sys.path[:1] = map(os.path.abspath, backend_path)
module, _, attribute = backend.partition(":")
functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module)).build_wheel("/out")
"""
_VARIABLES = {"SOURCE_DATE_EPOCH": "946684800", "CC": "gcc", "CXX": "g++"}
_WITHOUT_HISTORY = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)
"""A folder's build sees no git history, so the tools that take a version from it are given one."""


class BuildError(CheckError):
    """A project's own build failed."""


class _BuildSystem(ToolModel):
    requires: list[str] = ["setuptools"]
    backend: str = Field("setuptools.build_meta:__legacy__", alias="build-backend")
    backend_path: list[str] = Field([], alias="backend-path")


@dataclass(frozen=True)
class WheelBuilder:
    request: SpecRequest
    """Local sources are relative to its file."""
    engine: Callable[[], Engine]
    lock_for: Callable[[Spec], Lock]
    """Resolves what a build needs."""

    def wheel(self, address: str, source: Source, python: str, numpy: Sequence[str] = ()) -> Package:
        """Build a source into a wheel, and keep it.

        The description of its origin holds no address. `numpy` is what the run requires of numpy.
        """
        with scratch() as work:
            lay_out(work, {})
            tree, local = work / "inputs/source", self.request.path.parent / address
            if source.is_folder:
                files = folder_files(local, self.request)
                for name, file in files.items():
                    (tree / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, tree / name)
                origin = f"the folder {source.in_code or local.resolve().name} {source.content}"
            elif address.startswith("git+"):
                origin = f"git commit {_clone(address.removeprefix('git+'), tree)}"
            else:
                archive = _download(address, work) if "://" in address else local
                sha256 = sha256_file(archive)
                if source.hashes and sha256 not in source.hashes:
                    raise CheckError(
                        f"{archive.name} has the SHA-256 {sha256}, which its requirement does not allow."
                    )
                origin = f"{archive.name} sha256:{sha256}"
                if archive.suffix == ".whl":
                    return _keep(archive, origin, work)
                _unpack(archive, work / "unpacked", tree)
            wheel = self._build(work, source, origin, python, numpy)
            if source.in_code is not None:
                make_editable(wheel, files, source.in_code, work / wheel.name)
                wheel = work / wheel.name
            return _keep(wheel, origin, work)

    def _build(self, work: Path, source: Source, origin: str, python: str, numpy: Sequence[str]) -> Path:
        project = work / "inputs/source" / source.subfolder
        system, settings = _BuildSystem(), project / "pyproject.toml"
        if settings.is_file():
            system = validated(_BuildSystem, toml_document(settings).get("build-system", {}), settings)
        image = environment_image(self.lock_for(_build_spec(project, system, python, numpy)), self.engine())
        variables = _VARIABLES | dict.fromkeys(_WITHOUT_HISTORY if source.is_folder else (), "0.0.0")
        command = ("python", "-c", _BUILD, source.subfolder, system.backend, *system.backend_path)
        container = Container(image, command, variables, "/tmp", work, Limits())
        label = f"Building a wheel from {origin.split(' sha256')[0]}"
        try:
            run_container(self.engine(), container, label, work / "logs", "build")
        except CheckError as error:
            remedy = "\nA build has no network, and only the packages that its [build-system] requires."
            raise BuildError(error.message, error.remedy or remedy) from error
        wheels = [name for name in checked_outputs(work / "out").files if re.fullmatch(r"[^/]+\.whl", name)]
        if len(wheels) != 1:
            raise BuildError(f"Building {origin} gave {len(wheels)} wheels, not one.")
        return work / "out" / wheels[0]


def _build_spec(project: Path, system: _BuildSystem, python: str, numpy: Sequence[str]) -> Spec:
    setup = (project / "setup.py").read_text(errors="replace") if (project / "setup.py").is_file() else ""
    suffixes = {file.suffix for file in project.rglob("*")}
    # A release ships the C that Cython made, and a checkout has only the .pyx files. So in a release, only an
    # import that is not within a `try` or an `if` counts.
    is_release = (project / "PKG-INFO").exists()
    modules = set(re.findall(r"(?:import|from) +(\w+)", setup))
    if is_release and not re.search(r"^(import|from) +Cython", setup, re.MULTILINE):
        modules.discard("Cython")
    implied = [need for module, need in _IMPORTED_BY_SETUP.items() if module in modules]
    if listed := re.search(r"setup_requires\s*=\s*[\[(]([^\])]*)", setup):
        implied += re.findall(r"""["']([A-Za-z][\w.<>=!~, -]*)["']""", re.sub("#.*", "", listed[1]))
    if system.backend.startswith("setuptools"):
        implied += ["setuptools", "wheel"]
    declared = {project_of(need) for need in system.requires} - {"setuptools"}
    if "oldest-supported-numpy" in declared:
        declared.add("numpy")
    requires = [*system.requires, *(need for need in implied if project_of(need) not in declared)]
    if ".pyx" in suffixes and not is_release and "cython" not in map(project_of, requires):
        requires.append("cython")
    conda = [f"python={python}", *SHELL, *(_COMPILER if suffixes.intersection(_NEEDS_COMPILER) else ())]
    if (project / ".git").exists() and any(re.search("scm|vcs|git|versioneer", need) for need in requires):
        conda.append("git")
    # An extension does not load under an older numpy than it was built with.
    constraints = tuple(numpy) if "numpy" not in declared and "numpy" in map(project_of, requires) else ()
    return Spec(conda=tuple(conda), pypi=tuple(dict.fromkeys(requires)), constraints=constraints)


def _keep(wheel: Path, origin: str, work: Path) -> Package:
    """Put a wheel into the package cache."""
    try:
        project, version, _, _ = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename as error:
        raise InputError(f"{error}.") from error
    digest = copy_file(wheel, work / "wheel")
    PACKAGES.add(work / "wheel", digest)
    # Two commits can give wheels of one name, so the hash goes into the name as its build tag.
    parts = wheel.name.split("-")
    return Package(
        name=project,
        version=str(version),
        origin="built",
        file="-".join([*parts[:2], f"0{digest.sha256[:12]}", *parts[-3:]]),
        sha256=digest.sha256,
        bytes=digest.bytes,
        built_from=origin,
    )


def _download(url: str, folder: Path) -> Path:
    target = folder / "downloads" / (unquote(urlsplit(url).path).rpartition("/")[2] or "source")
    target.parent.mkdir()
    try:
        download(url, target, 8 * GIB, lambda _: None)
    except DownloadError as error:
        raise MachineError(f"{shown_url(url)} could not be fetched: {error}.") from error
    return target


def _unpack(archive: Path, staging: Path, tree: Path) -> None:
    try:
        if archive.suffix == ".zip":
            shutil.unpack_archive(archive, staging, "zip")
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(staging, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, shutil.ReadError) as error:
        raise InputError(f"{archive.name} is not a source archive that can be unpacked: {error}.") from error
    top = list(staging.iterdir())
    (top[0] if len(top) == 1 and top[0].is_dir() and not top[0].is_symlink() else staging).rename(tree)


def _clone(address: str, tree: Path) -> str:
    parts = urlsplit(address)
    path, _, revision = parts.path.partition("@")
    if shutil.which("git") is None:
        raise MachineError("A requirement names a git commit, and git is not installed.")

    def git(*arguments: str) -> str:
        finished = subprocess.run(
            ["git", *arguments],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            env=solver_variables(),
        )
        if finished.returncode:
            raise MachineError(
                f"git could not get {shown_url(address)}: {shown_url(finished.stderr.strip())}"
            )
        return finished.stdout.strip()

    git("clone", "--quiet", "--", f"{parts.scheme}://{parts.netloc}{path}", str(tree))
    git("-C", str(tree), "checkout", "--quiet", revision.lstrip("-") or "HEAD", "--")
    git("-C", str(tree), "submodule", "update", "--quiet", "--init", "--recursive")
    git("-C", str(tree), "remote", "remove", "origin")  # its address may hold a token
    return git("-C", str(tree), "rev-parse", "HEAD")
