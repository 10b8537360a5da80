"""Which workloads a preset runs, at which profiles."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workloads import ProfileName

if TYPE_CHECKING:  # the command line imports this module as it starts
    from mlperf_harness.registry.load import Registry

Preset = Literal["smoke", "coverage", "max", "release"]
Case = tuple[str, ProfileName]
"""A workload and a profile."""

_PROFILES: dict[Preset, tuple[ProfileName, ...]] = {
    "smoke": ("min",),
    "coverage": ("min",),
    "max": ("max",),
    "release": ("min", "max"),
}


def cases(
    registry: "Registry", preset: Preset, names: Sequence[str] = (), suite: str | None = None
) -> list[Case]:
    """List the workloads and profiles that a preset runs.

    A workload that is named runs, whatever the preset would leave out.
    """

    def belongs(name: str) -> bool:
        workload = registry.workloads[name]
        return workload.public.status != "experimental" and (workload.starter or preset != "smoke")

    if not (selected := [name for name in registry.select(names, suite) if name in names or belongs(name)]):
        kind = "has `starter: true` and is" if preset == "smoke" else "is"
        raise InputError(f"No workload there {kind} past experimental.", "Name one with -w.")
    return [(name, profile) for profile in _PROFILES[preset] for name in selected]


def has_spread(registry: "Registry", preset: Preset, case: Case) -> bool:
    """Whether the preset repeats this case, to measure its spread."""
    name, profile = case
    is_bearing = registry.workload(name).public.status == "performance-bearing"
    return is_bearing and (preset, profile) == ("release", "max")
