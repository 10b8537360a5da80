"""`storage check` and `storage size`."""

from typing import Annotated

from pydantic import Field

from mlperf_harness.commands.arguments import (
    AnyPath,
    Names,
    as_path,
    listed,
    verb,
)
from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.check import StorageCheck, check_results
from mlperf_harness.mlperf_storage.editions import Regime
from mlperf_harness.mlperf_storage.recommend import CheckpointPlan, Recommendation, memory_bytes, recommend


@verb
def storage_check(
    path: AnyPath,
    *,
    edition: str | None = None,
    rules: Names = (),
    host_memory_limit: str | None = None,
    regime: Regime | None = None,
) -> StorageCheck:
    """Check MLPerf Storage results against the rules of their edition. `results` holds the table of figures."""
    limit = None if host_memory_limit is None else memory_bytes(host_memory_limit)
    return check_results(as_path(path), edition, listed(rules), limit, regime)


@verb
def storage_size(
    *,
    model: str,
    accelerators: Annotated[int, Field(ge=1, le=10**7)] | None = None,
    host_memory: Names,
    hosts: Annotated[int, Field(ge=1, le=10**6)] | None = None,
    accelerator_type: str | None = None,
    edition: str | None = None,
) -> Recommendation | CheckpointPlan:
    """Recommend the smallest dataset that rule 3.1.2 accepts, or the room that a model's checkpoints need."""
    if not (amounts := [memory_bytes(amount) for amount in listed(host_memory)]):
        raise InputError("host_memory names no amount.", "Write it like 32GB, 187.9GiB or 1.5TiB.")
    return recommend(model, accelerators, amounts, hosts, accelerator_type, edition)
