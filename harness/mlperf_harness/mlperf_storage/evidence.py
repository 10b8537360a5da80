"""What DLIO and the submission tool record of a run, in one spelling for all editions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from itertools import takewhile
from typing import Any

from mlperf_harness.mlperf_storage.editions import Kind
from mlperf_harness.mlperf_storage.values import (
    Settings,
    at,
    count,
    exact,
    flag,
    items,
    moment,
    number,
    setting,
    settings_of,
    text,
    whole,
    word,
)

DATA_ARGUMENTS: Mapping[Kind, str] = {
    "training": "data_dir",
    "checkpointing": "checkpoint_folder",
    "vector_database": "storage_root",
    "kv_cache": "cache_dir",
}
_DF_HEADER = re.compile(r"^Filesystem .{1,200} Mounted on", re.MULTILINE)
_DF_ROW = re.compile(r"(?:%|-)\s{1,20}(/(?:.*\S)?)")


@dataclass(frozen=True)
class Transfer:
    """The mean of a run's checkpoint writes, or of its reads."""

    gib_per_second: float
    seconds: float | None


@dataclass(frozen=True)
class Summary:
    """DLIO's `summary.json`."""

    start: datetime | None = None
    end: datetime | None = None
    hosts: int | None = None
    accelerators: int | None = None
    files: int | None = None
    samples_per_file: int | None = None
    memory_slots: tuple[float, ...] = ()
    """`host_memory_GB`, in GiB; empty unless it is usable. Only the sum means anything: hosts share slots."""
    memory_problem: str = "host_memory_GB is missing"
    first_host_kib: int | None = None
    au: float | None = None
    au_verdict: str | None = None
    mib_per_second: float | None = None
    au_of_epochs: float | None = None
    samples_per_second_of_epochs: float | None = None
    """Both are worked out here, as the mean of the figures that the summary lists for each epoch."""
    trained: bool = False
    describes_hosts: bool = False
    names_model: bool = False
    counts_eval_files: bool = False
    epochs: int | None = None
    checkpoint_gib: float | None = None
    write: Transfer | None = None
    read: Transfer | None = None


@dataclass(frozen=True, eq=False)
class Config:
    """DLIO's workload settings, from `config.yaml` or from the metadata's copy."""

    model: str | None = None
    record_bytes: Fraction | None = None
    samples_per_file: int | None = None
    batch_size: int | None = None
    files: int | None = None
    step_seconds: float | None = None
    data_folder: str | None = None
    trains: bool = True
    keys: frozenset[str] = frozenset()
    """Those of its `dataset` section."""
    document: Any = None

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.document)


@dataclass(frozen=True)
class Overrides:
    """What was set on DLIO's command line."""

    settings: Settings
    """A key that was deleted has no value."""
    preset: str | None = None
    """The workload file that was chosen, such as `unet3d_h100`."""


@dataclass(frozen=True, eq=False)
class Metadata:
    """What the submission tool of editions 2.0 and 3.0 writes beside a run."""

    benchmark: str | None = None
    model: str | None = None
    accelerator: str | None = None
    accelerators: int | None = None
    verification: str | None = None
    """The tool's own verdict: closed, open or invalid."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The tool's command line, with its defaults filled in."""
    host_names: frozenset[str] = frozenset()
    config: Config = field(default_factory=Config)
    overrides: Overrides | None = None
    data_dir: str | None = None
    results_dir: str | None = None
    total_memory_bytes: int | None = None
    host_memory_bytes: tuple[int, ...] = ()
    """Of each host, or of the smallest and the largest."""
    host_cores: tuple[int, ...] = ()
    host_doubts: int = 0
    """How many differences between the hosts the tool itself noted."""
    started: datetime | None = None
    ended: datetime | None = None
    collected: tuple[datetime, ...] = ()
    """When the tool read the hosts' counters after the benchmark had run."""
    commands: tuple[str, ...] = ()
    declares_provenance: bool = False
    keys: frozenset[str] = frozenset()

    def data_folder(self, kind: Kind | None) -> str | None:
        """The folder on the system under test, for which each benchmark has its own argument."""
        return text(self.arguments.get(DATA_ARGUMENTS[kind or "training"])) or self.data_dir


def summary_of(document: Mapping[str, Any]) -> Summary:
    metric = document.get("metric")
    slots, problem = _memory(document.get("host_memory_GB"))
    return Summary(
        start=moment(document.get("start")),
        end=moment(document.get("end")),
        hosts=count(document.get("num_hosts")),
        accelerators=count(document.get("num_accelerators")),
        files=whole(document.get("num_files_train")),
        samples_per_file=count(document.get("num_samples_per_file")),
        memory_slots=slots,
        memory_problem=problem,
        first_host_kib=count(str(at(document, "host_meminfo", "MemTotal")).lower().removesuffix("kb")),
        au=number(at(metric, "train_au_mean_percentage")),
        au_verdict=word(at(metric, "train_au_meet_expectation")),
        mib_per_second=number(at(metric, "train_io_mean_MB_per_second")),
        au_of_epochs=_mean(at(metric, "train_au_percentage")),
        samples_per_second_of_epochs=_mean(at(metric, "train_throughput_samples_per_second")),
        trained=isinstance(metric, dict) and any(key.startswith("train_") for key in metric),
        describes_hosts="host_memory_GB" in document or "num_hosts" in document,
        names_model="model" in document,
        counts_eval_files="num_files_eval" in document,
        epochs=count(document.get("epochs")),
        checkpoint_gib=number(at(metric, "checkpoint_size_GB")),
        write=_transfer(metric, "save"),
        read=_transfer(metric, "load"),
    )


