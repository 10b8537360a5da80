"""Turn an author's conda specs into choices that conda-forge can meet.

An exported environment or a lock file pins builds that conda-forge may not have, or that do not fit the
image's base system. Each such pin becomes a list of choices, from the very build down to the loosest that
will do.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from mlperf_harness.containers.indexes import index_files
from mlperf_harness.formats.lock import Substitution
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.registry.resolve.index import Build, CondaIndex, CondaSpec
from mlperf_harness.registry.wheels import GLIBC, minor_version

TORCH = {
    "torch": "pytorch",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "torchtext": "torchtext",
}
"""torch and its companions: conda-forge's name for each of PyPI's."""
ON_THE_CPU = "The run is on the CPU. `torch_build: original` keeps what the files name."
NO_SUCH_VERSION = "conda-forge has no build of that version that fits."

_PYPI_NAMES = {conda: pypi for pypi, conda in TORCH.items()} | {
    **{f"python-{name}": name for name in ("fastjsonschema", "flatbuffers", "librt", "lmdb", "xxhash")},
    "brotli-python": "brotli",
    "dask-core": "dask",
    "msgpack-python": "msgpack",
    "pyg": "torch-geometric",
    "pyqt": "pyqt5",
    "pytables": "tables",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
}
_ONLY_IN_EXPORTS = ("_libgcc_mutex", "_openmp_mutex", "ca-certificates", "ld_impl_linux-64")
_C_LIBRARY = r"(sysroot|kernel-headers)_linux-\w+"
_LEFT_OUT = {
    _C_LIBRARY: "The image has a C library of its own.",
    r"vc|vc14_runtime|vs20\d\d_runtime|ucrt|m2w64-.*|msys2-.*|win_inet_pton|wincertstore|pywin32.*|pywinpty|winpty"
    r"|libcxx(abi)?|appnope|python\.app|pyobjc.*|.*_(osx|win)-(arm)?64": "Only Windows or macOS needs it.",
    r"cpuonly|pytorch-mutex|pytorch-cuda|numpy-base|anaconda(-navigator)?|_anaconda_depends|_tflow_select"
    r"|intel-openmp|mkl_(fft|random)|mkl-service": "It belongs to another channel's packaging.",
}
_FOR_GPUS = (
    r"cudatoolkit(-dev)?|cudnn|nccl|cuda(-.*)?|magma(-cuda\d+)?|libmagma.*|(torch)?triton|libtorch"
    r"|libcu(blas|dnn|dss|fft|file|rand|solver|sparse).*|libn(pp|vjitlink|vjpeg|vfatbin)"
)


@dataclass(frozen=True)
class Pin:
    """One conda package, and the specs that may stand for it."""

    asked: CondaSpec | None
    """None if no file names it, so that it may change without a word."""
    choices: tuple[str | None, ...]
    """Best first. None leaves it out of the conda packages."""
    on_pypi: str | None = None
    """The requirement that stands in if it is left out."""

    @property
    def rank(self) -> int:
        """How much it matters to keep this pin, with 0 for most.

        Python's and R's versions come first, then their packages', and then those of the libraries below.
        """
        name = self.asked.name if self.asked else ""
        if name in ("python", "r-base"):
            return 0
        return 1 if self.on_pypi or name.startswith("r-") else 2


def is_export(asked: Sequence[CondaSpec]) -> bool:
    """Whether a tool wrote the list, so that it pins much that its author never chose."""
    return any(spec.is_exact or (spec.name in _ONLY_IN_EXPORTS and spec.version) for spec in asked)


def is_c_library(name: str) -> bool:
    return bool(re.fullmatch(_C_LIBRARY, name))


def for_the_image(asked: Sequence[CondaSpec], *, to_cpu: bool) -> tuple[list[CondaSpec], list[Substitution]]:
    """Leave out what only another system or channel needs. With `to_cpu`, ask for torch's CPU build."""
    has_our_glibc = any(spec.name.startswith("sysroot_") and spec.pinned_version == GLIBC for spec in asked)
    kept, notes = [], []
    for spec in asked:
        reason = next((why for pattern, why in _LEFT_OUT.items() if re.fullmatch(pattern, spec.name)), None)
        if not spec.version and spec.name.startswith(("libcxx", "mkl", "intel-")):
            reason = None  # someone asked for it by hand, and conda-forge may well have it
        if to_cpu and re.fullmatch(_FOR_GPUS, spec.name):
            reason = ON_THE_CPU
        if reason and not (has_our_glibc and is_c_library(spec.name)):
            notes.append(Substitution(asked=spec.shown, reason=reason))
        elif to_cpu and spec.name in (*TORCH.values(), "pytorch-gpu") and not spec.build.startswith("cpu"):
            name = spec.name.removesuffix("-gpu")
            kept.append(spec.replace(text=f"{name} {spec.version or '*'} *cpu*", name=name, build="*cpu*"))
            if spec.build or name != spec.name:
                notes.append(Substitution(asked=spec.shown, used="its CPU build", reason=ON_THE_CPU))
        else:
            kept.append(spec)
    return kept, notes


