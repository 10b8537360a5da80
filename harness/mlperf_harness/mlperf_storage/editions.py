"""What differs between editions and between models, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.sizing import Rounding, Shape


@dataclass(frozen=True)
class TrainingModel:
    record_bytes: Fraction
    samples_per_file: int
    batch_sizes: Mapping[str, int]
    """By accelerator type."""
    minimum_au: int
    step_seconds: Mapping[float, str]
    """The accelerator type that a compute time emulates, for runs that name none."""

    def shapes(self, accelerator: str | None) -> list[Shape]:
        """One shape, or each that the model has if the accelerator type is not one of its own."""
        sizes = {size for name, size in self.batch_sizes.items() if name == accelerator}
        return [
            Shape(self.record_bytes, self.samples_per_file, size)
            for size in sorted(sizes or set(self.batch_sizes.values()))
        ]


MODELS = {
    "unet3d": TrainingModel(
        record_bytes=Fraction(146_600_628),
        samples_per_file=1,
        batch_sizes={"a100": 7, "h100": 7, "b200": 7, "mi355": 7},
        minimum_au=90,
        step_seconds={0.636: "a100", 0.323: "h100", 0.162: "b200"},
    ),
    "resnet50": TrainingModel(
        record_bytes=Fraction("114660.07"),
        samples_per_file=1251,
        batch_sizes={"a100": 400, "h100": 400},
        minimum_au=90,
        step_seconds={0.435: "a100", 0.224: "h100"},
    ),
    "cosmoflow": TrainingModel(
        record_bytes=Fraction(2_828_486),
        samples_per_file=1,
        batch_sizes={"a100": 1, "h100": 1},
        minimum_au=70,
        step_seconds={0.00551: "a100", 0.0035: "h100"},
    ),
    "retinanet": TrainingModel(
        record_bytes=Fraction(322_957),
        samples_per_file=1,
        batch_sizes={"b200": 24, "mi355": 36},
        minimum_au=85,
        step_seconds={0.04755: "b200"},
    ),
}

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
_INJECTED_KEYS = frozenset(
    {
        "dataset.skip_listing",
        "dataset.listing_validation_interval",
        "storage.storage_options.storage_library",
        "storage.storage_options.uri_scheme",
        "storage.s3_force_path_style",
    }
)


@dataclass(frozen=True)
class Edition:
    name: str
    models: tuple[str, ...]
    accelerators: tuple[str, ...]
    config_folder: str
    spellings: frozenset[str]
    """Keys of the configuration and the metadata by which its files are recognised."""
    rounding: Rounding
    spare_gib_per_host: int = 0
    """Rule 3.1.2 only warns if the run would pass with this much less memory on each host..."""
    spare_files: int = 0
    """...or with this many more files."""
    measured_runs: int = 5
    warm_ups: int = 0
    phases: tuple[str, ...] = ()
    """The folders of a workload. An edition without any leaves the layout to the submitter."""
    injected_keys: frozenset[str] = _INJECTED_KEYS
    """What its tool passes on every command line, and so is no submitter's override."""
    lacks: frozenset[str] = field(default_factory=frozenset)
    """The rules that do not apply to it."""

    @property
    def runs(self) -> int:
        return self.warm_ups + self.measured_runs


EDITIONS = {
    edition.name: edition
    for edition in (
        Edition(
            name="1.0",
            models=("unet3d", "resnet50", "cosmoflow"),
            accelerators=("a100", "h100"),
            config_folder="configs",
            spellings=frozenset({"record_length"}),
            rounding="down",
            spare_gib_per_host=1,
            injected_keys=_INJECTED_KEYS
            | {"workflow.generate_data", "workflow.train", "workflow.profiling", "profiling.profiler"},
            lacks=frozenset({"2.1.7", "2.1.12", "2.1.18", "2.1.19", "2.1.20", "3.3.1", "3.3.7", "3.4.1"}),
        ),
        Edition(
            name="2.0",
            models=("unet3d", "resnet50", "cosmoflow"),
            accelerators=("a100", "h100"),
            config_folder="dlio_config",
            spellings=frozenset({"record_length_bytes", "combined_params"}),
            rounding="down",
            spare_gib_per_host=1,
            phases=("datagen", "run"),
            lacks=frozenset({"2.1.18", "2.1.19", "3.3.7"}),
        ),
        Edition(
            name="3.0",
            models=("unet3d", "retinanet"),
            accelerators=("b200", "mi355"),
            config_folder="dlio_config",
            spellings=frozenset({"record_length_bytes", "parameters", "skip_listing"}),
            rounding="up",
            spare_files=1,
            warm_ups=1,
            phases=("datasize", "datagen", "run"),
        ),
    )
}


def edition_named(name: str) -> Edition:
    """`3.0`, `v3.0` and `3` are the same edition."""
    number = name.strip().lower().removeprefix("v")
    if found := EDITIONS.get(number) or EDITIONS.get(f"{number}.0"):
        return found
    raise InputError(f"There is no edition {name!r}.", f"Choose from {', '.join(EDITIONS)}.")
