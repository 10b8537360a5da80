"""Layer format 1: one tar streamed from the packages' archives, and one of their bytecode.

Every byte that this module writes is part of the format: locks record the layer's digest. A change
here needs a new format number, with this one kept so that old results can be rebuilt.
"""

import configparser
import json
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Protocol

from conda_package_streaming.package_streaming import stream_conda_component

from mlperf_harness.containers.engine import Container, Engine
from mlperf_harness.containers.layers import LayerWriter, new_layer
from mlperf_harness.containers.packages import fetch_packages
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.image import BYTECODE, Image
from mlperf_harness.formats.limits import GIB, JSON_BYTES
from mlperf_harness.formats.lock import Lock, Package
from mlperf_harness.formats.workloads import Limits
from mlperf_harness.host.console import progress
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import scratch
from mlperf_harness.host.store import PACKAGES

ENV = "opt/env"
TRIPLETS = {"linux-64": "x86_64-conda-linux-gnu", "linux-aarch64": "aarch64-conda-linux-gnu"}
_NEVER_NEEDED = re.compile(r"(info|conda-meta|man|share/(man|doc|info|gtk-doc))/|.*\.pyc$")
_ONLY_FOR_COMPILERS = re.compile(r"include/|.*\.a$|[^/]+-linux-gnu/(?!sysroot/lib64/[^/]+\.so[.\d]*$)")


def write_package_layer(lock: Lock, wheels: Path | None) -> str:
    compiles = has_compiler(lock)

    def wanted(path: str) -> bool:
        return not _NEVER_NEEDED.match(path) and (compiles or not _ONLY_FOR_COMPILERS.match(path))

    fetch_packages(lock.packages, wheels)
    with progress(f"Writing the package layer for {lock.platform}") as advance, new_layer() as layer:
        _write_base(layer, lock)
        prefix = Prefix(layer, f"lib/python{lock.python}/site-packages", wanted)
        done, total = 0, sum(package.bytes for package in lock.packages)
        for package in lock.packages:
            advance(done, total, package.name)
            prefix.add(package)
            done += package.bytes
        if any(package.name == "bash" for package in lock.packages):
            layer.link(f"{ENV}/bin/sh", "bash")  # conda-forge's bash brings none
    return layer.digest


def write_bytecode_layer(lock: Lock, packages: str, engine: Engine) -> str:
    base = Image(lock.platform, (packages,), 1)
    engine.load(base)
    with scratch() as folder, new_layer() as layer:
        lay_out(folder, {})
        copy_file(bundled_dir() / "images/launcher/bytecode.py", folder / "job/bytecode.py")
        command = ("python", "-S", "/job/bytecode.py")
        container = Container(base, command, {}, "/out", folder, Limits(memory=4 * GIB, seconds=7200))
        run_container(engine, container, "Compiling bytecode", folder / "logs", "bytecode")
        layer.folder(BYTECODE[1:])
        for name, status in list_tree(folder / "out", 250_000).files.items():
            with (folder / "out" / name).open("rb") as content:
                layer.file(f"{BYTECODE[1:]}/{name}", content, status.st_size)
    return layer.digest


def _write_base(layer: LayerWriter, lock: Lock) -> None:
    """All the operating system that Python needs: the sysroot's C library, and a few names."""
    for folder in ("dev", "inputs", "job", "out", "proc", "sys"):
        layer.folder(folder)
    layer.folder("tmp", 0o1777)
    layer.link("bin", f"{ENV}/bin")
    layer.link("usr/bin", f"../{ENV}/bin")
    for name in ("lib", "lib64"):
        layer.link(name, f"{ENV}/{TRIPLETS[lock.platform]}/sysroot/lib64")
    layer.text("etc/hosts", b"127.0.0.1 localhost mlperf\n::1 localhost\n")
    layer.text("etc/passwd", b"root:x:0:0::/tmp:/bin/sh\nmlperf:x:1000:1000::/tmp:/bin/sh\n")
    layer.text("etc/group", b"root:x:0:\nmlperf:x:1000:\n")


def has_compiler(lock: Lock) -> bool:
    return any(package.name.startswith("gcc_impl_") for package in lock.packages)


class FileSink(Protocol):
    def link(self, path: str, target: str) -> None: ...

    def text(self, path: str, content: bytes, *, executable: bool = False) -> None: ...

    def file(self, path: str, content: IO[bytes], size: int, *, executable: bool = False) -> None: ...


