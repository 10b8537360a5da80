"""Resolve an environment: try until a Python fits, and build each wheel once for all tries and platforms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from packaging.utils import parse_wheel_filename

from mlperf_harness.containers.engine import Engine
from mlperf_harness.containers.indexes import EXTRA_INDEX, extra_indexes
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import Lock, Package, Source, Spec, Substitution
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.registry.readers.request import SpecRequest
from mlperf_harness.registry.resolve.attempt import Attempt
from mlperf_harness.registry.resolve.conflicts import ReplacedByPipError
from mlperf_harness.registry.resolve.deleted import with_stand_in
from mlperf_harness.registry.resolve.frozen import as_installed, lists_all, without_machine_packages
from mlperf_harness.registry.resolve.index import CondaIndex
from mlperf_harness.registry.resolve.pins import TORCH
from mlperf_harness.registry.resolve.pypi import (
    ConflictError,
    NoReleaseError,
    OtherPythonError,
    Target,
)
from mlperf_harness.registry.resolve.releases import RELEASED, pythons_as_of
from mlperf_harness.registry.resolve.sources import BuildError, WheelBuilder
from mlperf_harness.registry.wheels import minor_version, wheel_tags

_DEFAULT_PYTHON = "the default Python"
_FIRST_USABLE_SETUPTOOLS = date(2021, 1, 1)


@dataclass(frozen=True)
class Resolution:
    lock: Lock
    """Without its layer."""
    unbuilt: tuple[str, ...] = ()
    """What a dry run would have had to build. The lock lacks those projects and what only they need."""


@dataclass
class Resolver:
    """Resolves one environment, for each of its platforms in turn."""

    request: SpecRequest
    index: CondaIndex
    engine: Callable[[], Engine]
    """Called only if something has to be built."""
    as_of: date | None = None
    dry_run: bool = False
    """Fetch and build nothing."""
    python: str = ""
    """That of the other platforms' locks, which an open choice follows."""
    for_numpy_1: set[Package] = field(default_factory=set)
    """The built wheels that were compiled against numpy 1, and so do not load under numpy 2."""
    _built: dict[tuple[str, Source, str], Package | BuildError] = field(default_factory=dict)
    _build_locks: dict[str, Lock] = field(default_factory=dict)

    def resolve(self, spec: Spec, platform: Platform, *, may_take_cuda: bool = True) -> Resolution:
        """Resolve a spec into a lock for one platform.

        If the files leave Python's version open, it takes the first for which the releases have wheels.
        """
        if spec.private and not extra_indexes() and (names := [n for n in spec.private if n not in TORCH]):
            raise CheckError(
                f"{self.request.path.name} takes {names[0]} from another index, and PyPI's may be another project.",
                f"Name that index in {EXTRA_INDEX}.",
            )
        plain = without_machine_packages(spec, self.request.path)
        pythons = [self.python] if self.python in plain.pythons else pythons_as_of(plain.pythons, self.as_of)
        notes: list[Substitution] = []
        conflict: ConflictError | None = None
        replaced: dict[str, str] = {}
        while True:
            conda = plain.conda
            if pythons:
                conda = tuple(
                    f"python={pythons[0]}" if text == f"python={spec.pythons[0]}" else text for text in conda
                )
            attempt = Attempt(
                self, plain.replace(conda=conda), platform, pythons[1:], may_take_cuda, replaced=replaced
            )
            try:
                lock = attempt.lock()
                break
            except OtherPythonError as error:
                if not (others := [python for python in pythons[1:] if python in error.pythons]):
                    raise
                reason = f"The files name no Python, and {error.release} has no wheel for {pythons[0]}."
                notes = [note for note in notes if note.asked != _DEFAULT_PYTHON]
                notes.append(Substitution(asked=_DEFAULT_PYTHON, used=f"Python {others[0]}", reason=reason))
                pythons = others
            except NoReleaseError as error:
                plain, changes = with_stand_in(plain, error, self.index)
                notes += changes
            except ReplacedByPipError as error:
                replaced[error.project] = error.message
            except ConflictError as error:
                if conflict or not (installed := as_installed(plain)):
                    raise conflict or error from None
                plain, conflict = installed, error
        if conflict:
            if not lists_all(plain, lock):
                raise conflict
            reason = (
                f"The files list a whole environment, which pip leaves in such a state. {conflict.message}"
            )
            notes.append(
                Substitution(asked="a set of pins that conflict", used="those very pins", reason=reason)
            )
        self.python = self.python or lock.python
        substitutions = tuple(dict.fromkeys([*notes, *lock.substitutions]))
        return Resolution(lock.replace(spec=spec.digest, substitutions=substitutions), tuple(attempt.unbuilt))

    def wheel(self, address: str, source: Source, target: Target, numpy: Sequence[str]) -> Package:
        """The wheel of a source. It is built once, so that every platform that can use it gets the same one."""
        python = minor_version(target.python)
        if (key := (address, source, python)) not in self._built:
            tools: list[Package] = []

            def lock_for(spec: Spec) -> Lock:
                tools.extend((lock := self._build_lock(python, spec)).packages)
                return lock

            try:
                made = WheelBuilder(self.request, self.engine, lock_for).wheel(address, source, python, numpy)
                self._built[key] = made
                had_numpy_1 = any(tool.name == "numpy" and tool.version.startswith("1.") for tool in tools)
                if had_numpy_1 and not made.file.endswith("-any.whl"):
                    self.for_numpy_1.add(made)
            except BuildError as error:
                self._built[key] = error
        if isinstance(wheel := self._built[key], BuildError):
            raise wheel
        if parse_wheel_filename(wheel.file)[3].isdisjoint(wheel_tags(python, target.platform)):
            raise CheckError(f"{wheel.file} does not run on {target.platform} with Python {python}.")
        return wheel

    def _build_lock(self, python: str, spec: Spec) -> Lock:
        """Cython and numpy are those of the date, if that Python existed then. The compiler is today's."""
        if spec.digest not in self._build_locks:
            day = self.as_of if self.as_of and self.as_of > RELEASED.get(python, date.max) else None
            tools = dict.fromkeys(("setuptools", "wheel"), max(day, _FIRST_USABLE_SETUPTOOLS)) if day else {}
            resolver = Resolver(replace(self.request, gpu_builds=False), self.index, self.engine, day)
            attempt = Attempt(
                resolver, spec.replace(released_by=tools), self.engine().platform, dates_conda=False
            )
            self._build_locks[spec.digest] = attempt.lock()
        return self._build_locks[spec.digest]
