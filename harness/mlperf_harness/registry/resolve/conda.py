"""The conda-forge half of a lock.

An exported environment or a lock file pins builds that conda-forge may not have, or that do not fit
together with the image's base system. Each such pin becomes a list of choices, from the very build down to
the loosest that will do, and we keep as much of each as can be solved.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from mlperf_harness.containers.indexes import index_files
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import Package, Spec, Substitution
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.registry.readers.agreement import conda_name
from mlperf_harness.registry.readers.request import SHELL
from mlperf_harness.registry.resolve.index import Build, CondaIndex, CondaSpec, UnsolvableError, conda_index
from mlperf_harness.registry.wheels import GLIBC, minor_version

TORCH = {
    "torch": "pytorch",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "torchtext": "torchtext",
}
"""torch and its companions: conda-forge's name for each of PyPI's."""
_PYPI_NAMES = {conda: pypi for pypi, conda in TORCH.items()} | {
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "pyg": "torch-geometric",
    "pytables": "tables",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
}
_OLD_NAMES = {"libstdcxx": "libstdcxx-ng", "libzlib": "zlib"}
_ONLY_IN_EXPORTS = ("_libgcc_mutex", "_openmp_mutex", "ca-certificates", "ld_impl_linux-64")
_LEFT_OUT = {
    r"(sysroot|kernel-headers)_linux-\w+": "The image has a C library of its own.",
    r"vc|vc14_runtime|vs20\d\d_runtime|ucrt|m2w64-.*|msys2-.*|win_inet_pton|wincertstore|pywin32.*|pywinpty|winpty"
    r"|libcxx(abi)?|appnope|python\.app|pyobjc.*|.*_(osx|win)-(arm)?64": "Only Windows or macOS needs it.",
    r"cpuonly|pytorch-mutex|pytorch-cuda|numpy-base|anaconda.*|_anaconda_depends|_py-xgboost-mutex|_tflow_select"
    r"|intel-openmp|mkl_(fft|random)|mkl-service": "It belongs to another channel's packaging.",
}
_FOR_GPUS = (
    r"cudatoolkit(-dev)?|cudnn|nccl|cuda(-.*)?|magma(-cuda\d+)?|(torch)?triton|libtorch|libmagma.*"
    r"|libcu(blas|dnn|dss|fft|file|rand|solver|sparse).*|libn(pp|vjitlink|vjpeg|vfatbin)"
)
_NAMES_A_BUILD = re.compile(r"[^=<>!~,]=+[^=,]+=\w")
ON_THE_CPU = "The run is on the CPU. `torch_build: original` keeps what the files name."


def base_system(platform: Platform, names: Collection[str]) -> list[str]:
    """What every image has beside the packages of these names: the C library, the libraries that manylinux
    wheels take for granted, and time zones. R starts through a shell script, whatever `shell` says."""
    # Old environments have two of the libraries under their old names.
    libraries = [old if old in names else new for new, old in _OLD_NAMES.items()]
    tools = [*SHELL, "which"] if {"bash", "r-base"}.intersection(names) else []
    return [f"sysroot_{platform}={GLIBC}", *libraries, "tzdata", *tools]


def solve_conda(specs: Sequence[str], platform: Platform) -> list[Package]:
    """Solve specs just as they are written."""
    with conda_index() as index:
        return [build.package for build in index.solve(specs, platform)]


@dataclass(frozen=True)
class _Wish:
    """One of the author's packages, and the specs that may stand for it."""

    asked: CondaSpec
    choices: tuple[str | None, ...]
    """Best first. None leaves it out of the conda packages."""
    is_python: bool = False
    """Whether it is a Python project, which PyPI may have in the version that conda-forge lacks."""


@dataclass(frozen=True)
class CondaSolution:
    builds: tuple[Build, ...]
    roots: frozenset[str]
    """The packages that were asked for by name."""
    from_pypi: tuple[str, ...] = ()
    """Requirements for the projects that conda-forge lacks in the author's version."""
    substitutions: tuple[Substitution, ...] = ()
    changed_to_cpu: bool = False

    @property
    def python(self) -> str:
        """In full, such as `3.12.4`."""
        return next(build.version for build in self.builds if build.name == "python")

    def beside(self, projects: Collection[str]) -> list[Package]:
        """The packages that are still needed when wheels provide some of the projects that they depend on."""
        names = {
            b.name for b in self.builds if "python" in b.depends and canonicalize_name(b.name) in projects
        }
        by_name = {build.name: build for build in self.builds}
        needed, pending = set(), list(self.roots)
        while pending:
            if (name := pending.pop()) in by_name and name not in needed:
                needed.add(name)
                pending += [other for other in by_name[name].depends if other not in names]
        return [build.package for build in self.builds if build.name in needed or not names]


