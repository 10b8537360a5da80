"""What the files of a run say, in one spelling for all editions. Nothing here reads a file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from typing import Any

from mlperf_harness.mlperf_storage.values import at, count, exact, moment, number, text, whole, word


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
    trained: bool = False
    describes_hosts: bool = False


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Overrides:
    """What was set on DLIO's command line."""

    keys: frozenset[str]
    preset: str | None = None
    """The workload file that was chosen, such as `unet3d_h100`."""
    files: int | None = None


@dataclass(frozen=True)
class Metadata:
    """What the submission tool of editions 2.0 and 3.0 writes beside a run."""

    benchmark: str | None = None
    accelerator: str | None = None
    accelerators: int | None = None
    division: str | None = None
    config: Config = field(default_factory=Config)
    overrides: Overrides | None = None
    data_dir: str | None = None
    results_dir: str | None = None
    total_memory_bytes: int | None = None
    host_memory_bytes: tuple[int, ...] = ()
    """Of each host, or of the smallest and the largest."""
    host_cores: tuple[int, ...] = ()
    keys: frozenset[str] = frozenset()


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
        trained=isinstance(metric, dict) and any(key.startswith("train_") for key in metric),
        describes_hosts="host_memory_GB" in document or "num_hosts" in document,
    )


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
    )


def overrides_of(arguments: list[str]) -> Overrides:
    """From Hydra's `++workload.reader.read_threads=8`; `+` adds a key and `~` deletes one."""
    settings = {}
    for argument in arguments:
        key, _, value = argument.partition("=")
        settings[(text(key) or "").strip().lstrip("+~").removeprefix("workload.")] = value
    preset = word(settings.pop("workload", None))
    return Overrides(
        keys=frozenset(key for key in settings if key and not key.startswith(("hydra.", "hydra/"))),
        preset=preset,
        files=whole(settings.get("dataset.num_files_train")),
    )


def _arguments(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict) and len(prefix) < 200:
            yield from _arguments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value}"


def metadata_of(document: Mapping[str, Any]) -> Metadata:
    arguments, system = document.get("args"), document.get("system_info")
    settings = document.get("parameters") or document.get("combined_params")
    overridden = document.get("override_parameters", document.get("params_dict"))
    hosts = listed if isinstance(listed := at(system, "hosts"), list) else []
    memory = [at(host, "memory", "total") for host in hosts]
    memory += [at(system, "min_memory_bytes"), at(system, "max_memory_bytes")]
    return Metadata(
        benchmark=word(document.get("benchmark_type")),
        accelerator=word(document.get("accelerator")) or word(at(arguments, "accelerator_type")),
        accelerators=count(at(arguments, "max_accelerators")) or count(at(arguments, "num_accelerators")),
        division=word(document.get("verification")),
        config=config_of(settings) if isinstance(settings, dict) else Config(),
        overrides=overrides_of(list(_arguments(overridden))) if isinstance(overridden, dict) else None,
        data_dir=text(at(arguments, "data_dir")),
        results_dir=text(at(arguments, "results_dir")),
        total_memory_bytes=count(at(system, "total_memory_bytes")),
        host_memory_bytes=tuple(filter(None, map(count, memory))),
        host_cores=tuple(filter(None, (count(at(host, "cpu", "num_cores")) for host in hosts))),
        keys=frozenset(document),
    )
