"""Turn a source distribution or a git commit into a wheel. Its build runs in a container, offline."""

import re
import shutil
import subprocess
import tarfile
import tomllib
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import (
    InvalidSdistFilename,
    InvalidWheelFilename,
    parse_sdist_filename,
    parse_wheel_filename,
)

from mlperf_harness.containers.engine import Container, Engine
from mlperf_harness.containers.indexes import index_files
from mlperf_harness.containers.outputs import checked_outputs
from mlperf_harness.containers.packages import package_layer
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.formats.errors import CheckError, InputError, MachineError
from mlperf_harness.formats.image import Image
from mlperf_harness.formats.limits import GIB
from mlperf_harness.formats.lock import Lock, Package, Source, Spec
from mlperf_harness.formats.workloads import Limits
from mlperf_harness.host.download import DownloadError, download, shown_url
from mlperf_harness.host.files import read_text
from mlperf_harness.host.hashing import copy_file, sha256_file
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.resolve.pypi import wheel_tags
from mlperf_harness.registry.specs import SHELL

_NEEDS_COMPILER = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_BUILD = 'cp -r /inputs/source /tmp/source && python -m build -nxw -o /out "/tmp/source/$0"'


def sdist_address(project: str, wanted: SpecifierSet, lock: Lock) -> str:
    files, versions = {file.name: file.url for file in index_files(project)}, {}
    for file, url in files.items():
        with suppress(InvalidSdistFilename):
            versions[parse_sdist_filename(file)[1]] = url
    version = max(wanted.filter(versions), default=None)
    # Old pins of large projects are the usual case here. Compiling one takes an hour, and then fails.
    if pythons := _pythons_with_wheels(files, SpecifierSet(f"=={version}") if version else wanted, lock):
        raise CheckError(
            f"{project}{wanted} has wheels for Python {', '.join(pythons)}, and the environment has {lock.python}.",
            "Choose one of those in a .python-version file beside the requirements (or as `python=` in an"
            " environment.yml), or allow another release.",
        )
    if version is None:
        raise CheckError(f"{project}{wanted} has neither a wheel that fits nor a source distribution.")
    return versions[version]


def _pythons_with_wheels(files: Iterable[str], wanted: SpecifierSet, lock: Lock) -> list[str]:
    systems = {tag.platform for tag in wheel_tags(lock.python, lock.platform)} - {"any"}
    minors: set[int] = set()
    for file in files:
        with suppress(InvalidWheelFilename):
            _, version, _, tags = parse_wheel_filename(file)
            found = (re.fullmatch(r"cp3(\d+)", tag.interpreter) for tag in tags if tag.platform in systems)
            minors |= {int(match[1]) for match in found if match and version in wanted}
    return [f"3.{minor}" for minor in sorted(minors)]


def wheel_from(
    address: str,
    source: Source,
    root: Path,
    python: str,
    engine: Callable[[], Engine],
    lock_for: Callable[[Spec], Lock],
) -> Package:
    """The wheel goes into the package cache. The description of its origin holds no address."""
    with scratch() as folder:
        lay_out(folder, {})
        tree = folder / "inputs/source"
        if address.startswith("git+"):
            origin = f"git commit {_clone(address.removeprefix('git+'), tree)}"
        else:
            archive = _download(address, folder) if "://" in address else root / address
            sha256 = sha256_file(archive)
            if source.hashes and sha256 not in source.hashes:
                raise CheckError(
                    f"{archive.name} has the SHA-256 {sha256}, which its requirement does not allow."
                )
            origin = f"{archive.name} sha256:{sha256}"
            if archive.suffix == ".whl":
                return _keep(archive, origin, folder)
            _unpack(archive, folder / "unpacked", tree)
        lock = lock_for(_build_spec(tree / source.subfolder, python))
        image = Image(lock.platform, (package_layer(lock, None),))
        engine().load(image)
        variables = {"SOURCE_DATE_EPOCH": "946684800", "CC": "gcc", "CXX": "g++"}
        command = ("bash", "-c", _BUILD, source.subfolder)
        container = Container(image, command, variables, "/tmp", folder, Limits())
        label = f"Building a wheel from {origin.split(' sha256')[0]}"
        run_container(engine(), container, label, folder / "logs", "build")
        wheels = [name for name in checked_outputs(folder / "out").files if re.fullmatch(r"[^/]+\.whl", name)]
        if len(wheels) != 1:
            raise CheckError(f"Building {origin} gave {len(wheels)} wheels, not one.")
        return _keep(folder / "out" / wheels[0], origin, folder)


def _keep(wheel: Path, origin: str, work: Path) -> Package:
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
            ["git", *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL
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


def _build_spec(project: Path, python: str) -> Spec:
    requires: Sequence[str] = ("setuptools", "wheel")
    if (project / "pyproject.toml").is_file():
        try:
            requires = (
                tomllib.loads(read_text(project / "pyproject.toml"))
                .get("build-system", {})
                .get("requires", requires)
            )
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"The source's pyproject.toml is not valid: {error}.") from error
    conda = [f"python={python}", *SHELL]
    if any(file.suffix in _NEEDS_COMPILER for file in project.rglob("*")):
        conda += ["gcc", "gxx", "binutils", "make"]
    if (project / ".git").exists() and any(re.search("scm|vcs|git|versioneer", need) for need in requires):
        conda.append("git")
    return Spec(conda=tuple(conda), pypi=(*requires, "build"))
