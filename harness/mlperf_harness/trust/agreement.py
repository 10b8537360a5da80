"""When two runs agree, and when we promise that they will."""

import hashlib
import math
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping

from mlperf_harness.formats.machine import Cpu
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.report import DatasetRecord, Report
from mlperf_harness.trust.outputs import stated_changes

_EMPTY = hashlib.sha256().hexdigest()

_CPU_TRAITS: Mapping[str, Callable[[Cpu], Hashable]] = {
    "vendor": lambda cpu: cpu.vendor,
    "instruction sets": lambda cpu: frozenset(cpu.instruction_sets),
    "L2 cache size": lambda cpu: frozenset(cache.bytes for cache in cpu.caches if cache.name == "L2"),
    "model": lambda cpu: cpu.model,
}
# What still follows the CPU under portable numerics: the packages, the trait that they go by, and how.
_UNPINNED = (
    ("jaxlib", "vendor", "may compile its code for the CPU at hand"),
    (
        "tensorflow([-_](cpu|base))?",
        "vendor",
        "uses approximate instructions that each vendor rounds its way",
    ),
    ("torch|mkl", "vendor", "takes some elementary functions from MKL, whose last bits follow the vendor"),
    (
        "(py)?torch|tensorflow([-_](cpu|base))?|onednn",
        "L2 cache size",
        "splits some products or convolutions by that size",
    ),
    ("numba|onnxruntime|(lib|py-)?opencv.*|(lib)?faiss.*", "instruction sets", "chooses its kernels by them"),
    (r"(gcc|gxx|gfortran)_impl_linux-64|clang", "instruction sets", "may compile code for them"),
)


def is_portable(numerics: str, platform: Platform) -> bool:
    """Whether every library is held to the kernels that all x86-64 CPUs with AVX2 share."""
    return (numerics, platform) == ("portable", "linux-64")


def why_bits_may_differ(
    first: Report, second: Report, packages: Collection[str] | None = None
) -> Iterator[str]:
    """Yield each reason why two runs may give different bits. Equal bits are promised if there is none.

    `packages` names what is installed beside code that nobody has seen repeat. Leave it out for code that is known
    to, such as a registry's with reference runs: that needs no pins, and uses no kernel that escapes them.
    """
    platform = first.image.platform
    if first.execution_digest != second.execution_digest:
        yield "their recipes differ"
    if platform != second.image.platform:
        yield f"one ran on {platform}, and the other on {second.image.platform}"
    elif first.numerics == "native":
        yield "native numerics let each library choose its kernels by the CPU"
    elif not is_portable(first.numerics, platform):
        yield "both ran on Arm CPUs, where the libraries' kernels cannot be pinned"
    elif packages is not None:
        yield from _unpinned_libraries(first, second, packages)
    if "cuda" in (first.device, second.device):
        yield "a GPU does not always repeat its bits"
    if packages is not None and first.schema_ == "mlperf-edu/report/1":
        yield "a recipe of version 1 does not pin entropy, the number of cores or the order of folders"


def cpu_differences(first: Report, second: Report) -> list[str]:
    """In which of the traits that a library can go by the two runs' CPUs differ."""
    return [
        trait
        for trait, read in _CPU_TRAITS.items()
        if {read(host.cpu) for host in first.machine.hosts}
        != {read(host.cpu) for host in second.machine.hosts}
    ]


def _unpinned_libraries(first: Report, second: Report, packages: Collection[str]) -> Iterator[str]:
    traits = cpu_differences(first, second)
    if traits and second.image.origin == "existing":
        yield f"the CPUs differ in {traits[0]}, and no lock says which libraries an existing image holds"
    for pattern, trait, habit in _UNPINNED:
        if trait in traits and (
            names := sorted(name for name in packages if re.fullmatch(pattern, name.lower()))
        ):
            yield f"the CPUs differ in {trait}, and {names[0]} {habit}, which cannot be pinned"


def same_value(first: float | None, second: float | None) -> bool:
    """Whether two values are equal, but for the rounding in which two hosts' sums may differ."""
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=1e-12)


def within(first: float | None, second: float | None, tolerance: float) -> bool:
    """Whether two values differ by at most the tolerance.

    A missing value is within no tolerance. A tiny margin lets 0.3 be within 0.1 of 0.4, as it is on paper.
    """
    if first is None or second is None:
        return False
    return same_value(first, second) or abs(first - second) <= tolerance * (1 + 1e-9)


def changed_outputs(first: Mapping[str, str], second: Mapping[str, str]) -> list[str]:
    """The names whose digests differ, or that only one side has."""
    return sorted(name for name in {*first, *second} if first.get(name) != second.get(name))


def given_files(recipe: Recipe, used: Iterable[DatasetRecord] = ()) -> dict[str, str]:
    """Describe each file that a run was given, and the empty file, by its digest.

    Any command can write a copy of one, so an output with such a digest proves nothing.
    """
    weights = recipe.checkpoint.files if recipe.checkpoint else {}
    given = {file.sha256: f"a copy of the sealed file {name}" for name, file in recipe.code.items()}
    given |= {
        file.sha256: f"a copy of the data {i.id}/{file.name}" for i in recipe.inputs for file in i.files
    }
    given |= {file.sha256: f"a copy of the data {d.id}/{file.name}" for d in used for file in d.copies}
    given |= {sha256: f"a copy of the checkpoint {name}" for name, sha256 in weights.items()}
    for files in (recipe.given, *(recipe.part.on_trust.values() if recipe.part else ())):
        given |= dict.fromkeys(files.values(), "a copy of an output that was taken on trust")
    return given | {_EMPTY: "empty"}


def same_bits(first: Report, second: Report) -> bool:
    """Whether two reports state equal deterministic outputs and an equal headline metric.

    This is for reference runs, of which only the reports are kept.
    """
    return (
        bool(set(first.deterministic_outputs.values()) - {_EMPTY})
        and not stated_changes(first, second)
        and first.quality.metric == second.quality.metric
        and same_value(first.quality.value, second.quality.value)
    )
