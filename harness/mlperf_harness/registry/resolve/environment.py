"""Resolve an environment into a lock for each platform."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from mlperf_harness.containers.engine import Engine
from mlperf_harness.containers.packages import package_layer
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import LAYER_FORMAT, Lock, Package, Source, Spec
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.console import progress
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.scratch import replacing
from mlperf_harness.host.store import LAYERS, PACKAGES
from mlperf_harness.registry.resolve.conda import base_system, python_distributions, solve_conda
from mlperf_harness.registry.resolve.pypi import NoWheelError, applies, solve_pypi, wheel_tags
from mlperf_harness.registry.resolve.sources import sdist_address, wheel_from


@dataclass(frozen=True)
class Resolver:
    root: Path
    """The spec's folder, to which its local sources are relative."""
    wheels: Path
    """Where built wheels are kept."""
    engine: Callable[[], Engine]
    """Called only if something has to be built."""
    _built: dict[tuple[str, Source, str], Package] = field(default_factory=dict)
    _build_locks: dict[str, Lock] = field(default_factory=dict)

    def lock(self, spec: Spec, platform: Platform) -> Lock:
        lock = self._resolve(spec, platform)
        digest = package_layer(lock, None)
        for package in (package for package in lock.packages if package.origin == "built"):
            with replacing(self.wheels / package.file) as draft:
                copy_file(PACKAGES.path(package.sha256), draft)
        size = LAYERS.path(digest.removeprefix("sha256:")).stat().st_size
        return lock.replace(layers={LAYER_FORMAT: digest}, layer_bytes=size)

    def _resolve(self, spec: Spec, platform: Platform) -> Lock:
        with progress(f"Solving conda-forge packages for {platform}"):
            conda = solve_conda([*spec.conda, *base_system(platform)], platform)
        lock = Lock(platform=platform, spec=spec.digest, packages=tuple(conda))
        provided = python_distributions(conda) if spec.pypi or spec.sources else {}
        built = {}
        for address, source in spec.sources.items():
            if applies(source.marker, lock):
                wheel = self._wheel(address, source, lock)
                if wheel.name in provided:
                    raise CheckError(
                        f"{wheel.name} is asked for from {wheel.built_from}, and conda-forge's packages bring it too."
                    )
                built[wheel.name] = wheel
                spec = spec.replace(pypi=(*spec.pypi, f"{wheel.name}[{','.join(source.extras)}]"))
        while True:
            try:
                return lock.replace(packages=(*conda, *solve_pypi(spec, built, provided, lock)))
            except NoWheelError as error:
                if error.project in built:
                    raise
                address = sdist_address(error.project, _wanted(spec, error, lock), lock)
                source = Source(hashes=spec.hashes.get(error.project, ()))
                built[error.project] = self._wheel(address, source, lock)

    def _wheel(self, address: str, source: Source, lock: Lock) -> Package:
        """Built once, so that every platform that can use a wheel gets the same one."""
        if (key := (address, source, lock.python)) not in self._built:
            self._built[key] = wheel_from(
                address, source, self.root, lock.python, self.engine, self._build_lock
            )
        wheel = self._built[key]
        if parse_wheel_filename(wheel.file)[3].isdisjoint(wheel_tags(lock.python, lock.platform)):
            raise CheckError(f"{wheel.file} does not run on {lock.platform} with Python {lock.python}.")
        return wheel

    def _build_lock(self, spec: Spec) -> Lock:
        if spec.digest not in self._build_locks:
            self._build_locks[spec.digest] = self._resolve(spec, self.engine().platform)
        return self._build_locks[spec.digest]


def _wanted(spec: Spec, error: NoWheelError, lock: Lock) -> SpecifierSet:
    """The versions of a project that the spec, or the dependency that uv names, asks for."""
    wanted = SpecifierSet()
    for need in map(Requirement, (*spec.pypi, *spec.constraints)):
        if canonicalize_name(need.name) == error.project and applies(str(need.marker or ""), lock):
            wanted &= need.specifier
    named = re.search(rf"depends? on {re.escape(error.project)}((?:[<>=!]=?[\w.*+!]*\w,?)+)", error.message)
    return wanted & named[1].rstrip(",") if named else wanted
