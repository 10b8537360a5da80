"""Join what a workload adds, its `add` and `versions`, to the packages that its dependency file names."""

from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec
from mlperf_harness.registry.readers.agreement import conda_name, contradicted
from mlperf_harness.registry.readers.request import Environment, SpecRequest
from mlperf_harness.registry.readers.requirements import file_lines, project_of, read_requirements


def with_additions(environment: Environment, request: SpecRequest) -> Environment:
    for text in request.added.pip:
        try:
            is_named = not Requirement(text).url
        except InvalidRequirement:
            is_named = False
        if not is_named:
            raise InputError(f"`add.pip` takes a project's name, with any versions, and {text!r} is none.")
    versions: dict[str, tuple[str, ...]] = {}
    if request.versions:
        listing = replace(request, path=request.versions)
        for text in read_requirements(list(file_lines(request.versions)), listing).pypi:
            name, _, version = text.partition("==")
            if not version:
                raise InputError(
                    f"{request.versions} must hold lines such as numpy==2.1.3, and has {text!r}."
                )
            versions[project_of(name)] = (version,)
    specs = {key: _extended(spec, request, versions) for key, spec in environment.specs.items()}
    return environment.replace(specs=specs)


def _extended(spec: Spec, request: SpecRequest, versions: dict[str, tuple[str, ...]]) -> Spec:
    """A version gives way if the dependency file has come to rule it out."""
    added, conda = request.added, spec.conda
    if spec.pythons and "python" in map(conda_name, added.conda):  # it takes the place of our own choice
        spec, conda = spec.replace(pythons=()), tuple(text for text in conda if conda_name(text) != "python")
    spec = spec.replace(
        conda=(*conda, *added.conda),
        pypi=(*spec.pypi, *added.pip),
        complete=spec.complete and not added.pip and not added.conda,
    )
    overruled = set(map(project_of, contradicted(spec, versions)))
    held = {name: version for name, version in versions.items() if name not in overruled}
    return spec.replace(versions=held | spec.versions)
