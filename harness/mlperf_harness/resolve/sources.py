"""Turn a source distribution or a git commit into a wheel. Its build runs in a container, offline."""

import re
import shutil
import subprocess
import tarfile
import tomllib
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidSdistFilename, parse_sdist_filename

from mlperf_harness.data.download import DownloadError, download, shown_url
from mlperf_harness.engine.base import Container, Engine
from mlperf_harness.errors import CheckError, InputError, MachineError
from mlperf_harness.files.documents import read_text
from mlperf_harness.files.hashing import copy_file, sha256_file
from mlperf_harness.files.scratch import scratch
from mlperf_harness.image.model import Image
from mlperf_harness.image.package_layer import package_layer
from mlperf_harness.image.packages import index_files
from mlperf_harness.limits import GIB
from mlperf_harness.lock.model import Lock
from mlperf_harness.lock.spec import SHELL, Spec
from mlperf_harness.registry.workloads import Limits
from mlperf_harness.run.outputs import checked_outputs
from mlperf_harness.run.step import lay_out, run_container

_NEEDS_COMPILER = (".c", ".cc", ".cpp", ".cxx", ".pyx")
_BUILD = 'cp -r /inputs/source /tmp/source && python -m build -nxw -o /out "/tmp/source/$0"'


def sdist_address(project: str, wanted: SpecifierSet) -> str:
    versions = {}
    for file, url in index_files(project).items():
        try:
            versions[parse_sdist_filename(file)[1]] = url
        except InvalidSdistFilename:
            continue
    if not (fitting := list(wanted.filter(versions))):
        raise CheckError(f"{project}{wanted} has neither a wheel that fits nor a source distribution.")
    return versions[max(fitting)]


def wheel_from(
    source: str,
    root: Path,
    python: str,
    engine: Callable[[], Engine],
    lock_for: Callable[[Spec], Lock],
    into: Path,
) -> tuple[Path, str]:
    """The wheel, in `into`, and a description of its origin that holds no address."""
    with scratch() as folder:
        lay_out(folder, {})
        tree = folder / "inputs/source"
        address, _, fragment = source.partition("#")
        if address.startswith("git+"):
            origin = f"git commit {_clone(address.removeprefix('git+'), tree)}"
        else:
            archive = _download(address, folder) if "://" in address else root / address
            origin = f"{archive.name} sha256:{sha256_file(archive)}"
            if (pinned := re.search(r"sha256=(\w+)", fragment)) and not origin.endswith(pinned[1]):
                raise CheckError(f"The download is {origin}, and should have the SHA-256 {pinned[1]}.")
            if archive.suffix == ".whl":
                copy_file(archive, into / archive.name)
                return into / archive.name, origin
            _unpack(archive, folder / "unpacked", tree)
        subfolder = match[1] if (match := re.search(r"subdirectory=([^&]+)", fragment)) else "."
        lock = lock_for(_build_spec(tree / subfolder, python))
        image = Image(lock.platform, (package_layer(lock, into),))
        engine().load(image)
        variables = {"SOURCE_DATE_EPOCH": "946684800", "CC": "gcc", "CXX": "g++"}
        container = Container(image, ("bash", "-c", _BUILD, subfolder), variables, "/tmp", folder, Limits())
        run_container(
            engine(),
            container,
            f"Building a wheel from {origin.split(' sha256')[0]}",
            folder / "logs",
            "build",
        )
        wheels = [name for name in checked_outputs(folder / "out").files if re.fullmatch(r"[^/]+\.whl", name)]
        if len(wheels) != 1:
            raise CheckError(f"Building {origin} gave {len(wheels)} wheels, not one.")
        copy_file(folder / "out" / wheels[0], into / wheels[0])
        return into / wheels[0], origin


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
