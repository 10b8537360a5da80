"""Read a signed `reproduction.json` back."""

from pydantic import Field

from mlperf_harness.model import Model
from mlperf_harness.provenance.seal import Sealed
from mlperf_harness.reproduce.model import Comparison, Reproduction


class _Derived(Model):
    stated: bool = Field(False, validation_alias="passed", exclude=True)
    """The file's `passed` is taken in and dropped, since it follows from the verdicts."""


class _StoredComparison(Comparison, _Derived):
    pass


class _StoredReproduction(Reproduction, _Derived):
    results: tuple[_StoredComparison, ...]


def read_reproduction(sealed: Sealed) -> Reproduction:
    return sealed.read(_StoredReproduction, "reproduction.json")
