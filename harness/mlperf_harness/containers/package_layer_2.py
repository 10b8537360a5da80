"""Layer format 2: each package is unpacked and compiled once, and environments share the files.

Every byte that this module puts in a layer is part of the format: locks record the layer's digest. A
change here needs a new format number, with this one kept so that old results can be rebuilt.
"""

import json
import marshal
import os
import re
import shlex
import struct
import tarfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from mlperf_harness.containers.builders import BYTECODE_SCRIPT, builder_key
from mlperf_harness.containers.engine import Container, Engine
from mlperf_harness.containers.layers import LayerLostError, layer_file
from mlperf_harness.containers.package_layer_1 import ENV, Prefix, has_compiler
from mlperf_harness.containers.packages import fetch_packages, known_layer, package_layer
from mlperf_harness.containers.parts import (
    Entry,
    PartWriter,
    cached_part,
    compose,
    listing,
    listing_summary,
    part,
    read_entry,
)
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.containers.system import LIBC_PROGRAMS, default_programs, write_locales, write_system
from mlperf_harness.formats.base import value_digest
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

_ANY_PYTHON = "python{version}"
"""Stands for the folder of the lock's Python in a part, so that one part serves every Python."""
_NEVER_NEEDED = re.compile(
    r"(info|conda-meta|man|share/(man|doc|info|gtk-doc)|etc/conda/test-files)/|(.*/)?__pycache__/"
)
_FOR_COMPILERS = re.compile(r"include/(?!python[^/]*/pyconfig\.h$)|.*\.a$|[^/]+-linux-gnu/")
_LIBC = re.compile(
    r"[^/]+-linux-gnu/sysroot/"
    rf"(lib64/[^/]+\.so[.\d]*$|usr/lib64/(gconv|locale)/|usr/bin/({'|'.join(LIBC_PROGRAMS)})$)"
)
_LOCALE_ARCHIVE = re.compile(rf"({ENV}/[^/]+-linux-gnu/sysroot/usr/lib64/locale)/locale-archive[^/]*")
_STATIC_VARIABLES = re.compile(rf"{ENV}/etc/conda/env_vars\.d/([^/]+)\.json")
_SELDOM_IMPORTED = re.compile(r"/(tests?|idlelib|turtledemo|lib2to3)/")
_INTERPRETER = re.compile(r"python|libpython|sysroot_.*")


_Batch = list[Entry]


def _key(*sources: object) -> str:
    return value_digest([builder_key(2), *sources]).removeprefix("sha256:")


def write_package_layer(lock: Lock, wheels: Path | None) -> str:
    try:
        return _compose_packages(lock, wheels)
    except LayerLostError:  # the damaged parts are now out of the cache
        return _compose_packages(lock, wheels)


def _compose_packages(lock: Lock, wheels: Path | None) -> str:
    names = {package.name for package in lock.packages}
    has_bash = "bash" in names
    system = part(_key("system", lock.platform, has_bash), lambda w: write_system(w, lock.platform, has_bash))
    python = f"python{lock.python}"
    placed = (
        entry._replace(
            path=entry.path.replace(_ANY_PYTHON, python), source=entry.source.replace(_ANY_PYTHON, python)
        )
        if _ANY_PYTHON in entry.path or _ANY_PYTHON in entry.source
        else entry
        for entries in _unpack_packages(lock, wheels)
        for entry in entries
    )
    with progress(f"Assembling the package layer for {lock.platform}"):
        return compose([*system, *placed, *default_programs(lock.platform, names)])


def _unpack_packages(lock: Lock, wheels: Path | None) -> list[list[Entry]]:
    """A package's headers and static libraries are a part of their own, which only a compiler needs."""
    wanted, kinds = {}, (False, True) if has_compiler(lock) else (False,)
    for package in lock.packages:
        archive = [package.sha256, package.origin == "conda-forge", package.file.endswith(".conda")]
        for for_compilers in kinds:
            wanted[_key("package", archive, for_compilers)] = (package, for_compilers)
    found = {key: entries for key in wanted if (entries := cached_part(key)) is not None}
    if missing := sorted(wanted.keys() - found.keys(), key=lambda key: -wanted[key][0].bytes):
        packages = list(dict.fromkeys(wanted[key][0] for key in missing))
        fetch_packages(packages, wheels)
        pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
        with progress(f"Unpacking {len(packages)} of {len(lock.packages)} packages") as advance:
            try:
                unpacked = pool.map(lambda key: part(key, lambda w: _unpack(w, *wanted[key])), missing)
                for done, key in enumerate(missing):
                    advance(done, len(missing), wanted[key][0].name)
                    found[key] = next(unpacked)
            finally:
                pool.shutdown(cancel_futures=True)
    return [found[key] for key in wanted]


def _unpack(writer: PartWriter, package: Package, for_compilers: bool) -> None:
    def wanted(path: str) -> bool:
        if _NEVER_NEEDED.match(path):
            return False
        return for_compilers == bool(_FOR_COMPILERS.match(path) and not _LIBC.match(path))

    Prefix(_PackageFiles(writer), f"lib/{_ANY_PYTHON}/site-packages", wanted).add(package)


