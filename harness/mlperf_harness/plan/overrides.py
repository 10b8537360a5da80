"""Change a plan's settings, and keep what follows from them in step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from pydantic import ValidationError

from mlperf_harness.errors import InputError
from mlperf_harness.limits import MIB
from mlperf_harness.model import Scalar
from mlperf_harness.plan.folder import Plan
from mlperf_harness.registry.workloads import Device, Numerics, Workload


@dataclass(frozen=True)
class Overrides:
    seed: int | None = None
    threads: int | None = None
    numerics: Numerics | None = None
    device: Device | None = None
    params: Mapping[str, Scalar] = field(default_factory=dict)

    def settings(self) -> dict[str, int | str]:
        given = {"seed": self.seed, "threads": self.threads, "numerics": self.numerics, "device": self.device}
        return {name: value for name, value in given.items() if value is not None}


def overridden(plan: Plan, overrides: Overrides, workload: Workload | None = None) -> Plan:
    for name in overrides.params.keys() - plan.recipe.params.keys():
        known = [*plan.recipe.params, "threads", "numerics", "device"]
        close = get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known)}."
        raise InputError(f"{plan.recipe.workload} has no parameter named {name!r}.", hint)
    try:
        changed = plan.changed(**overrides.settings(), params={**plan.recipe.params, **overrides.params})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]} cannot be {problem['input']!r}: {problem['msg']}.") from error
    return sized(changed, workload) if workload else changed


def sized(plan: Plan, workload: Workload) -> Plan:
    """Give an `outgrow_memory` workload as many files as its parameters and memory limit call for."""
    if not workload.outgrow_memory:
        return plan
    from mlperf_harness.storage.sizing import files_to_outgrow

    params, bounds = plan.recipe.params, plan.recipe.limits
    shape = [params.get(name) for name in ("record_bytes", "batch_size", "accelerators")]
    if len(numbers := [value for value in shape if type(value) is int and value > 0]) < 3:
        raise InputError(
            "`outgrow_memory` needs the params record_bytes, batch_size and accelerators, above 0."
        )
    files = files_to_outgrow(bounds.memory, *numbers)
    return plan.changed(
        params=params | {"files": files}, limits=bounds.replace(disk=files * numbers[0] + 64 * MIB)
    )
