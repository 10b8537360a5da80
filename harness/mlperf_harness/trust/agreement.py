"""When two runs agree, and when we promise that they will."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping

from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.report import DatasetRecord, Report
from mlperf_harness.trust.outputs import stated_changes

_EMPTY = hashlib.sha256().hexdigest()


def is_portable(numerics: str, platform: Platform) -> bool:
    """Whether every library is held to the kernels that all x86-64 CPUs with AVX2 share."""
    return (numerics, platform) == ("portable", "linux-64")


def why_bits_may_differ(first: Report, second: Report) -> Iterator[str]:
    """Yield each reason why two runs may give different bits. Equal bits are promised if there is none."""
    if first.execution_digest != second.execution_digest:
        yield "their recipes differ"
    if first.image.platform != second.image.platform:
        yield f"one ran on {first.image.platform}, and the other on {second.image.platform}"
    elif not is_portable(first.numerics, first.image.platform):
        yield f"{first.numerics} numerics on {first.image.platform} depend on the CPU"
    if "cuda" in (first.device, second.device):
        yield "a GPU does not always repeat its bits"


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
    given |= dict.fromkeys(recipe.given_digests, "a copy of an output that was taken on trust")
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
