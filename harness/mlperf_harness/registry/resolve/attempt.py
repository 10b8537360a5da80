"""One try at a lock, under one Python: conda packages, then wheels, then what those need."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Protocol

from packaging.version import Version

from mlperf_harness.containers.indexes import EXTRA_INDEX, extra_indexes, index_files
from mlperf_harness.containers.packages import fetch_packages
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.lock import Lock, Package, Source, Spec, Substitution
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.console import progress, say
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.readers.agreement import locked_versions
from mlperf_harness.registry.readers.request import SpecRequest, chosen
from mlperf_harness.registry.readers.requirements import listed, project_of, read_requirements
from mlperf_harness.registry.resolve.conda import CondaSolution, CondaSolver
from mlperf_harness.registry.resolve.conflicts import fits, is_replaceable, require_compatible
from mlperf_harness.registry.resolve.contents import (
    Provided,
    parsed_requirements,
    provided_projects,
    system_packages,
    wheel_metadata,
)
from mlperf_harness.registry.resolve.extensions import with_extensions
from mlperf_harness.registry.resolve.index import CondaIndex, UnsolvableError
from mlperf_harness.registry.resolve.pins import TORCH
from mlperf_harness.registry.resolve.pypi import (
    UNKNOWN_SIZE,
    NoWheelError,
    Target,
    solve_pypi,
)
from mlperf_harness.registry.resolve.releases import source_to_build
from mlperf_harness.registry.resolve.sources import BuildError
from mlperf_harness.registry.resolve.torch import CUDA_WHEEL, Wheels, cpu_wheels, with_torch_by_version
from mlperf_harness.registry.wheels import applies

_SETUPTOOLS = "setuptools<81"
"""Before Python 3.12 every environment had it, so `pip freeze` omits it and packages import its pkg_resources
without asking for it. Later releases drop pkg_resources."""


class Resolving(Protocol):
    """What the attempts at one environment share."""

    request: SpecRequest
    index: CondaIndex
    as_of: date | None
    dry_run: bool
    for_numpy_1: set[Package]

    def wheel(self, address: str, source: Source, target: Target, numpy: Sequence[str]) -> Package: ...


@dataclass
class Attempt:
    """`spec` grows as wheels are built."""

    resolver: Resolving
    spec: Spec
    platform: Platform
    other_pythons: Sequence[str] = ()
    may_take_cuda: bool = True
    dates_conda: bool = True
    replaced: Mapping[str, str] = field(default_factory=dict)
    """The projects of a conda lock file that pip replaces, each with who needs which other version."""
    unbuilt: list[str] = field(default_factory=list)
    _notes: list[Substitution] = field(default_factory=list)
    _built: dict[str, Package] = field(default_factory=dict)
    """Wheels whose dependencies uv reads, by project."""
    _folders: dict[str, Package] = field(default_factory=dict)
    """Wheels of folders, whose dependencies have joined the spec."""
    _provided: dict[str, Provided] = field(default_factory=dict)
    _torch_builds: list[str] = field(default_factory=list)
    """The builds of torch that the files name, such as `torch==2.2.2+cu118`."""

    def lock(self) -> Lock:
        as_of, gpu_builds = self.resolver.as_of, self.resolver.request.gpu_builds
        with progress(f"Solving conda-forge packages for {self.platform}"):
            solver = CondaSolver(
                self.resolver.index, self.spec, self.platform, as_of if self.dates_conda else None, gpu_builds
            )
            conda = solver.solve()
        target = Target(conda.python, self.platform, as_of, self.other_pythons)
        if conda.from_pypi and solver.is_export:  # whose versions hold, whatever PyPI's metadata says
            self.spec = self.spec.replace(pinned=(*self.spec.pinned, *conda.from_pypi), complete=False)
        elif conda.from_pypi:
            self.spec = self.spec.replace(pypi=(*self.spec.pypi, *conda.from_pypi), complete=False)
        if self.spec.pypi or self.spec.pinned or self.spec.sources:
            self._provided = self._provided_by(conda, target)
        removed = {name: self._provided.pop(name) for name in self.replaced if name in self._provided}
        self._build_sources(target)
        solve = partial(self._solve, target)
        if gpu_builds:
            found = Wheels(solve(self.spec, ()))
        else:
            choose = partial(cpu_wheels, self._torch_builds, solver, target)
            found = with_extensions(self.spec, solve, choose, solver, target)
        if found.lacks_cpu_build and not self.may_take_cuda:
            raise CheckError(f"No CPU build of that torch could be found for {self.platform}.")
        wheels = [*self._fetched(found), *self._folders.values()]
        conda = self._with_additions(solver, conda, found.conda, wheels)
        packages = conda.beside({wheel.name for wheel in wheels})
        packages = self._without_replaced(packages, removed, wheels)
        if not self.resolver.dry_run and self._provided:
            provided = {k: v for k, v in provided_projects(packages).items() if k in self._provided}
            require_compatible(
                self.spec, [w for w in wheels if w.name not in self._folders], provided, conda, target
            )
        self._note_origins(wheels)
        build_choice = False if found.changed_to_cpu or conda.changed_to_cpu else None
        if gpu_builds and any(
            p.name in ("torch", "pytorch", "cuda-version") or CUDA_WHEEL.fullmatch(p.name)
            for p in (*packages, *wheels)
        ):
            build_choice = True
        # A reader cannot know whether conda-forge has the R package that it puts in another's place.
        gone = {note.asked.partition(" ")[0] for note in conda.substitutions if note.used is None}
        return Lock(
            platform=self.platform,
            spec=self.spec.digest,
            lock_file=self.spec.lock_file or None,
            as_of=as_of,
            gpu_builds=build_choice,
            substitutions=(
                *(note for note in self.spec.substitutions if note.used not in gone),
                *conda.substitutions,
                *found.substitutions,
                *self._notes,
            ),
            packages=(*packages, *wheels),
        )

    def _provided_by(self, conda: CondaSolution, target: Target) -> dict[str, Provided]:
        """What conda installs, except where pip pins another version of a mere dependency and so replaces it."""
        if self.resolver.dry_run:  # which must go by the names, since it fetches nothing
            names = {conda_name: pypi for pypi, conda_name in TORCH.items()}
            builds = [build for build in conda.builds if "python" in build.depends]
            provided = {
                project_of(names.get(b.name, b.name.removesuffix("-base"))): Provided(b.version, b.name)
                for b in builds
            }
        else:
            provided = provided_projects([build.package for build in conda.builds])
        for need in parsed_requirements(filter(target.holds, (*self.spec.pypi, *self.spec.pinned))):
            found = provided.get(name := project_of(need.name))
            if not found or found.package in conda.roots or not is_replaceable(name, found):
                continue
            if "==" in str(need.specifier) and not fits(need, found):
                del provided[name]
        return provided

    def _without_replaced(
        self, packages: Sequence[Package], removed: Mapping[str, Provided], wheels: Sequence[Package]
    ) -> list[Package]:
        """Leave out the conda packages whose projects pip replaces, and note each."""
        gone = set()
        for wheel in (wheel for wheel in wheels if wheel.name in removed):
            old = removed[wheel.name]
            gone.add(old.package)
            self._notes.append(
                Substitution(
                    asked=f"{old.package} {old.version}",
                    used=f"PyPI's {wheel.name} {wheel.version}",
                    reason=f"{self.replaced[wheel.name]}, so pip replaces what {self.spec.lock_file} installs.",
                )
            )
        return [package for package in packages if package.name not in gone]

    def _build_sources(self, target: Target) -> None:
        done: set[str] = set()
        while True:
            if not self.resolver.request.gpu_builds:
                self.spec, named = with_torch_by_version(self.spec)
                self._torch_builds += named
            # A folder's requirements may name further sources.
            address = next((address for address in self.spec.sources if address not in done), None)
            if address is None:
                return
            done.add(address)
            if applies((source := self.spec.sources[address]).marker, target.python, self.platform):
                self._build_source(address, source, target)

    def _build_source(self, address: str, source: Source, target: Target) -> None:
        if self.resolver.dry_run:
            self.unbuilt.append(address.rstrip("/").rpartition("/")[2] if address != "." else "the project")
            return
        try:
            wheel = self.resolver.wheel(address, source, target, self._numpy(target))
        except BuildError as error:
            if not source.implied:
                raise
            say(error.message)
            reason = "It could not be built, so its modules can be imported only from the working folder."
            self._notes.append(Substitution(asked="the project itself", reason=reason))
            return
        if wheel.name in self._provided:
            raise CheckError(
                f"{wheel.name} is asked for from {wheel.built_from}, and conda-forge's packages bring it too."
            )
        if not source.is_folder:
            self._built[wheel.name] = wheel
            self.spec = self.spec.replace(pypi=(*self.spec.pypi, f"{wheel.name}[{','.join(source.extras)}]"))
            return
        self._folders[wheel.name] = wheel
        if not source.implied and not self.spec.complete:
            self._require_dependencies(wheel, source, target)

    def _require_dependencies(self, wheel: Package, source: Source, target: Target) -> None:
        """A folder's dependencies are read as if the spec listed them, so that the same rules apply to them."""
        metadata, request = wheel_metadata(wheel), self.resolver.request
        extras = ["", *chosen("extra", source.extras, metadata.get_all("Provides-Extra", []), request.path)]
        needs, lines = list(parsed_requirements(metadata.get_all("Requires-Dist", []))), []
        for extra in extras:  # which grows, if one extra requires another
            for need in (need for need in needs if applies(need.marker, target.python, self.platform, extra)):
                if project_of(need.name) == wheel.name:
                    extras += sorted(need.extras - set(extras))
                else:
                    lines.append(
                        f"{need.name}[{','.join(sorted(need.extras))}]"
                        + (f" @ {need.url}" if need.url else str(need.specifier))
                    )
        more = read_requirements(listed(request.path, dict.fromkeys(lines)), request)
        self.spec = self.spec.replace(
            pypi=(*self.spec.pypi, *more.pypi), sources=more.sources | self.spec.sources
        )

    def _numpy(self, target: Target) -> list[str]:
        if "numpy" in self._provided:
            return [f"numpy=={self._provided['numpy'].version}"]
        locked = [f"numpy=={version}" for version in self.spec.versions.get("numpy", ())]
        named = [
            text
            for text in (*self.spec.pypi, *self.spec.pinned, *self.spec.constraints)
            if project_of(text) == "numpy"
        ]
        return [*filter(target.holds, named), *(locked if len(locked) == 1 else ())]

    def _solve(self, target: Target, spec: Spec, excluded: Collection[str]) -> list[Package]:
        """Choose wheels, and build those of the releases that have none."""
        while True:
            try:
                left_out = {*excluded, *self._provided, *self._folders, *map(project_of, self.unbuilt)} - {""}
                return solve_pypi(self._for_built_wheels(spec, target), self._built, sorted(left_out), target)
            except NoWheelError as error:
                if error.project in (*self._built, *self.unbuilt):
                    raise
                file = source_to_build(error, spec, target)
                if self.resolver.dry_run:
                    self.unbuilt.append(error.project)
                else:
                    source = Source(hashes=spec.hashes.get(error.project, ()))
                    self._built[error.project] = self.resolver.wheel(
                        file.url, source, target, self._numpy(target)
                    )

    def _for_built_wheels(self, spec: Spec, target: Target) -> Spec:
        """Hold numpy below 2 if a wheel was compiled against numpy 1, unless the files already choose."""
        wheels = self.resolver.for_numpy_1.intersection((*self._built.values(), *self._folders.values()))
        needs = list(parsed_requirements(self._numpy(target)))
        if not wheels or not all(need.specifier.contains(v) for need in needs for v in ("1.26.4", "2.0.0")):
            return spec
        reason = f"{min(wheel.name for wheel in wheels)} is compiled against numpy 1, and does not load under numpy 2."
        self._notes.append(Substitution(asked="numpy", used="numpy<2", reason=reason))
        return spec.replace(constraints=(*spec.constraints, "numpy<2"))

    def _fetched(self, found: Wheels) -> list[Package]:
        if self.resolver.dry_run:
            return list(found.packages)
        for note in found.substitutions if found.lacks_cpu_build else ():
            say(f"Taking {note.used}. {note.reason}")
        fetch_packages([package for package in found.packages if not PACKAGES.has(package.sha256)], None)
        return [
            package.replace(bytes=PACKAGES.path(package.sha256).stat().st_size)
            if package.bytes == UNKNOWN_SIZE
            else package
            for package in found.packages
        ]

    def _with_additions(
        self, solver: CondaSolver, conda: CondaSolution, torch: Sequence[str], wheels: Sequence[Package]
    ) -> CondaSolution:
        """Solve again with torch's CPU build, setuptools, and the system libraries that the wheels need."""
        conda = solver.solve(torch) if torch else conda
        needed = {} if self.resolver.dry_run else system_packages(wheels)
        present = {package.name for package in conda.beside({wheel.name for wheel in wheels})}
        has_setuptools = "setuptools" in (*present, *(wheel.name for wheel in wheels))
        if not has_setuptools and Version(conda.python) < Version("3.12"):
            with suppress(UnsolvableError):
                conda, torch = solver.solve([*torch, _SETUPTOOLS]), [*torch, _SETUPTOOLS]
        if not (missing := sorted(needed.keys() - present)):
            return conda
        with suppress(UnsolvableError):
            return solver.solve([*torch, *missing])
        added: list[str] = []
        for name in missing:  # often only an optional part of a wheel needs one
            try:
                conda = solver.solve([*torch, *added, name])
                added.append(name)
            except UnsolvableError:
                reason = f"{needed[name]} links to it, and conda-forge has no build of it that fits."
                self._notes.append(Substitution(asked=f"the system library {name}", reason=reason))
        return conda

    def _note_origins(self, wheels: Sequence[Package]) -> None:
        """Note the wheels that a lock file does not list, and those that PyPI does not have."""
        spec, listed_versions = self.spec, locked_versions(self.spec)
        for wheel in (wheel for wheel in wheels if wheel.origin == "pypi"):
            if spec.lock_file and listed_versions and wheel.name not in listed_versions:
                reason = f"{spec.lock_file} does not list it."
                self._notes.append(
                    Substitution(asked=wheel.name, used=f"{wheel.name} {wheel.version}", reason=reason)
                )
            if wheel.sha256 not in spec.hashes.get(wheel.name, [wheel.sha256]) and "+" not in wheel.version:
                reason = f"{spec.lock_file} lists only other files of that release."
                self._notes.append(Substitution(asked=wheel.name, used=wheel.file, reason=reason))
            if extra_indexes() and all(
                file.is_extra for file in index_files(wheel.name) if file.name == wheel.file
            ):
                reason = f"A reviewer needs that index in {EXTRA_INDEX} too."
                self._notes.append(
                    Substitution(asked=wheel.name, used=f"{wheel.file} from an extra index", reason=reason)
                )
            elif wheel.name in spec.private and wheel.name not in TORCH:
                raise InputError(
                    f"The files take {wheel.name} from another index, and none in {EXTRA_INDEX} has {wheel.file}.",
                    "PyPI's may be another project. Name the right index there.",
                )
