"""Which wheels and which requirements hold in an image."""

import re

from packaging import tags
from packaging.markers import InvalidMarker, Marker

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import Platform

GLIBC = "2.34"
MACHINES = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}


def minor_version(python: str) -> str:
    return ".".join(python.split(".")[:2])


def wheel_tags(python: str, platform: Platform) -> list[tags.Tag]:
    """The wheels that an image can use, best first."""
    version, machine = tuple(map(int, re.findall(r"\d+", python)[:2])), MACHINES[platform]
    systems = [f"manylinux_2_{minor}_{machine}" for minor in range(int(GLIBC.split(".")[1]), 4, -1)]
    systems += [f"{name}_{machine}" for name in ("manylinux2014", "manylinux2010", "manylinux1", "linux")]
    interpreter = f"cp{''.join(map(str, version))}"
    abi = interpreter if version >= (3, 8) else f"{interpreter}m"
    return [*tags.cpython_tags(version, [abi], systems), *tags.compatible_tags(version, interpreter, systems)]


def marker_values(python: str, platform: Platform) -> dict[str, str]:
    """What an image answers to environment markers. Nothing here depends on this machine."""
    return {
        "python_version": minor_version(python),
        "python_full_version": python,
        "implementation_version": python,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": MACHINES[platform],
        "platform_release": "0",
        "platform_version": "",
    }


def applies(marker: object, python: str, platform: Platform, extra: str = "") -> bool:
    """Whether an environment marker holds in an image. An absent one does."""
    try:
        return not marker or Marker(str(marker)).evaluate(marker_values(python, platform) | {"extra": extra})
    except InvalidMarker as error:
        raise InputError(f"{str(marker)[:80]!r} is not an environment marker.") from error
