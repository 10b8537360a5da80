"""Take the CPU build of torch and its companions in place of PyPI's, which brings gigabytes of CUDA.

The first choice is conda-forge's build of the same version, which any reviewer can fetch. The second is the
`+cpu` wheel on an index that the user has configured. Without either, PyPI's own wheel stays.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import unquote

from mlperf_harness.containers.indexes import EXTRA_INDEX, extra_indexes, index_files
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import Package, Spec, Substitution
from mlperf_harness.host.console import human_bytes
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.resolve.conda import CondaSolver
from mlperf_harness.registry.resolve.index import UnsolvableError
from mlperf_harness.registry.resolve.pins import ON_THE_CPU, TORCH
from mlperf_harness.registry.resolve.pypi import Target
from mlperf_harness.registry.wheels import minor_version

CUDA_WHEEL = re.compile(
    r"nvidia-(cublas|cuda|cudnn|cufft|cufile|curand|cusolver|cusparse|cusparselt|nccl|nvjitlink|nvshmem|nvtx)(-.*)?"
    r"|cuda-(bindings|pathfinder|toolkit)|(pytorch-)?triton(-rocm)?"
)
_LOCAL_VERSION = r"(?<=\d)\+(cpu|cu\d+|rocm[\d.]+|xpu)[\w.]*"
_TRIED_RELEASES = 4

Solve = Callable[[Spec, Collection[str]], list[Package]]
"""Chooses the wheels of a spec, leaving some projects out."""


@dataclass(frozen=True)
class Wheels:
    packages: Sequence[Package]
    conda: tuple[str, ...] = ()
    """Specs of the conda packages that stand in for wheels."""
    substitutions: tuple[Substitution, ...] = ()
    changed_to_cpu: bool = False
    lacks_cpu_build: bool = False


def with_torch_by_version(spec: Spec) -> tuple[Spec, list[str]]:
    """A spec that names torch's versions and not its builds, and the builds that it did name."""
    sources, pypi = dict(spec.sources), list(spec.pypi)
    for address, source in spec.sources.items():
        wheel = re.search(rf"://.*/({'|'.join(TORCH)})-([^/-]+)-[^/]+\.whl$", unquote(address))
        if wheel:
            del sources[address]
            pypi.append(f"{wheel[1]}=={wheel[2]}" + (f"; {source.marker}" if source.marker else ""))
    listed = [
        *pypi,
        *spec.pinned,
        *spec.constraints,
        *(f"{k}=={v}" for k, found in spec.versions.items() for v in found),
    ]
    named = [
        text.partition(";")[0].strip()
        for text in listed
        if project_of(text) in TORCH and re.search(_LOCAL_VERSION, text)
    ]

    def plain(texts: Sequence[str]) -> tuple[str, ...]:
        return tuple(
            re.sub(_LOCAL_VERSION, "", text) if project_of(text) in TORCH else text for text in texts
        )

    changed = spec.replace(
        sources=sources,
        pypi=plain(pypi),
        pinned=plain(spec.pinned),
        constraints=plain(spec.constraints),
        versions={
            name: tuple(sorted({version.partition("+")[0] for version in found})) if name in TORCH else found
            for name, found in spec.versions.items()
        },
        hashes={name: found for name, found in spec.hashes.items() if name not in map(project_of, named)},
        private=tuple(name for name in spec.private if name not in TORCH),
    )
    return changed, list(dict.fromkeys(named))


def cpu_wheels(named: Sequence[str], conda: CondaSolver, target: Target, spec: Spec, solve: Solve) -> Wheels:
    """Solve a spec's wheels, with CPU builds in place of PyPI's torch where there are any.

    `spec` and `named` are as `with_torch_by_version` gives them.
    """
    lean = _without_cuda(spec) if "torch" in map(project_of, (*spec.pypi, *spec.pinned)) else spec
    packages = solve(lean, ())
    family = [package for package in packages if package.name in TORCH]
    if family and "pytorch" in (build.name for build in conda.solve().builds):
        return _beside_conda_torch(spec, packages, family, conda)
    if "torch" not in (package.name for package in family):
        return Wheels(packages if lean == spec else solve(spec, ()))
    has_cuda = target.platform == "linux-64" or any(
        CUDA_WHEEL.fullmatch(package.name) for package in packages
    )
    if not has_cuda or all("+cpu" in package.version for package in family):
        found: Wheels | None = Wheels(packages)
    else:
        ways = [_from_conda_forge, _from_extra_index]
        if any("+cpu" in text for text in named):  # that is the author's very wheel
            ways.reverse()
        found = next(filter(None, (way(lean, family, solve, conda, target) for way in ways)), None)
    if found is None:
        return _as_on_pypi(solve(spec, ()), named)
    as_written = {project_of(text): text for text in named}
    notes = [
        note.replace(asked=as_written.get(project_of(note.asked), note.asked)) for note in found.substitutions
    ]
    if not notes:
        notes = [
            Substitution(asked=text, used="its CPU build", reason=ON_THE_CPU)
            for text in named
            if "+cpu" not in text
        ]
    if dropped := sorted(
        {*map(project_of, (*spec.pypi, *spec.pinned))} - {*map(project_of, (*lean.pypi, *lean.pinned))}
    ):
        notes += [Substitution(asked=name, reason=ON_THE_CPU) for name in dropped]
    return replace(found, substitutions=tuple(notes), changed_to_cpu=bool(notes))


