"""The conda-forge half of a lock: keep as much of each of the author's pins as can be solved."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import product

from packaging.utils import canonicalize_name

from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import Package, Spec, Substitution
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.registry.readers.agreement import conda_name
from mlperf_harness.registry.readers.request import SHELL
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.resolve import pins
from mlperf_harness.registry.resolve.index import Build, CondaIndex, CondaSpec, UnsolvableError, conda_index
from mlperf_harness.registry.resolve.pins import Pin
from mlperf_harness.registry.wheels import GLIBC

_OLD_NAMES = {"libstdcxx": "libstdcxx-ng", "libzlib": "zlib"}
_NAMES_A_BUILD = re.compile(r"[^=<>!~,]=+[^=,]+=\w")
_LATER_DAYS = (30, 90, 180, 365, 730)


def base_system(platform: Platform, names: Collection[str]) -> list[str]:
    """What every image has beside the packages of these names: the C library, the libraries that manylinux
    wheels take for granted, and time zones. R starts through a shell script, whatever `shell` says."""
    # Old environments have two of the libraries under their old names.
    libraries = [old if old in names else new for new, old in _OLD_NAMES.items()]
    tools = [*SHELL, "diffutils", "perl", "which"] if {"bash", "r-base"}.intersection(names) else []
    return [f"sysroot_{platform}={GLIBC}", *libraries, "tzdata", *tools]


def solve_conda(specs: Sequence[str], platform: Platform) -> list[Package]:
    """Solve specs just as they are written."""
    with conda_index() as index:
        return [build.package for build in index.solve(specs, platform)]


@dataclass(frozen=True)
class CondaSolution:
    builds: tuple[Build, ...]
    roots: frozenset[str]
    """The packages that were asked for by name."""
    from_pypi: tuple[str, ...] = ()
    """Requirements for the projects that conda-forge lacks in the author's version."""
    substitutions: tuple[Substitution, ...] = ()

    @property
    def changed_to_cpu(self) -> bool:
        return any(note.reason == pins.ON_THE_CPU for note in self.substitutions)

    @property
    def python(self) -> str:
        """The solution's Python version in full, such as `3.12.4`."""
        return next(build.version for build in self.builds if build.name == "python")

    def beside(self, projects: Collection[str]) -> list[Package]:
        """The packages that are still needed when wheels provide some of the projects that they depend on."""
        by_name = {build.name: build for build in self.builds}
        replaced = {
            build.name
            for build in self.builds
            if "python" in build.depends and canonicalize_name(build.name.removesuffix("-base")) in projects
        }
        needed, pending = set(), list(self.roots)
        while pending:
            if (name := pending.pop()) in by_name and name not in needed:
                needed.add(name)
                pending += [other for other in by_name[name].depends if other not in replaced]
        return [build.package for build in self.builds if build.name in needed or not replaced]