@dataclass
class CondaSolver:
    """Solves one spec on one platform, perhaps several times, as the PyPI half adds packages."""

    index: CondaIndex
    spec: Spec
    platform: Platform
    as_of: date | None = None
    gpu_builds: bool = False
    _wishes: list[_Wish] = field(default_factory=list)
    _notes: list[Substitution] = field(default_factory=list)
    _cuda: bool = False
    _base: list[str] = field(default_factory=list)
    _solutions: dict[tuple[str, ...], CondaSolution] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._cuda = self.gpu_builds
        asked = self._for_this_image(self.index.parse(self.spec.conda))
        is_export = any(_is_exact(s.build) or (s.name in _ONLY_IN_EXPORTS and s.version) for s in asked)
        self._base = base_system(self.platform, {spec.name for spec in asked})
        self._wishes = self._with_choices(asked, is_export)
        if self.as_of and not is_export and not self.spec.lock_file.startswith("renv"):
            self._wishes = self._as_of(self.as_of)

    def solve(self, more: Sequence[str] = ()) -> CondaSolution:
        """`more` are specs that we add, which the date does not bind."""
        if (key := tuple(more)) not in self._solutions:
            self._solutions[key] = self._solution([*self._base, *more])
        return self._solutions[key]

    def _solution(self, ours: Sequence[str]) -> CondaSolution:
        chosen, builds = self._best(ours)
        from_pypi, notes = [], list(self._notes)
        found = {build.name: build for build in builds}
        for wish, choice in zip(self._wishes, chosen, strict=True):
            if choice is None and wish.is_python:
                from_pypi.append(_pypi_requirement(wish.asked))
                reason = "conda-forge has no build of that version that fits."
                notes.append(
                    Substitution(asked=_shown(wish.asked), used=f"PyPI's {from_pypi[-1]}", reason=reason)
                )
            elif (
                choice != wish.asked.text
                and wish.asked.text
                and (note := _departure(wish.asked, found.get(wish.asked.name)))
            ):
                notes.append(note)
        roots = {wish.asked.name for wish, choice in zip(self._wishes, chosen, strict=True) if choice}
        roots |= set(map(conda_name, ours))
        to_cpu = any(note.reason == ON_THE_CPU for note in notes)
        return CondaSolution(tuple(builds), frozenset(roots), tuple(from_pypi), tuple(notes), to_cpu)

    def _for_this_image(self, asked: Sequence[CondaSpec]) -> list[CondaSpec]:
        """Leave out what only another system or channel needs, and ask for torch's CPU build."""
        names = {spec.name for spec in asked}
        has_torch = names & {"pytorch", "pytorch-gpu"} or any(
            re.match(r"torch\b(?!-)", text) for text in self.spec.pypi
        )
        is_cpu_already = any(spec.name == "pytorch" and "cpu" in spec.build for spec in asked)
        to_cpu = has_torch and not self.gpu_builds and not is_cpu_already
        kept = []
        for spec in asked:
            reason = next(
                (why for pattern, why in _LEFT_OUT.items() if re.fullmatch(pattern, spec.name)), None
            )
            if (spec.name == f"sysroot_{self.platform}" and spec.version in (f"=={GLIBC}", f"{GLIBC}.*")) or (
                spec.name.startswith("kernel-headers_")
                and f"sysroot_{self.platform}={GLIBC}" in " ".join(self.spec.conda)
            ):
                reason = None
            if to_cpu and re.fullmatch(_FOR_GPUS, spec.name):
                reason = ON_THE_CPU
            if reason:
                self._notes.append(Substitution(asked=_shown(spec), reason=reason))
            elif to_cpu and spec.name in (*TORCH.values(), "pytorch-gpu") and "cpu" not in spec.build:
                name = spec.name.removesuffix("-gpu")
                kept.append(
                    CondaSpec(
                        text=f"{name} {spec.version or '*'} *cpu*",
                        name=name,
                        version=spec.version,
                        build="*cpu*",
                    )
                )
                if spec.build or name != spec.name:
                    self._notes.append(
                        Substitution(asked=_shown(spec), used="its CPU build", reason=ON_THE_CPU)
                    )
            else:
                kept.append(spec)
        return kept

    def _with_choices(self, asked: Sequence[CondaSpec], is_export: bool) -> list[_Wish]:
        pinned = [spec for spec in asked if spec.version or spec.build]
        texts = list({text for spec in pinned for text in (spec.text, _by_version(spec))})
        matches = dict(zip(texts, self.index.matches(texts, self.platform), strict=True))
        wishes = []
        for spec in asked:
            if spec not in pinned:
                wishes.append(_Wish(spec, (spec.text,)))
                continue
            choices: list[str | None] = [
                text for text in dict.fromkeys([spec.text, _by_version(spec)]) if matches[text]
            ]
            version = _pinned_version(spec)
            may_yield = bool(version) and (
                is_export or (spec.name.startswith("r-") and spec.version.startswith("=="))
            )
            is_python = False
            if spec.name in ("python", "r-base") and version and (may_yield or not choices):
                choices.append(f"{spec.name}={minor_version(version)}")
            elif spec.name.startswith("r-") and may_yield:
                choices += [f"{spec.name}<={version}", spec.name]
            elif may_yield or not choices:
                builds = matches[_by_version(spec)] or self.index.matches([spec.name], self.platform)[0]
                is_python = _is_python_project(spec, builds)
                if is_python and (choices or _is_on_pypi(spec)):
                    choices.append(None)
                elif may_yield:
                    choices, is_python = [*choices, *([spec.name] if builds else []), None], False
            wishes.append(_Wish(spec, tuple(choices) or (spec.text,), is_python))
        return wishes

    def _as_of(self, day: date) -> list[_Wish]:
        """Pin what the solver would have chosen on a day. The base system is newer, so libraries may have to yield."""
        specs = [wish.choices[0] for wish in self._wishes if wish.choices[0]]
        ours = set(map(conda_name, self._base))
        dated = [text for text in specs if text not in ours]
        try:
            builds = self.index.solve(dated, self.platform, as_of=day, cuda=self._cuda)
        except UnsolvableError:
            return self._versions_as_of(day, ours)
        asked = {wish.asked.name: wish for wish in self._wishes}
        wishes = [wish for wish in self._wishes if wish.choices[0] not in dated]
        for build in builds:
            if re.fullmatch(r"(sysroot|kernel-headers)_.*", build.name):
                continue
            version, own = f"{build.name}=={build.version}", asked.get(build.name)
            rest = (own.choices[0],) if own else (None,)
            # Only where a package that the author names departs from the date is that worth a note.
            spec = CondaSpec(
                text=version if own else "", name=build.name, version=f"=={build.version}", build=""
            )
            wishes.append(_Wish(spec, (build.spec, version, *rest)))
        return wishes

    def _versions_as_of(self, day: date, ours: Collection[str]) -> list[_Wish]:
        """A mirror may lack the builds of that day, and still have later builds of the same versions."""
        wishes = []
        for wish in self._wishes:
            if not (first := wish.choices[0]) or first in ours:
                wishes.append(wish)
                continue
            builds = self.index.matches([first], self.platform)[0]
            versions = [build.version for build in builds if not build.day or build.day <= day]
            if builds and not versions and wish.asked.name != "python":
                raise CheckError(f"conda-forge had no {first} on {day}.", "Choose a later day for --as-of.")
            pin = f"{wish.asked.name}=={versions[-1]}" if versions and not wish.asked.build else first
            wishes.append(_Wish(wish.asked.replace(text=""), (pin, first)))
        reason = (
            "The builds of that day do not fit together, so it chose only the versions that the files name."
        )
        self._notes.append(
            Substitution(asked=f"conda's packages of {day}", used="later builds", reason=reason)
        )
        return wishes

    def _solve(self, specs: Sequence[str | None], fixed: Sequence[str] = ()) -> list[Build]:
        try:
            return self.index.solve(list(filter(None, specs)), self.platform, cuda=self._cuda, fixed=fixed)
        except UnsolvableError as error:
            if self._cuda or "__cuda" not in error.message:
                raise
            # The files name a build for GPUs of something other than torch, which we have no stand-in for.
            with suppress(UnsolvableError):
                return self.index.solve(list(filter(None, specs)), self.platform, cuda=True, fixed=fixed)
            raise

    def _best(self, ours: Sequence[str]) -> tuple[list[str | None], list[Build]]:
        wishes = self._wishes
        best = [wish.choices[0] for wish in wishes]
        exact = [wish.asked.text for wish in wishes if _is_exact(wish.asked.build)]
        is_intact = self.spec.complete and not self._notes and all(text in best for text in exact)
        with suppress(UnsolvableError):
            fixed = exact if is_intact else []
            return best, self._solve([*ours, *(text for text in best if text not in fixed)], fixed)
        chosen = [wish.choices[-1] for wish in wishes]
        builds = self._solve([*ours, *chosen])

        def tighten(changes: Sequence[tuple[int, str]]) -> None:
            """Make as many of some changes as can be solved, halving the list when all of them cannot."""
            nonlocal builds
            trial = list(chosen)
            for position, choice in changes:
                trial[position] = choice
            try:
                builds = self.index.solve([*ours, *filter(None, trial)], self.platform, cuda=self._cuda)
                chosen[:] = trial
            except UnsolvableError:
                if len(changes) > 1:
                    tighten(changes[: len(changes) // 2])
                    tighten(changes[len(changes) // 2 :])

        # Versions matter more than builds, and Python's and R's packages more than the libraries below them.
        order = sorted(range(len(wishes)), key=lambda position: _rank(wishes[position]))
        options = [[choice for choice in wish.choices if choice] for wish in wishes]
        versions = [[choice for choice in found if not _NAMES_A_BUILD.search(choice)] for found in options]
        for candidates in (versions, options):
            for depth in range(3):
                changes = [
                    (position, candidates[position][depth])
                    for position in order
                    if depth < len(candidates[position])
                    and wishes[position].choices.index(candidates[position][depth])
                    < wishes[position].choices.index(chosen[position])
                ]
                if changes:
                    tighten(changes)
        return chosen, builds


def _rank(wish: _Wish) -> int:
    if wish.asked.name in ("python", "r-base"):
        return 0
    return 1 if wish.is_python or wish.asked.name.startswith("r-") else 2


def _is_exact(build: str) -> bool:
    return bool(build) and "*" not in build


def _pinned_version(spec: CondaSpec) -> str:
    found = re.fullmatch(r"==([^*,|]+)|([^*,|<>=!~]+)\.\*", spec.version)
    return (found[1] or found[2]) if found else ""


def _by_version(spec: CondaSpec) -> str:
    return f"{spec.name} {spec.version}".strip() if _is_exact(spec.build) else spec.text


def _shown(spec: CondaSpec) -> str:
    return " ".join(
        filter(
            None,
            [
                spec.name,
                _pinned_version(spec) or spec.version.strip("*"),
                (_is_exact(spec.build) and spec.build) or "",
            ],
        )
    )


def _is_python_project(spec: CondaSpec, builds: Sequence[Build]) -> bool:
    if spec.name in ("python", "python_abi", "blas"):
        return False
    return (
        "python" in builds[-1].depends if builds else spec.build.startswith("py") or spec.name in _PYPI_NAMES
    )


def _pypi_requirement(spec: CondaSpec) -> str:
    version = f"=={spec.version}" if spec.version[:1].isdigit() else spec.version.strip("*")
    return f"{_PYPI_NAMES.get(spec.name, spec.name)}{version}"


def _is_on_pypi(spec: CondaSpec) -> bool:
    project = _PYPI_NAMES.get(spec.name, spec.name)
    try:
        wanted = SpecifierSet(_pypi_requirement(spec).removeprefix(project))
    except InvalidSpecifier:
        return False
    return any(
        file.version and wanted.contains(file.version, prereleases=True) for file in index_files(project)
    )


def _departure(asked: CondaSpec, got: Build | None) -> Substitution | None:
    """How a solution differs from a pin that had to yield."""
    if got is None:
        return Substitution(asked=_shown(asked), reason="conda-forge has no build of it that fits.")
    if not f"{got.version}.".startswith(f"{_pinned_version(asked)}."):
        reason = "conda-forge has no build of that version that fits."
        return Substitution(asked=_shown(asked), used=f"{got.name} {got.version}", reason=reason)
    if _is_exact(asked.build) and got.build != asked.build:
        reason = "conda-forge has the same version in another build."
        return Substitution(asked=_shown(asked), used=f"build {got.build}", reason=reason)
    return None