def with_choices(
    asked: Sequence[CondaSpec], index: CondaIndex, platform: Platform, *, exported: bool
) -> list[Pin]:
    texts = list(
        {text for spec in asked if spec.version or spec.build for text in (spec.text, spec.by_version)}
    )
    matches = dict(zip(texts, index.matches(texts, platform), strict=True))
    r_base = next((spec.pinned_version for spec in asked if spec.name == "r-base"), "")
    # Builds for another R are set aside here, since the solver would need one try for each package.
    own_r = "".join(r_base.split(".")[:2])
    other_r = re.compile(rf"r(?!{own_r})\d\d")

    def offered(text: str) -> list[Build]:
        builds = matches[text] if text in matches else index.matches([text], platform)[0]
        return [build for build in builds if not other_r.match(build.build)]

    return [
        _pin(spec, offered, exported) if spec.text in matches else Pin(spec, (spec.text,)) for spec in asked
    ]


def _pin(spec: CondaSpec, offered: Callable[[str], list[Build]], exported: bool) -> Pin:
    found = [text for text in dict.fromkeys([spec.text, spec.by_version]) if offered(text)]
    version, is_r = spec.pinned_version, spec.name.startswith("r-")
    # CRAN's releases are built for only some versions of R, so an exact one may have to yield too.
    may_yield = version and (exported or (is_r and spec.version.startswith("==")))
    if found and not may_yield:
        return Pin(spec, tuple(found))
    if spec.name in ("python", "r-base"):
        return Pin(spec, (*found, f"{spec.name}={minor_version(version)}" if version else spec.text))
    builds = offered(spec.by_version) or offered(spec.name)
    if not is_r and _is_python_project(spec, builds) and (found or is_on_pypi(spec)):
        return Pin(spec, (*found, None), _pypi_name(spec) + _pypi_version(spec))
    if not may_yield:
        return Pin(spec, (spec.text,))  # the solver says what is wrong with it
    older = [text for text in [f"{spec.name}<={version}"] if offered(text)]
    newer = [f"{spec.name}<={build.version}" for build in offered(f"{spec.name}>{version}")[:1]]
    if not exported:
        return Pin(spec, (*found, *older, *newer, spec.name))
    return Pin(spec, (*found, *older, *newer, *([spec.name] if builds else []), None))


def _is_python_project(spec: CondaSpec, builds: Sequence[Build]) -> bool:
    if not builds:
        return spec.build.startswith("py") or spec.name in _PYPI_NAMES
    # A project is often split in two, of which `NAME-base` holds the code.
    return spec.name != "python_abi" and not {"python", f"{spec.name}-base"}.isdisjoint(builds[-1].depends)


def _pypi_name(spec: CondaSpec) -> str:
    return _PYPI_NAMES.get(spec.name, spec.name.removesuffix("-base"))


def _pypi_version(spec: CondaSpec) -> str:
    if (
        spec.pinned_version.count(".") >= 2
    ):  # only a pin without a wildcard can take a release that was yanked
        return f"=={spec.pinned_version}"
    return f"=={spec.version}" if spec.version[:1].isdigit() else spec.version.strip("*")


def is_on_pypi(spec: CondaSpec) -> bool:
    try:
        wanted = SpecifierSet(_pypi_version(spec))
    except InvalidSpecifier:
        return False
    return any(file.version and wanted.contains(file.version, True) for file in index_files(_pypi_name(spec)))


def departure(asked: CondaSpec, got: Build | None) -> Substitution | None:
    """How a solution differs from a pin that had to yield."""
    if got is None:
        return Substitution(asked=asked.shown, reason="conda-forge has no build of it that fits.")
    if asked.pinned_version and not f"{got.version}.".startswith(f"{asked.pinned_version}."):
        return Substitution(asked=asked.shown, used=f"{got.name} {got.version}", reason=NO_SUCH_VERSION)
    if asked.is_exact and got.build != asked.build:
        reason = "conda-forge has the same version in another build."
        return Substitution(asked=asked.shown, used=f"build {got.build}", reason=reason)
    return None
