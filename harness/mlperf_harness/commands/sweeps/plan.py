"""From a profile's axes and the user's own to a list of jobs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, get_args

from mlperf_harness.commands.sweeps.axes import SETTINGS, Axes, parse_axis, parse_values, typed
from mlperf_harness.execution.session import Job
from mlperf_harness.execution.workloads import plan_workloads
from mlperf_harness.formats import limits
from mlperf_harness.formats.base import Scalar, value_digest
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.report import SweepGrid, SweepPoint
from mlperf_harness.formats.workloads import Device, ProfileName, Workload
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import Overrides, overridden, profile_of
from mlperf_harness.results.plan import Plan


@dataclass(frozen=True)
class SweepOptions:
    """What the command line adds to a profile, or replaces in it."""

    axes: Axes = field(default_factory=dict)
    """The seeds are among them, as `seed`."""
    repeat: int | None = None
    pinned: Overrides = field(default_factory=Overrides)


def parse_sweep_options(
    sweeps: Sequence[str] | Mapping[str, Sequence[Scalar] | Scalar],
    seeds: str | Sequence[int] | None,
    repeat: int | None,
    pinned: Overrides,
) -> SweepOptions:
    """Check and gather the options that shape a sweep.

    Axes and seeds come as text from the command line, and may come as values from Python.
    """
    if isinstance(sweeps, Mapping):
        given = [
            (name, (values,) if isinstance(values, Scalar) else tuple(values))
            for name, values in sweeps.items()
        ]
    else:
        given = [parse_axis(text, "--sweep") for text in sweeps]
    if seeds is not None:
        given.append(("seed", parse_values(seeds, "--seeds") if isinstance(seeds, str) else tuple(seeds)))
    axes: dict[str, tuple[Scalar, ...]] = {}
    for name, values in given:
        if not values:
            raise InputError(f"The axis {name} has no values.")
        if name in axes or name in pinned.settings():
            raise InputError(f"Two options give values for {name}.", "Give all of them in one: KEY=A,B.")
        axes[name] = values
    return SweepOptions(axes, repeat, pinned)


@dataclass(frozen=True)
class Sweep:
    """One workload's. A point is a value of each axis; its seeds and repetitions are its sample."""

    workload: Workload
    bases: Mapping[Device, Plan]
    """The plan that the points change, for each device, since a GPU has its own environment."""
    axes: Axes
    seeds: tuple[int, ...]
    repeat: int

    @property
    def base(self) -> Plan:
        return next(iter(self.bases.values()))

    @cached_property
    def id(self) -> str:
        """The digest that names this sweep.

        It leaves out `repeat` and the limits, so that raising either keeps the finished runs.
        """
        left_out = {"checkpoint", "limits", "title"}
        recipes = {d: plan.recipe.model_dump(mode="json", exclude=left_out) for d, plan in self.bases.items()}
        axes = {name: sorted(values) for name, values in self.axes.items()}
        return value_digest([recipes, axes, sorted(self.seeds)]).removeprefix("sha256:")[:16]

    @cached_property
    def jobs(self) -> list[Job]:
        """The sweep's jobs. They go in rounds, so that a machine which slows down over time slows every point alike."""
        points = [dict(zip(self.axes, values, strict=True)) for values in product(*self.axes.values())]
        plans = [(point, self._plan(point, seed)) for seed in self.seeds for point in points]
        grid = SweepGrid(axes=dict(self.axes), seeds=self.seeds, repeat=self.repeat)
        return [
            Job(plan, SweepPoint(sweep=self.id, axes=point, repetition=repetition, planned=grid))
            for repetition in range(1, self.repeat + 1)
            for point, plan in plans
        ]

    def _plan(self, point: Mapping[str, Any], seed: int) -> Plan:
        base = self.bases[point["device"]] if "device" in point else self.base
        params: dict[str, Any] = {
            name: (value,) if isinstance(base.recipe.params.get(name), tuple) else value
            for name, value in point.items()
            if name not in SETTINGS
        }
        changes = Overrides(seed, point.get("threads"), point.get("numerics"), params=params)
        return overridden(base, changes, self.workload)


def plan_sweeps(
    registry: Registry, names: Sequence[str], profile: ProfileName, options: SweepOptions
) -> list[Sweep]:
    """Plan a sweep of each named workload, or none at all if neither a profile nor the user asks for one.

    Every job is planned now, so that a bad point is refused before anything runs.
    """
    grids = {name: _grid(registry, name, profile, options) for name in names}
    declared = (profile_of(registry, name, profile).axes for name in names)
    if options.repeat is None and not any(declared) and all(grid == ({}, 1) for grid in grids.values()):
        return []
    runs = sum(math.prod(map(len, axes.values())) * repeat for axes, repeat in grids.values())
    if runs > limits.SWEEP_RUNS:
        raise InputError(
            f"That is {runs:,} runs, and the limit for one command is {limits.SWEEP_RUNS:,}.",
            "Use fewer values, seeds or repetitions.",
        )
    sweeps = [_sweep(registry, name, profile, options.pinned, *grid) for name, grid in grids.items()]
    for sweep in sweeps:
        _ = sweep.jobs
    return sweeps


def _grid(registry: Registry, name: str, profile: ProfileName, options: SweepOptions) -> tuple[Axes, int]:
    declared = profile_of(registry, name, profile)
    axes = {**declared.axes, **({"seed": declared.seeds} if declared.seeds else {}), **options.axes}
    if empty := [axis for axis, values in axes.items() if not values]:
        place = registry.place("workloads", name, "profiles", profile, "axes", empty[0])
        raise InputError(f"{place}: the axis {empty[0]} has no values.")
    free = {axis: values for axis, values in axes.items() if axis not in options.pinned.settings()}
    return free, options.repeat or declared.repeat


def _sweep(
    registry: Registry, name: str, profile: ProfileName, pinned: Overrides, axes: Axes, repeat: int
) -> Sweep:
    bases = {
        device: plan_workloads(registry, [name], profile, replace(pinned, device=device))[0]
        for device in _devices(axes.get("device", (pinned.device or "cpu",)))
    }
    recipe = next(iter(bases.values())).recipe
    examples = recipe.params | {setting: getattr(recipe, setting) for setting in ("seed", *SETTINGS)}
    checked = {}
    for axis, values in axes.items():
        example = examples.get(axis, ())
        one = next(iter(example), None) if isinstance(example, tuple) else example
        # `overridden` refuses a name that is unknown, and suggests a close one.
        checked[axis] = values if one is None else typed(axis, values, one)
    seeds = tuple(map(int, checked.pop("seed", (recipe.seed,))))
    return Sweep(registry.workload(name), bases, checked, seeds, repeat)


def _devices(values: Sequence[Any]) -> Iterator[Device]:
    for value in values:
        if value not in get_args(Device):
            raise InputError(f"device cannot be {value!r}.", f"It is {' or '.join(get_args(Device))}.")
        yield value
