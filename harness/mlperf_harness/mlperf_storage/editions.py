"""What differs between editions, as data."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.sizing import Rounding

Kind = Literal["training", "checkpointing", "vector_database", "kv_cache"]
KINDS: tuple[Kind, ...] = ("training", "checkpointing", "vector_database", "kv_cache")

Regime = Literal["round", "current"]
"""Edition 3.0 only warned of some faults during its submission round, and has rejected them since."""
ROUND_ENDED = datetime(2026, 9, 1, tzinfo=UTC)

FIRST_EDITION = "0.5"
"""It is recognised and not checked: its summaries record neither hosts nor memory."""

CLOSED_KEYS = frozenset(
    {
        "dataset.num_files_train",
        "dataset.num_subfolders_train",
        "dataset.data_folder",
        "reader.read_threads",
        "reader.computation_threads",
        "reader.transfer_size",
        "reader.prefetch_size",
        "reader.odirect",
        "storage.storage_root",
        "storage.storage_type",
        "storage.storage_options.prefetch_window",
        "checkpoint.checkpoint_folder",
    }
)
OPEN_KEYS = CLOSED_KEYS | {
    "framework",
    "dataset.format",
    "dataset.num_samples_per_file",
    "reader.data_loader",
}
_TOOL_KEYS = frozenset(
    {
        "dataset.skip_listing",
        "dataset.listing_validation_interval",
        "dataset.num_files_generated",
        "dataset.total_disk_bytes",
        "storage.storage_options.storage_library",
        "storage.storage_options.uri_scheme",
        "storage.s3_force_path_style",
    }
)


@dataclass(frozen=True)
class Edition:
    name: str
    kinds: tuple[Kind, ...]
    models: tuple[str, ...]
    accelerators: tuple[str, ...]
    config_folder: str
    spellings: frozenset[str]
    """Keys of the configuration and the metadata by which its files are recognised."""
    rounding: Rounding
    run_counts: tuple[int, ...]
    """How many training runs a result may have. Any before the last five is a warm-up."""
    spare_gib_per_host: int = 0
    """Rule 3.1.2 only warns if the run would pass with this much less memory on each host."""
    phases: tuple[str, ...] = ()
    """The folders of a training workload. An edition without any leaves the layout to the submitter."""
    tool_keys: frozenset[str] = _TOOL_KEYS
    """What its tool passes on the command line by itself, and so is no submitter's override."""
    has_checker: bool = False
    """Whether MLCommons' checker defines it: names are then exact, and there are two regimes."""


MEASURED_RUNS = 5

EDITIONS = {
    edition.name: edition
    for edition in (
        Edition(
            name="1.0",
            kinds=("training",),
            models=("unet3d", "resnet50", "cosmoflow"),
            accelerators=("a100", "h100"),
            config_folder="configs",
            spellings=frozenset({"record_length"}),
            rounding="down",
            run_counts=(5,),
            spare_gib_per_host=1,
            tool_keys=_TOOL_KEYS | {"profiling.profiler"},
        ),
        Edition(
            name="2.0",
            kinds=("training", "checkpointing"),
            models=("unet3d", "resnet50", "cosmoflow"),
            accelerators=("a100", "h100"),
            config_folder="dlio_config",
            spellings=frozenset({"record_length_bytes", "combined_params"}),
            rounding="down",
            run_counts=(5, 6),
            spare_gib_per_host=1,
            phases=("datagen", "run"),
        ),
        Edition(
            name="3.0",
            kinds=KINDS,
            models=("unet3d", "retinanet"),
            accelerators=("b200", "mi355"),
            config_folder="dlio_config",
            spellings=frozenset({"record_length_bytes", "parameters", "skip_listing"}),
            rounding="up",
            run_counts=(6,),
            phases=("datasize", "datagen", "run"),
            has_checker=True,
        ),
    )
}


def edition_number(name: str) -> str:
    """Spell an edition's name in the standard way: `v3.0` and `3` both become `3.0`."""
    number = name.strip().lower().removeprefix("v")
    return f"{number}.0" if number.isdecimal() else number


def edition_named(name: str) -> Edition:
    number = edition_number(name)
    if number in EDITIONS:
        return EDITIONS[number]
    known = f"Choose from {', '.join(EDITIONS)}."
    if number == FIRST_EDITION:
        raise InputError(
            f"Edition {FIRST_EDITION} cannot be checked: it records neither hosts nor memory.", known
        )
    raise InputError(f"There is no edition {name!r}.", known)