class CondaSolver:
    """Solves one spec on one platform, perhaps several times, as the PyPI half adds packages."""

    def __init__(
        self, index: CondaIndex, spec: Spec, platform: Platform, as_of: date | None, gpu_builds: bool
    ) -> None:
        self.index, self._platform, self._cuda, self._is_complete = index, platform, gpu_builds, spec.complete
        asked = index.parse(spec.conda)
        for found in asked:
            if found.name == "python" and re.match(r"2(\.|$)|3\.[0-6](\.|$)", found.pinned_version):
                raise CheckError(
                    f"The files ask for Python {found.pinned_version}, and only 3.7 or later can be used.",
                    "Name 3.7 there, which runs nearly all code for 3.6. Or build an image and name it as `image`.",
                )
        exported = pins.is_export(asked) or spec.lock_file == "renv.lock"
        has_torch = "torch" in map(project_of, (*spec.pypi, *spec.pinned)) or any(
            found.name in ("pytorch", "pytorch-gpu") and not found.build.startswith("cpu") for found in asked
        )
        asked, self._notes = pins.for_the_image(asked, to_cpu=has_torch and not gpu_builds)
        self.is_export = exported
        self._base = base_system(platform, {found.name for found in asked})
        self._pins = pins.with_choices(asked, index, platform, exported=exported)
        self._solutions: dict[tuple[str, ...], CondaSolution] = {}
        if as_of and not exported:
            self._pins = self._as_of(as_of)

    def solve(self, more: Sequence[str] = ()) -> CondaSolution:
        """Solve the environment's conda packages.

        `more` are specs that the harness adds, to which the `--as-of` date does not apply.
        """
        if (key := tuple(more)) not in self._solutions:
            self._solutions[key] = self._solution([*self._base, *more])
        return self._solutions[key]

    def _solution(self, ours: Sequence[str]) -> CondaSolution:
        chosen, builds = self._best(ours)
        found = {build.name: build for build in builds}
        roots, from_pypi, notes = set(map(conda_name, ours)), [], list(self._notes)
        for pin, choice in zip(self._pins, chosen, strict=True):
            if pin.asked is None:
                continue
            if choice:
                roots.add(pin.asked.name)
            # Packages that are built against conda's torch do not load under PyPI's.
            is_needed_torch = pin.asked.name == "pytorch" and "pytorch" in found
            if choice is None and pin.on_pypi and not is_needed_torch and pins.is_on_pypi(pin.asked):
                from_pypi.append(pin.on_pypi)
                notes = [note for note in notes if not note.asked.startswith(f"{pin.asked.name} ")]
                used = f"PyPI's {pin.on_pypi}"
                notes.append(Substitution(asked=pin.asked.shown, used=used, reason=pins.NO_SUCH_VERSION))
            elif choice != pin.asked.text and (note := pins.departure(pin.asked, found.get(pin.asked.name))):
                notes.append(note)
        return CondaSolution(tuple(builds), frozenset(roots), tuple(from_pypi), tuple(notes))

    def _as_of(self, day: date) -> list[Pin]:
        """Pin what the solver would have chosen on a day. The base system is newer, so libraries may yield."""
        ours = set(map(conda_name, self._base))
        dated = {
            pin.asked.name: first
            for pin in self._pins
            if pin.asked and (first := pin.choices[0]) and first not in ours
        }
        found = [pin for pin in self._pins if not pin.asked or pin.asked.name not in dated]
        for build in self._solve_as_of(dated, day):
            version = f"{build.name}=={build.version}"
            if build.name in dated:
                asked = CondaSpec(text=version, name=build.name, version=f"=={build.version}", build="")
                found.append(Pin(asked, (build.spec, version, dated[build.name])))
            elif not pins.is_c_library(build.name):
                found.append(Pin(None, (build.spec, version, None)))
        return found

    def _solve_as_of(self, specs: Mapping[str, str], day: date) -> list[Build]:
        """A mirror may lack some builds of a day. The earliest later day on which they fit is then taken, with
        the first day's versions for as many as possible of the packages that the files name."""
        texts = list(specs.values())
        with suppress(UnsolvableError):
            return self.index.solve(texts, self._platform, as_of=day, cuda=self._cuda)
        newest = {}
        for (name, text), builds in zip(
            specs.items(), self.index.matches(texts, self._platform), strict=True
        ):
            if versions := [build.version for build in builds if not build.day or build.day <= day]:
                newest[name] = versions
            elif builds and name != "python":
                raise CheckError(f"conda-forge had no {text} on {day}.", "Choose a later day for --as-of.")
        builds = self._solve_or_explain(texts)  # which raises if the day is not to blame
        ceilings = [f"{name}<={versions[-1]}" for name, versions in newest.items()]
        for wanted, days in product(([*texts, *ceilings], texts), _LATER_DAYS):
            solve = partial(
                self.index.solve, platform=self._platform, as_of=day + timedelta(days), cuda=self._cuda
            )
            with suppress(UnsolvableError):
                builds = solve(wanted)
                for ceiling in (ceiling for ceiling in ceilings if ceiling not in wanted):
                    with suppress(UnsolvableError):
                        builds, wanted = solve([*wanted, ceiling]), [*wanted, ceiling]
                break
        reason = "The builds that conda-forge has of that day do not fit together."
        used = f"builds from up to {max(build.day or day for build in builds)}"
        self._notes.append(Substitution(asked=f"conda's builds of {day}", used=used, reason=reason))
        for build in builds:
            if build.version not in (versions := newest.get(build.name, [build.version])):
                asked, used = f"{build.name} {versions[-1]}", f"{build.name} {build.version}"
                self._notes.append(Substitution(asked=asked, used=used, reason=reason))
        return builds

    def _solve(self, specs: Sequence[str | None], fixed: Sequence[str] = ()) -> list[Build]:
        try:
            return self.index.solve(list(filter(None, specs)), self._platform, cuda=self._cuda, fixed=fixed)
        except UnsolvableError as error:
            if self._cuda or "__cuda" not in error.message:
                raise
            # The files name a build for GPUs of something other than torch, which we have no stand-in for.
            with suppress(UnsolvableError):
                return self.index.solve(list(filter(None, specs)), self._platform, cuda=True, fixed=fixed)
            raise

    def _solve_or_explain(self, specs: Sequence[str]) -> list[Build]:
        """The solver's own account often names only one side of a conflict."""
        try:
            return self._solve(specs)
        except UnsolvableError as error:
            self._require_builds(specs)
            if len(sides := self._conflict([], list(specs))) < 2:
                raise
            raise UnsolvableError(
                f"{' and '.join(sides)} cannot be installed together. {error.message}"
            ) from error

    def _require_builds(self, specs: Sequence[str]) -> None:
        """Name every spec that nothing matches, where the solver stops at the first."""
        found = zip(specs, self.index.matches(specs, self._platform), strict=True)
        if not (missing := list(dict.fromkeys(text for text, builds in found if not builds))):
            return
        named = []
        for text, builds in zip(
            missing, self.index.matches(list(map(conda_name, missing)), self._platform), strict=True
        ):
            named.append(
                f"{text} (its versions go from {builds[0].version} to {builds[-1].version})"
                if builds
                else text
            )
        raise UnsolvableError(
            f"For {self._platform}, conda-forge has no {', no '.join(named)}.",
            "Name another version, or take the package out. A project of PyPI's goes under `pip:`.",
        )

    def _conflict(self, kept: list[str], suspects: list[str]) -> list[str]:
        """The fewest suspects that cannot be solved beside `kept`, found by halving (Junker's QuickXplain)."""
        if kept:
            try:
                self._solve(kept)
            except UnsolvableError:
                return []
        if len(suspects) < 2:
            return suspects
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        of_second = self._conflict([*kept, *first], second)
        return [*self._conflict([*kept, *of_second], first), *of_second]

    def _best(self, ours: Sequence[str]) -> tuple[list[str | None], list[Build]]:
        """A choice for each pin, and the builds that they give."""
        best = [pin.choices[0] for pin in self._pins]
        exact = [pin.asked.text for pin in self._pins if pin.asked and pin.asked.is_exact]
        is_intact = self._is_complete and not self._notes and all(text in best for text in exact)
        with suppress(UnsolvableError):
            fixed = exact if is_intact else []
            return best, self._solve([*ours, *(text for text in best if text not in fixed)], fixed)
        chosen = [pin.choices[-1] for pin in self._pins]
        builds = self._solve_or_explain([*filter(None, chosen), *ours])

        def tighten(changes: Sequence[tuple[int, str]]) -> None:
            """Make as many of some changes as can be solved, halving the list when all of them cannot."""
            nonlocal builds
            trial = [dict(changes).get(position, choice) for position, choice in enumerate(chosen)]
            try:
                builds = self.index.solve([*ours, *filter(None, trial)], self._platform, cuda=self._cuda)
                chosen[:] = trial
            except UnsolvableError:
                if len(changes) > 1:
                    tighten(changes[: len(changes) // 2])
                    tighten(changes[len(changes) // 2 :])

        # Every version matters more than any build, so the builds are tried last.
        ranked = sorted(enumerate(self._pins), key=lambda entry: entry[1].rank)
        for with_builds, depth in ((False, 0), (False, 1), (False, 2), (False, 3), (True, 0)):
            changes = []
            for position, pin in ranked:
                options = [
                    text for text in pin.choices if text and (with_builds or not _NAMES_A_BUILD.search(text))
                ]
                if options[depth:] and pin.choices.index(options[depth]) < pin.choices.index(
                    chosen[position]
                ):
                    changes.append((position, options[depth]))
            if changes:
                tighten(changes)
        return chosen, builds