def _mean(array: Any) -> float | None:
    known = [each for each in map(number, items(array)) if each is not None]
    return sum(known) / len(known) if known and len(known) == len(array) else None


def _transfer(metric: Any, direction: str) -> Transfer | None:
    rate = number(at(metric, f"{direction}_checkpoint_io_mean_GB_per_second"))
    seconds = number(at(metric, f"{direction}_checkpoint_duration_mean_seconds"))
    return Transfer(rate, seconds) if rate else None


def _memory(array: Any) -> tuple[tuple[float, ...], str]:
    if not isinstance(array, list) or not array:
        state = "missing" if array is None else "empty" if array == [] else "not a list"
        return (), f"host_memory_GB is {state}"
    slots = []
    for entry in array:
        if (slot := number(entry)) is None:
            return (), f"host_memory_GB holds {entry!a:.40}, which is no amount of memory"
        slots.append(slot)
    return (tuple(slots), "") if any(slots) else ((), "host_memory_GB is all zeros")


def config_of(document: Mapping[str, Any]) -> Config:
    workload = document.get("workload", document)
    model, dataset = at(workload, "model"), at(workload, "dataset")
    record = number(at(dataset, "record_length_bytes")) or number(at(dataset, "record_length"))
    return Config(
        model=word(model) or word(at(model, "name")),
        record_bytes=exact(record) if record and record >= 1 else None,
        samples_per_file=count(at(dataset, "num_samples_per_file")),
        batch_size=count(at(workload, "reader", "batch_size")),
        files=whole(at(dataset, "num_files_train")),
        step_seconds=number(at(workload, "train", "computation_time")),
        data_folder=text(at(dataset, "data_folder")),
        trains=str(at(workload, "workflow", "train")).lower() != "false",
        keys=frozenset(dataset if isinstance(dataset, dict) else ()),
        document=workload,
    )


def overrides_of(arguments: list[str]) -> Overrides:
    """Parse Hydra's overrides, such as `++workload.reader.read_threads=8`. `+` adds a key and `~` deletes one."""
    settings = {}
    for argument in arguments:
        name, _, value = (text(argument) or "").strip().partition("=")
        key = name.strip().lstrip("+~").removeprefix("workload.")
        if key and not key.startswith(("hydra.", "hydra/")):
            settings[key] = None if name.startswith("~") else setting(value)
    preset = word(settings.pop("workload", None))
    return Overrides(settings, preset)


def metadata_of(document: Mapping[str, Any]) -> Metadata:
    arguments = document.get("args")
    system = document.get("system_info") or document.get("cluster_information")
    settings = document.get("parameters") or document.get("combined_params")
    overridden = document.get("override_parameters", document.get("params_dict"))
    hosts = items(at(system, "hosts"))
    memory = [at(host, "memory", "total") for host in hosts]
    memory += [at(system, "min_memory_bytes"), at(system, "max_memory_bytes")]
    last = at(document, "cluster_snapshots", "end")
    collected = (moment(at(each, "collection_timestamp")) for each in (last, *items(at(last, "hosts"))))
    commands = (text(at(each, "command")) for each in items(document.get("command_output_files")))
    return Metadata(
        benchmark=word(document.get("benchmark_type")),
        model=word(at(arguments, "model")) or word(document.get("model")),
        accelerator=word(document.get("accelerator")) or word(at(arguments, "accelerator_type")),
        accelerators=count(at(arguments, "max_accelerators")) or count(at(arguments, "num_accelerators")),
        verification=word(document.get("verification")),
        arguments=arguments if isinstance(arguments, dict) else {},
        host_names=frozenset(str(host).partition(":")[0] for host in items(at(arguments, "hosts"))),
        config=config_of(settings) if isinstance(settings, dict) else Config(),
        overrides=Overrides(settings_of(overridden)) if isinstance(overridden, dict) else None,
        data_dir=text(at(arguments, "data_dir")),
        results_dir=text(at(arguments, "results_dir")),
        total_memory_bytes=count(at(system, "total_memory_bytes")),
        host_memory_bytes=tuple(filter(None, map(count, memory))),
        host_cores=tuple(filter(None, (count(at(host, "cpu", "num_cores")) for host in hosts))),
        host_doubts=len(items(at(system, "host_consistency_issues"))),
        started=moment(document.get("invocation_start_time")),
        ended=moment(document.get("invocation_end_time")),
        collected=tuple(filter(None, collected)),
        commands=tuple(filter(None, commands)),
        declares_provenance=bool(document.get("provenance_file")),
        keys=frozenset(document),
    )


@dataclass(frozen=True)
class Provenance:
    """A leaf's `provenance.json`. What the tool could not determine is None."""

    schema: str | None
    edition: str | None
    code_image: str | None
    dlio_commit: str | None
    workload_hash: str | None


def provenance_of(document: Mapping[str, Any]) -> Provenance:
    def known(*keys: str) -> str | None:
        value = at(document, *keys)
        return None if value in (None, "unknown") else word(str(value))

    return Provenance(
        schema=known("schema"),
        edition=known("rules_edition"),
        code_image=known("tool", "code_image"),
        dlio_commit=known("dlio", "commit"),
        workload_hash=known("core_config", "hash"),
    )


def same_filesystem_in(document: Mapping[str, Any]) -> bool | None:
    """The answer of the tool's probe, in `fs_separation.json`."""
    return flag(document.get("same_filesystem"))


def mounts_in(log: str) -> tuple[str, ...]:
    """The mount points in the `df` table that older tools printed in place of a probe."""
    _, *tables = _DF_HEADER.split(log, maxsplit=1)
    rows = map(_DF_ROW.search, "".join(tables).splitlines()[1:])
    return tuple(row[1] for row in takewhile(bool, rows) if row)
