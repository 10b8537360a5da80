"""Resolve an environment into a lock for each platform."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from mlperf_harness.console import progress
from mlperf_harness.data.store import LAYERS
from mlperf_harness.engine.base import Engine
from mlperf_harness.errors import CheckError
from mlperf_harness.files.hashing import copy_file, sha256_file
from mlperf_harness.files.scratch import replacing, scratch
from mlperf_harness.image.package_layer import package_layer
from mlperf_harness.lock.model import Lock
from mlperf_harness.lock.spec import Spec
from mlperf_harness.recipe.model import LAYER_FORMAT, Platform
from mlperf_harness.resolve.conda import base_system, python_distributions, solve_conda
from mlperf_harness.resolve.pypi import NoWheelError, solve_pypi, wheel_tags
from mlperf_harness.resolve.sources import sdist_address, wheel_from


@dataclass(frozen=True)
class Resolver:
    root: Path
    """The spec's folder, to which its local sources are relative."""
    wheels: Path
    """Where built wheels are kept."""
    engine: Callable[[], Engine]
    """Called only if something has to be built."""

    def lock(self, spec: Spec, platform: Platform) -> Lock:
        with scratch() as built:
            lock = self._resolve(spec, platform, built)
            digest = package_layer(lock, built)
            for file in (package.file for package in lock.packages if package.origin == "built"):
                with replacing(self.wheels / file) as draft:
                    copy_file(built / file, draft)
        size = LAYERS.path(digest.removeprefix("sha256:")).stat().st_size
        return lock.replace(layers={LAYER_FORMAT: digest}, layer_bytes=size)

    def _resolve(self, spec: Spec, platform: Platform, built: Path) -> Lock:
        with progress(f"Solving conda-forge packages for {platform}"):
            conda = solve_conda([*spec.conda, *base_system(platform)], platform)
        lock = Lock(platform=platform, spec=spec.digest, packages=tuple(conda))
        provided = python_distributions(conda) if spec.pypi or spec.sources else {}
        local = dict(self._wheel(source, lock, built) for source in spec.sources)
        while True:
            try:
                wheels = solve_pypi(spec.pypi, spec.constraints, local, provided, lock.python, platform)
                return lock.replace(packages=(*conda, *wheels))
            except NoWheelError as error:
                if any(parse_wheel_filename(wheel.name)[0] == error.project for wheel in local):
                    raise
                wheel, origin = self._wheel(sdist_address(error.project, _wanted(spec, error)), lock, built)
                local[wheel] = origin

    def _wheel(self, source: str, lock: Lock, built: Path) -> tuple[Path, str]:
        def lock_for(spec: Spec) -> Lock:
            return self._resolve(spec, self.engine().platform, built)

        wheel, origin = wheel_from(source, self.root, lock.python, self.engine, lock_for, built)
        if parse_wheel_filename(wheel.name)[3].isdisjoint(wheel_tags(lock.python, lock.platform)):
            raise CheckError(f"{wheel.name} does not run on {lock.platform} with Python {lock.python}.")
        # Two commits can give wheels of one name, so the hash goes into the name as its build tag.
        name, version, *rest = wheel.name.split("-")
        return wheel.rename(
            built / "-".join([name, version, f"0{sha256_file(wheel)[:12]}", *rest[-3:]])
        ), origin


def _wanted(spec: Spec, error: NoWheelError) -> SpecifierSet:
    """The versions of a project that the spec, or the dependency that uv names, asks for."""
    wanted = SpecifierSet()
    for need in map(Requirement, (*spec.pypi, *spec.constraints)):
        if canonicalize_name(need.name) == error.project:
            wanted &= need.specifier
    named = re.search(rf"depends? on {re.escape(error.project)}((?:[<>=!]=?[\w.*+!]*\w,?)+)", error.message)
    return wanted & named[1].rstrip(",") if named else wanted
