"""Recommend a dataset size that rule 3.1.2 accepts, or the room that checkpoints need."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import GIB
from mlperf_harness.mlperf_storage.editions import EDITIONS, Edition, edition_named
from mlperf_harness.mlperf_storage.workloads import (
    ACCELERATOR_GIB,
    CACHE_MULTIPLE,
    CHECKPOINTS,
    DENSITY_FLOOR,
    LANGUAGE_MODELS,
    MODELS,
    SUBSET_PROCESSES,
)
from mlperf_harness.registry.sizing import required_files

_AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,30})?) *(?:([kmgt])i?b?)?")
_LEAST_BYTES, _MOST_BYTES = 2**20, 2**50


class Recommendation(Model):
    edition: str
    model: str
    accelerators: int
    batch_size: int
    hosts: int
    total_memory_gib: float
    files_by_steps: int
    files_by_memory: int
    binding: str
    required_files: int
    dataset_bytes: int
    warnings: tuple[str, ...]


class CheckpointPlan(Model):
    edition: str
    model: str
    accelerators: int
    subset: bool
    hosts: int
    total_memory_gib: float
    checkpoint_gib: float
    checkpoints: int
    dataset_bytes: int
    """Of all the checkpoints together."""
    must_clear_caches: bool
    warnings: tuple[str, ...]


def memory_bytes(amount: str) -> int:
    """A host's memory. `GB` means GiB here, as it does to DLIO, cgroups and memory modules."""
    if match := _AMOUNT.fullmatch(amount.strip().lower()):
        size = math.ceil(Fraction(match[1]) * 1024 ** " kmgt".index(match[2] or "g"))
        if _LEAST_BYTES <= size <= _MOST_BYTES:
            return int(size)
    raise InputError(
        f"{amount!r} is not a host's memory, from 1MiB to 1024TiB.", "Write it like 32GB, 187.9GiB or 1.5TiB."
    )


def recommend(
    model: str,
    accelerators: int | None,
    host_memory: Sequence[int],
    hosts: int | None = None,
    accelerator_type: str | None = None,
    edition: str | None = None,
) -> Recommendation | CheckpointPlan:
    """Size the dataset or the checkpoints of a planned run.

    `host_memory` has the bytes of each host, or one amount that all `hosts` have.
    """
    hosts = hosts or len(host_memory)
    if len(host_memory) not in (1, hosts):
        raise InputError(
            f"There are {hosts} hosts and {len(host_memory)} amounts of memory.",
            "Give --host-memory once for equal hosts, or once for each host.",
        )
    model, accelerator_type = model.lower(), accelerator_type and accelerator_type.lower()
    applied = _edition(model, accelerator_type, edition)
    total = sum(host_memory) * (hosts // len(host_memory))
    if model in LANGUAGE_MODELS:
        return _checkpoint_plan(applied, model, accelerators, accelerator_type, hosts, total)
    if accelerators is None:
        raise InputError(f"The size of {model}'s dataset depends on the accelerators.", "Add --accelerators.")
    shape, *others = MODELS[model].shapes(accelerator_type)
    if others:
        raise InputError(
            f"The batch size of {model} depends on the accelerator.",
            f"Add --accelerator-type {' or '.join(applied.accelerators)}.",
        )
    required = required_files(shape, accelerators, total, applied.rounding)
    uneven = f"Rule 3.3.6 will fail: {accelerators} accelerators do not divide evenly among {hosts} hosts."
    return Recommendation(
        edition=applied.name,
        model=model,
        accelerators=accelerators,
        batch_size=shape.batch_size,
        hosts=hosts,
        total_memory_gib=round(total / GIB, 2),
        files_by_steps=required.by_steps,
        files_by_memory=required.by_memory,
        binding=required.binding,
        required_files=required.files,
        dataset_bytes=math.ceil(required.files * shape.samples_per_file * shape.record_bytes),
        warnings=(uneven,) if accelerators % hosts else (),
    )


def _checkpoint_plan(
    edition: Edition,
    name: str,
    accelerators: int | None,
    accelerator_type: str | None,
    hosts: int,
    memory: int,
) -> CheckpointPlan:
    """Without a number of accelerators, it is the one that CLOSED requires."""
    model = LANGUAGE_MODELS[name]
    processes = accelerators or model.processes
    subset = processes == SUBSET_PROCESSES < model.processes and not edition.has_checker
    gib = model.subset_gib if subset else model.checkpoint_gib
    least = min(
        ACCELERATOR_GIB[each] for each in ([accelerator_type] if accelerator_type else edition.accelerators)
    )
    warnings = []
    if processes != model.processes and not subset:
        warnings.append(
            f"Rule 4.6.1 will fail in CLOSED, which needs {model.processes} accelerators for {name}."
        )
        if processes % model.replica:
            warnings.append(f"Rule 4.6.4 will fail in OPEN, which needs a multiple of {model.replica}.")
    if processes <= DENSITY_FLOOR * hosts:
        warnings.append(f"Rule 4.6.2 asks for more than {DENSITY_FLOOR} accelerators on each host in CLOSED.")
    if processes * least < gib:
        warnings.append(
            f"Rule 4.3.4 will fail: {processes} accelerators of {least} GiB cannot hold a checkpoint."
        )
    return CheckpointPlan(
        edition=edition.name,
        model=name,
        accelerators=processes,
        subset=subset,
        hosts=hosts,
        total_memory_gib=round(memory / GIB, 2),
        checkpoint_gib=round(gib, 2),
        checkpoints=CHECKPOINTS,
        dataset_bytes=math.ceil(CHECKPOINTS * gib * GIB),
        must_clear_caches=gib * GIB < CACHE_MULTIPLE * memory,
        warnings=tuple(warnings),
    )


def _models(edition: Edition) -> tuple[str, ...]:
    return (*edition.models, *(LANGUAGE_MODELS if "checkpointing" in edition.kinds else ()))


def _edition(model: str, accelerator_type: str | None, name: str | None) -> Edition:
    """The one that is named, or the latest that has this workload."""
    candidates = list(EDITIONS.values()) if name is None else [edition_named(name)]
    for edition in reversed(candidates):
        if model in _models(edition) and accelerator_type in (None, *edition.accelerators):
            return edition
    raise InputError(
        f"{'No edition has' if name is None else f'Edition {name} has no'} {model!r}"
        + (f" on {accelerator_type!r}." if accelerator_type else "."),
        " ".join(
            f"{e.name} has {', '.join(_models(e))} on {' or '.join(e.accelerators)}." for e in candidates
        ),
    )