def _beside_conda_torch(
    spec: Spec, packages: Sequence[Package], family: Sequence[Package], conda: CondaSolver
) -> Wheels:
    """Take torch's companions from conda-forge too, since PyPI's are compiled against PyPI's torch and CUDA."""
    version = next(build.version for build in conda.solve().builds if build.name == "pytorch")
    specs, notes, packages = [f"pytorch =={version}"], [], list(packages)
    pinned = {project_of(text) for text in (*spec.pypi, *spec.pinned) if "==" in text} | spec.versions.keys()
    for package in (package for package in family if package.name != "torch"):
        asked = f"{package.name} {package.version}" if package.name in pinned else package.name
        reason = f"conda-forge has no build of it for its torch {version}, under which its compiled parts may not load."
        note = Substitution(asked=asked, used="PyPI's wheel", reason=reason)
        # Another minor release of a companion belongs to another torch, and that is a conflict to report.
        wanted = (
            [f"=={package.version}", f"{minor_version(package.version)}.*"]
            if package.name in pinned
            else ["*"]
        )
        for text in (f"{package.name} {versions} *cpu*" for versions in wanted):
            with suppress(UnsolvableError):
                [build] = (
                    build for build in conda.solve([*specs, text]).builds if build.name == package.name
                )
                note = Substitution(
                    asked=asked, used=f"conda-forge's CPU build of {build.version}", reason=ON_THE_CPU
                )
                specs.append(text)
                packages.remove(package)
                break
        notes.append(note)
    return Wheels(packages, tuple(specs), tuple(notes), changed_to_cpu=len(specs) > 1)


def _without_cuda(spec: Spec) -> Spec:
    def kept(texts: Sequence[str]) -> tuple[str, ...]:
        return tuple(text for text in texts if not CUDA_WHEEL.fullmatch(project_of(text)))

    # torch's metadata may still bring them, and then in other versions than the hashes are for.
    hashes = {name: found for name, found in spec.hashes.items() if not CUDA_WHEEL.fullmatch(name)}
    return spec.replace(pypi=kept(spec.pypi), pinned=kept(spec.pinned), hashes=hashes)


def _solve_without_cuda(spec: Spec, solve: Solve) -> list[Package]:
    """The second pass also loses what only CUDA's wheels needed."""
    cuda = [package.name for package in solve(spec, ()) if CUDA_WHEEL.fullmatch(package.name)]
    return solve(spec, cuda)


def _from_conda_forge(
    spec: Spec, family: Sequence[Package], solve: Solve, conda: CondaSolver, target: Target
) -> Wheels | None:
    python = f"py{minor_version(target.python).replace('.', '')}"
    builds = conda.index.matches([f"{TORCH[package.name]} * *cpu*" for package in family], target.platform)
    offered = {
        package.name: {build.version for build in found if re.search(rf"{python}(?!\d)", build.build)}
        & {*spec.versions.get(package.name, (build.version for build in found))}
        for package, found in zip(family, builds, strict=True)
    }
    for _ in range(_TRIED_RELEASES):
        if not all(offered.values()):
            return None
        # Held as constraints even where a lock file pins them, which an override would ignore.
        held = spec.replace(
            versions=spec.versions | {name: tuple(sorted(found)) for name, found in offered.items()}
        )
        try:
            packages = _solve_without_cuda(held, solve)
        except CheckError:
            return None
        versions = {p.name: p.version.partition("+")[0] for p in packages if p.name in offered}
        if any(version not in offered[name] for name, version in versions.items()):
            return None
        # The generic build uses OpenBLAS, whose kernels can be pinned, and is far smaller than MKL's.
        for torch_build in ("cpu_generic*", "*cpu*"):
            specs = tuple(
                f"{TORCH[name]} =={version} {torch_build if name == 'torch' else '*cpu*'}"
                for name, version in versions.items()
            )
            with suppress(UnsolvableError):
                conda.solve(specs)
                notes = (
                    Substitution(
                        asked=f"{name} {version}",
                        used=f"conda-forge's CPU build of {version}",
                        reason=ON_THE_CPU,
                    )
                    for name, version in versions.items()
                )
                return Wheels(
                    [package for package in packages if package.name not in versions], specs, tuple(notes)
                )
        offered["torch"].discard(versions["torch"])
    return None


def _from_extra_index(
    spec: Spec, family: Sequence[Package], solve: Solve, conda: CondaSolver, target: Target
) -> Wheels | None:
    wanted = {package.name: f"{package.version.partition('+')[0]}+cpu" for package in family}
    if not extra_indexes() or any(
        version not in (f.version for f in index_files(name)) for name, version in wanted.items()
    ):
        return None
    held = spec.replace(
        pinned=tuple(text for text in spec.pinned if project_of(text) not in wanted),
        pypi=(*spec.pypi, *(f"{name}=={version}" for name, version in wanted.items())),
        hashes={name: found for name, found in spec.hashes.items() if name not in wanted},
    )
    notes = (
        Substitution(asked=name, used=f"{name} {version}", reason=ON_THE_CPU)
        for name, version in wanted.items()
    )
    with suppress(CheckError):
        return Wheels(solve(held, ()), substitutions=tuple(notes))
    return None


def _as_on_pypi(packages: Sequence[Package], named: Sequence[str]) -> Wheels:
    version = next(package.version for package in packages if package.name == "torch")
    size = sum(
        package.bytes for package in packages if package.name in TORCH or CUDA_WHEEL.fullmatch(package.name)
    )
    note = Substitution(
        asked=" and ".join(named) or f"torch {version}",
        used=f"PyPI's torch {version}, which with CUDA is a download of {human_bytes(size)}",
        reason="conda-forge has no CPU build of that version for this Python and platform."
        f" PyTorch's CPU index is used if {EXTRA_INDEX} names it.",
    )
    return Wheels(packages, substitutions=(note,), changed_to_cpu=bool(named), lacks_cpu_build=True)