class Prefix:
    """Lays packages out below /opt/env, as conda and pip would. Layer format 2 uses it too."""

    def __init__(self, layer: FileSink, site: str, wanted: Callable[[str], bool]) -> None:
        """`site` is the site-packages folder. It, and the paths that `wanted` gets, start below /opt/env."""
        self.layer, self.site, self.wanted = layer, site, wanted

    def add(self, package: Package) -> None:
        try:
            (self.add_conda if package.origin == "conda-forge" else self.add_wheel)(package)
        except (LookupError, ValueError, tarfile.TarError, zipfile.BadZipFile, configparser.Error) as error:
            raise InputError(f"The package {package.file} cannot be read: {error}.") from error

    def add_conda(self, package: Package) -> None:
        info = conda_info(package)
        noarch = info.get("info/link.json", {}).get("noarch", {})
        placeholders = {
            p["_path"]: p for p in info["info/paths.json"]["paths"] if p.get("prefix_placeholder")
        }

        def placed(name: str) -> str:
            if noarch.get("type") == "python":
                return re.sub(r"^python-scripts/", "bin/", re.sub(r"^site-packages/", f"{self.site}/", name))
            return name

        for entry, content in _conda_members(package, "pkg"):
            path = placed(entry.name)
            if entry.isdir() or not self.wanted(path):
                continue
            path, executable = f"{ENV}/{path}", bool(entry.mode & 0o100)
            if entry.issym():
                self.layer.link(path, entry.linkname)
            elif entry.islnk():
                self.layer.link(path, posixpath.relpath(f"/{ENV}/{placed(entry.linkname)}", f"/{path}/.."))
            elif content and entry.name in placeholders and entry.size <= 2 * GIB:
                self.layer.text(
                    path, _relocated(content.read(), placeholders[entry.name]), executable=executable
                )
            elif content:
                self.layer.file(path, content, entry.size, executable=executable)
        for entry_point in noarch.get("entry_points", ()):
            self._add_script(*entry_point.split("=", 1))

    def add_wheel(self, package: Package) -> None:
        homes = {
            "purelib": f"{self.site}/",
            "platlib": f"{self.site}/",
            "scripts": "bin/",
            "headers": "include/",
        }
        with zipfile.ZipFile(PACKAGES.path(package.sha256)) as wheel:
            for member in wheel.infolist():
                data = re.fullmatch(r"[^/]+\.data/(\w+)/(.+)", member.filename)
                path = homes.get(data[1], "") + data[2] if data else f"{self.site}/{member.filename}"
                if member.is_dir() or not self.wanted(path):
                    continue
                with wheel.open(member) as content:
                    if data and data[1] == "scripts" and content.peek(8).startswith(b"#!python"):  # type: ignore[attr-defined]
                        script = (
                            f"#!/{ENV}/bin/python\n".encode() + content.read(JSON_BYTES).partition(b"\n")[2]
                        )
                        self.layer.text(f"{ENV}/{path}", script, executable=True)
                    else:
                        executable = path.startswith("bin/") or bool(member.external_attr >> 16 & 0o100)
                        self.layer.file(f"{ENV}/{path}", content, member.file_size, executable=executable)
                if re.fullmatch(r"[^/]+\.dist-info/entry_points\.txt", member.filename):
                    with wheel.open(member) as content:
                        self._add_scripts(content.read(JSON_BYTES).decode())

    def _add_scripts(self, entry_points: str) -> None:
        sections = configparser.ConfigParser(delimiters=("=",), interpolation=None, strict=False)
        sections.optionxform = str  # type: ignore[method-assign, assignment]
        sections.read_string(entry_points)
        for name, target in sections.items("console_scripts") if "console_scripts" in sections else ():
            self._add_script(name, target)

    def _add_script(self, name: str, target: str) -> None:
        module, _, function = (part.strip() for part in target.partition("[")[0].partition(":"))
        script = (
            f"#!/{ENV}/bin/python\nimport sys\nfrom {module} import {function.partition('.')[0]}\n"
            f"if __name__ == '__main__':\n    sys.exit({function}())\n"
        )
        self.layer.text(f"{ENV}/bin/{name.strip()}", script.encode(), executable=True)


def conda_info(package: Package) -> dict[str, Any]:
    wanted = ("info/paths.json", "info/link.json")
    return {
        entry.name: json.loads(content.read(JSON_BYTES))
        for entry, content in _conda_members(package, "info")
        if content and entry.name in wanted
    }


def _conda_members(package: Package, component: str) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    with PACKAGES.path(package.sha256).open("rb") as file:
        for tar, entry in stream_conda_component(package.file, file, component):
            entry.name = entry.name.removeprefix("./")
            yield entry, tar.extractfile(entry) if entry.isreg() else None


def _relocated(content: bytes, record: dict[str, str]) -> bytes:
    """Put our prefix where conda's build left its own. A binary keeps its length, padded with zeros."""
    old, new = record["prefix_placeholder"].encode(), f"/{ENV}".encode()
    if record.get("file_mode") != "binary":
        return content.replace(old, new)
    return re.sub(
        re.escape(old) + b"[^\0]*", lambda text: text[0].replace(old, new).ljust(len(text[0]), b"\0"), content
    )
