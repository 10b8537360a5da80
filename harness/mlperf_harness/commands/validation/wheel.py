"""Is the registry that users install the one that was validated?"""

import base64
import hashlib
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from uv import find_uv_bin

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.statement import is_litter
from mlperf_harness.host.console import progress
from mlperf_harness.host.files import read_text
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.load import Registry

WHEEL = Rule("validate.wheel", "The wheel's packaged registry, images and locks equal the source's.")
_DISTRIBUTION, _BUNDLED = "mlperf-edu-harness", "mlperf_harness/bundled/"
_FOLDERS = ("registry", "images", "lockfiles")
_BUILD_SECONDS = 600


def wheel_finding(registry: Registry) -> Finding:
    tree = registry.root.parent
    if registry.root.name == "registry" and _is_source_tree(tree):
        return _against_build(tree)
    if registry.root == bundled_dir() / "registry":
        return _compare(
            tree,
            _recorded(),
            "There is no source tree, so the installed files were compared with the RECORD of their wheel",
        )
    return WHEEL.warns(
        "wheel", f"No wheel was checked: this registry is not in a source tree of {_DISTRIBUTION}."
    )


def _is_source_tree(tree: Path) -> bool:
    if not (file := tree / "pyproject.toml").is_file():
        return False
    try:
        return bool(tomllib.loads(read_text(file)).get("project", {}).get("name") == _DISTRIBUTION)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from error


def _against_build(tree: Path) -> Finding:
    """uv makes the wheel from the source distribution, so this checks both."""
    with scratch() as work, progress("Building the wheel"):
        command = [
            find_uv_bin(),
            "build",
            "--quiet",
            "--python",
            sys.executable,
            "--out-dir",
            str(work),
            str(tree),
        ]
        try:
            built = subprocess.run(
                command, capture_output=True, text=True, timeout=_BUILD_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            return WHEEL.unchecked("wheel", f"`uv build` did not finish in {_BUILD_SECONDS} s.")
        if built.returncode:
            return WHEEL.fails("wheel", f"`uv build` failed: {' '.join(built.stderr.split())[-500:]}")
        with zipfile.ZipFile(next(work.glob("*.whl"))) as wheel:
            packaged = {
                name.removeprefix(_BUNDLED): hashlib.sha256(wheel.read(name)).hexdigest()
                for name in wheel.namelist()
                if name.startswith(_BUNDLED) and not name.endswith("/")
            }
    return _compare(
        tree, packaged, "A wheel was built through the source distribution, and compared with the source"
    )


def _recorded() -> dict[str, str]:
    return {
        file.as_posix().removeprefix(_BUNDLED): base64.urlsafe_b64decode(f"{file.hash.value}=").hex()
        for found in metadata.distributions(name=_DISTRIBUTION)
        for file in found.files or ()
        if file.hash and file.as_posix().startswith(_BUNDLED)
    }


def _compare(tree: Path, packaged: Mapping[str, str], how: str) -> Finding:
    present = {
        file.relative_to(tree).as_posix(): sha256_file(file)
        for folder in _FOLDERS
        for file in (tree / folder).rglob("*")
        if file.is_file()
    }
    names = {
        name for name in present.keys() | packaged.keys() if "__pycache__" not in name and not is_litter(name)
    }
    if differing := sorted(name for name in names if present.get(name) != packaged.get(name)):
        return WHEEL.fails(
            "wheel",
            f"{how}: {len(differing)} differ, or are in only one of them: {', '.join(differing[:5])}.",
            "Check what pyproject.toml includes and .gitignore leaves out.",
            files=[*differing],
        )
    return WHEEL.passes("wheel", f"{how}: all {len(names)} files are equal.")
