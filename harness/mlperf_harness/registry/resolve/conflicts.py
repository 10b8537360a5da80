"""uv is told to leave out what conda's packages provide, so those versions are compared here."""

from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from mlperf_harness.formats.lock import Package, Spec
from mlperf_harness.registry.readers.agreement import conda_name
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.resolve.conda import CondaSolution
from mlperf_harness.registry.resolve.contents import Provided, parsed_requirements, wheel_requirements
from mlperf_harness.registry.resolve.pypi import ConflictError, Target
from mlperf_harness.registry.wheels import applies


class ReplacedByPipError(Exception):
    """pip would put another release in the place of a project that a conda lock file installs."""

    def __init__(self, project: str, message: str) -> None:
        super().__init__(message)
        self.project, self.message = project, message


def is_replaceable(project: str, provided: Provided) -> bool:
    """Whether the conda package is that project and no more, so that a wheel can take its place."""
    return project == project_of(provided.package.removesuffix("-base"))


def fits(need: Requirement, provided: Provided) -> bool:
    try:
        return need.specifier.contains(
            Version(provided.version).base_version, prereleases=True
        ) or need.specifier.contains(provided.version, prereleases=True)
    except InvalidVersion:  # some conda builds write a version that cannot be compared
        return True


def require_compatible(
    spec: Spec,
    wheels: Sequence[Package],
    provided: Mapping[str, Provided],
    conda: CondaSolution,
    target: Target,
) -> None:
    """Check that the projects which conda provides satisfy the spec and the wheels.

    Raises ConflictError, naming who needs which version and who brings another. Raises ReplacedByPipError
    if that version is only a conda lock file's, on top of which pip installs without complaint.
    """
    if not provided:
        return
    needs, pinned = wheel_requirements(wheels), set(map(project_of, spec.pinned))
    askers: list[tuple[Package | None, Sequence[str]]] = [
        (None, (*spec.pypi, *spec.pinned, *spec.constraints))
    ]
    askers += [
        (wheel, needs[wheel.name]) for wheel in wheels if not spec.complete and wheel.name not in pinned
    ]
    for asker, texts in askers:
        for need in parsed_requirements(text for text in texts if project_of(text) in provided):
            found = provided[project_of(need.name)]
            if fits(need, found) or not applies(need.marker, target.python, target.platform):
                continue
            who = "The pip requirements ask for"
            if asker:
                top = next(_wanted_through(asker.name, needs, spec), asker.name)
                who = (
                    f"{asker.name} {asker.version}"
                    + (f", which {top} requires," if top != asker.name else "")
                    + " needs"
                )
            is_locked = spec.lock_file and found.package in map(conda_name, spec.conda)
            if is_locked and not spec.complete and is_replaceable(project_of(need.name), found):
                raise ReplacedByPipError(project_of(need.name), f"{who} {need.name}{need.specifier}")
            raise ConflictError(
                f"{who} {need.name}{need.specifier}, and {_bringer(found.package, spec, conda)} gives {found.version}.",
                f"Pin a version of {need.name} that suits both among the conda dependencies, or another release"
                f" of {asker.name if asker else need.name} among pip's.",
            )


def _wanted_through(project: str, needs: Mapping[str, Sequence[str]], spec: Spec) -> Iterator[str]:
    """The spec's own requirements that lead to a project, nearest first."""
    direct, lineage = {project_of(text) for text in spec.pypi}, [project]
    for name in lineage:  # which grows
        if name in direct:
            yield name
        lineage += [
            other for other, texts in needs.items() if other not in lineage and name in map(project_of, texts)
        ]


def _bringer(package: str, spec: Spec, conda: CondaSolution) -> str:
    written, lineage = {conda_name(text): text for text in spec.conda}, [package]
    for name in lineage:  # which grows
        if name in written:
            return f"the conda dependency {written[name]}" + (
                "" if name == package else f", through {package},"
            )
        lineage += [
            build.name for build in conda.builds if name in build.depends and build.name not in lineage
        ]
    return f"conda-forge's {package}"