class _PackageFiles:
    """Passes a package's files on to its part, and converts the two kinds that an image cannot use as they are."""

    def __init__(self, writer: PartWriter) -> None:
        self._writer = writer

    def link(self, path: str, target: str) -> None:
        if not _LOCALE_ARCHIVE.fullmatch(path):
            self._writer.link(path, target)

    def text(self, path: str, content: bytes, *, executable: bool = False) -> None:
        self._writer.text(path, content, executable=executable)
        if found := _STATIC_VARIABLES.fullmatch(path):
            pairs = dict(json.loads(content)).items()
            script = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in pairs)
            # conda sets these before it runs the scripts, and `+` sorts before their names.
            self._writer.text(f"{ENV}/etc/conda/activate.d/+{found[1]}.sh", script.encode())

    def file(self, path: str, content: IO[bytes], size: int, *, executable: bool = False) -> None:
        if found := _LOCALE_ARCHIVE.fullmatch(path):
            try:
                write_locales(self._writer, found[1], content)
            except struct.error as error:
                raise ValueError(f"{path} is no locale archive") from error
        elif _STATIC_VARIABLES.fullmatch(path):
            self.text(path, content.read(JSON_BYTES))
        else:
            self._writer.file(path, content, size, executable=executable)


def write_bytecode_layer(lock: Lock, packages: str, engine: Engine) -> str:
    """Compile a package layer's Python files, and return the digest of the bytecode layer.

    A part's bytecode is shared between environments, so it may depend on no package but the interpreter.
    """
    if listing_summary(packages) is None:
        _list_carried_layer(packages)
    groups: dict[str, list[_Batch]] = {}
    for batch in _batches(listing(packages), lock):
        groups.setdefault(batch[0].part, []).append(batch)
    own = tuple(package for package in lock.packages if _INTERPRETER.fullmatch(package.name))
    interpreter = packages  # where the packages themselves could not be had
    if groups and own and known_layer(lock.digest, 2) == packages:
        interpreter = package_layer(lock.replace(packages=own, layers={}), None, 2)
    wanted = {
        _key("bytecode", interpreter, [[(e.path, e.blake3) for e in batch] for batch in group]): group
        for group in groups.values()
    }
    compiled = {key: cached_part(key) for key in wanted}
    if missing := {key: group for key, group in wanted.items() if compiled[key] is None}:
        compiled |= _compile(missing, Image(lock.platform, (interpreter,), 2), lock, engine)
    entries = (entry for key in wanted for entry in compiled[key] or ())
    return compose([Entry(BYTECODE[1:], "folder", 0o755), *entries])


def _batches(entries: Sequence[Entry], lock: Lock) -> list[_Batch]:
    """The modules that one process compiles: those of one folder, or one that lies directly in site-packages.

    The batches follow from the layer alone, so a layer that came without its packages gets the same bytecode.
    """
    batches: dict[str, _Batch] = {}
    for entry in entries:
        if _is_module(entry, lock):
            folder = entry.path.rpartition("/")[0]
            batches.setdefault(entry.path if folder.endswith("/site-packages") else folder, []).append(entry)
    return list(batches.values())


def _is_module(entry: Entry, lock: Lock) -> bool:
    return (
        entry.kind == "file"
        and entry.path.endswith(".py")
        and entry.path.startswith(f"{ENV}/lib/python{lock.python}/")
        and not _SELDOM_IMPORTED.search(entry.path)
        and lock.python != "3.7"  # which cannot read bytecode from a separate folder
    )


def _compile(
    groups: dict[str, list[_Batch]], image: Image, lock: Lock, engine: Engine
) -> dict[str, list[Entry]]:
    engine.load(image)
    with scratch() as folder:
        lay_out(folder, {})
        batches = [batch for group in groups.values() for batch in group]
        outputs: dict[Entry, str] = {}
        for number, batch in enumerate(batches):
            sources = [(os.fsencode(f"/{entry.path}"), read_entry(entry)) for entry in batch]
            # Every Python reads version 2.
            (folder / "inputs" / str(number)).write_bytes(marshal.dumps(sources, 2))
            outputs |= {entry: f"{number}-{place}" for place, entry in enumerate(batch)}
        copy_file(bundled_dir() / BYTECODE_SCRIPT, folder / "job/bytecode.py")
        command = ("python", "-sS", "/job/bytecode.py", str(len(batches)))
        container = Container(image, command, {}, "/out", folder, Limits(memory=4 * GIB, seconds=7200))
        run_container(engine, container, "Compiling bytecode", folder / "logs", "bytecode")
        written = list_tree(folder / "out", len(outputs)).files
        suffix = f".cpython-{lock.python.replace('.', '')}.pyc"

        def keep(writer: PartWriter, group: Sequence[_Batch]) -> None:
            for entry in (entry for batch in group for entry in batch):
                if status := written.get(outputs[entry]):
                    with (folder / "out" / outputs[entry]).open("rb") as content:
                        writer.file(f"{BYTECODE[1:]}/{entry.path[:-3]}{suffix}", content, status.st_size)

        return {key: part(key, partial(keep, group=group)) for key, group in groups.items()}


def _list_carried_layer(digest: str) -> None:
    """Store a tar that came in a package like any other layer of this format."""

    def unpack(writer: PartWriter) -> None:
        with tarfile.open(layer_file(digest), "r:", encoding="utf-8") as tar:
            for entry in tar:
                if entry.isdir():
                    writer.folder(entry.name, 0o1777 if entry.name == "tmp" else 0o755)
                elif entry.issym():
                    writer.link(entry.name, entry.linkname)
                elif entry.isreg() and not entry.issparse() and (content := tar.extractfile(entry)):
                    writer.file(entry.name, content, entry.size, executable=bool(entry.mode & 0o100))

    with suppress(tarfile.TarError):
        if compose(part(_key("carried", digest), unpack)) == digest:
            return
    raise InputError(f"The packaged image's layer {digest} is not in layer format 2.")
