"""Look inside fetched packages: which projects they provide, and which projects and libraries they need."""

import json
import re
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesHeaderParser
from tempfile import SpooledTemporaryFile
from typing import cast

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from mlperf_harness.containers.package_layer_1 import conda_info
from mlperf_harness.containers.packages import fetch_packages
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.lock import Package
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import write_file
from mlperf_harness.host.store import PACKAGES

_SYSTEM_LIBRARIES = {
    "libEGL.so.1": "libegl",
    "libGL.so.1": "libgl",
    "libGLU.so.1": "libglu",
    "libGLX.so.0": "libglx",
    "libICE.so.6": "xorg-libice",
    "libOpenGL.so.0": "libopengl",
    "libSM.so.6": "xorg-libsm",
    "libX11.so.6": "xorg-libx11",
    "libXext.so.6": "xorg-libxext",
    "libXrender.so.1": "xorg-libxrender",
    "libXt.so.6": "xorg-libxt",
    "libdbus-1.so.3": "dbus",
    "libexpat.so.1": "libexpat",
    "libfontconfig.so.1": "fontconfig",
    "libfreetype.so.6": "freetype",
    "libgfortran.so.5": "libgfortran5",
    "libgio-2.0.so.0": "libglib",
    "libglib-2.0.so.0": "libglib",
    "libgmodule-2.0.so.0": "libglib",
    "libgobject-2.0.so.0": "libglib",
    "libgomp.so.1": "_openmp_mutex",  # which brings GNU's OpenMP or LLVM's, as the other packages need
    "libgthread-2.0.so.0": "libglib",
    "libxcb.so.1": "libxcb",
    "libxkbcommon.so.0": "libxkbcommon",
}
"""What a wheel may expect a desktop Linux to have, and the package of conda-forge's that holds it."""


@dataclass(frozen=True)
class Provided:
    """A Python project that a conda package installs."""

    version: str
    package: str


def _remembered(
    kind: str, packages: Sequence[Package], look: Callable[[Package], list[str]]
) -> dict[str, list[str]]:
    """What `look` finds in each package, by name. It is kept by hash, so a later lock opens no archive."""
    notes = {package.name: cache_dir() / "indexes" / kind / package.sha256 for package in packages}
    found = {}
    for name, note in notes.items():
        with suppress(OSError, ValueError):
            found[name] = json.loads(note.read_bytes())
    unseen = [package for package in packages if package.name not in found]
    fetch_packages(unseen, None)
    for package in unseen:
        found[package.name] = look(package)
        write_file(notes[package.name], json.dumps(found[package.name]))
    return found


def provided_projects(packages: Sequence[Package]) -> dict[str, Provided]:
    """The projects that conda packages install, under the names that PyPI knows them by."""

    def look(package: Package) -> list[str]:
        paths = (entry["_path"] for entry in conda_info(package)["info/paths.json"]["paths"])
        found = (
            re.search(r"site-packages/([\w.]+-[^/-]+)[^/]*\.(dist|egg)-info(/|$)", path) for path in paths
        )
        return sorted({match[1] for match in found if match})

    return {
        str(canonicalize_name(project.partition("-")[0])): Provided(project.partition("-")[2], name)
        for name, projects in _remembered("projects", packages, look).items()
        for project in projects
    }


def wheel_metadata(package: Package) -> Message:
    try:
        with zipfile.ZipFile(PACKAGES.path(package.sha256)) as wheel:
            name = next(name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
            return BytesHeaderParser().parsebytes(wheel.read(name))
    except (StopIteration, zipfile.BadZipFile) as error:
        raise InputError(f"{package.file} is not a wheel: it has no metadata that can be read.") from error


def parsed_requirements(texts: Iterable[str]) -> Iterator[Requirement]:
    """Parse requirements, and skip those that are not valid.

    Old wheels hold such requirements, and uv has already made sense of them.
    """
    for text in texts:
        with suppress(InvalidRequirement):
            yield Requirement(text)


def wheel_requirements(wheels: Sequence[Package]) -> Mapping[str, list[str]]:
    return _remembered(
        "requirements", wheels, lambda wheel: wheel_metadata(wheel).get_all("Requires-Dist", [])
    )


def system_packages(wheels: Sequence[Package]) -> dict[str, str]:
    """The conda packages for the libraries that wheels link to and do not carry, each with a wheel that needs it."""
    # NVIDIA's wheels are gigabytes, and need only each other and the driver.
    compiled = [w for w in wheels if not w.file.endswith("-any.whl") and not w.name.startswith("nvidia-")]
    return {
        _SYSTEM_LIBRARIES[library]: name
        for name, libraries in _remembered("libraries", compiled, _missing_libraries).items()
        for library in libraries
        if library in _SYSTEM_LIBRARIES
    }


def _missing_libraries(package: Package) -> list[str]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    needed: set[str] = set()
    with zipfile.ZipFile(PACKAGES.path(package.sha256)) as wheel:
        members = wheel.infolist()
        for member in members:
            if not re.search(r"\.so(\.\d+)*$", member.filename) and not member.external_attr >> 16 & 0o100:
                continue
            # Seeking in a zip's member unpacks it again, so it is unpacked once beforehand.
            with wheel.open(member) as content, SpooledTemporaryFile(256 * MIB) as file, suppress(ELFError):
                shutil.copyfileobj(content, file, MIB)
                for segment in ELFFile(file).iter_segments("PT_DYNAMIC"):
                    tags = cast(DynamicSegment, segment).iter_tags("DT_NEEDED")
                    needed |= {tag.needed for tag in tags}  # type: ignore[attr-defined]
    return sorted(needed - {member.filename.rpartition("/")[2] for member in members})
