"""The workloads that the editions define, and the DLIO settings that make each what it is."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from mlperf_harness.mlperf_storage.values import Setting, Settings, exact
from mlperf_harness.registry.sizing import Shape


@dataclass(frozen=True)
class Emulation:
    """How DLIO stands in for one type of accelerator."""

    batch_size: int
    step_seconds: float | None
    """None where an edition allows the accelerator, but published no workload file for it."""


@dataclass(frozen=True)
class TrainingModel:
    record_bytes: float
    samples_per_file: int
    minimum_au: int
    accelerators: Mapping[str, Emulation]
    settings: Settings
    """The other settings that define it, spelled as in editions 2.0 and 3.0."""

    def shapes(self, accelerator: str | None) -> list[Shape]:
        """One shape, or each that the model has if the accelerator type is not one of its own."""
        own = [each for name, each in self.accelerators.items() if name == accelerator]
        sizes = {each.batch_size for each in own or self.accelerators.values()}
        return [Shape(exact(self.record_bytes), self.samples_per_file, size) for size in sorted(sizes)]

    def accelerator_with(self, step_seconds: float | None) -> str | None:
        """The accelerator type that a compute time emulates, for runs that name none."""
        names = (name for name, each in self.accelerators.items() if each.step_seconds == step_seconds)
        return next(names, None) if step_seconds else None


_PYTORCH: Settings = {"framework": "pytorch", "reader.data_loader": "pytorch"}
_TENSORFLOW: Settings = {"framework": "tensorflow", "reader.data_loader": "tensorflow"}
_SHUFFLED: Settings = {"reader.file_shuffle": "seed", "reader.sample_shuffle": "seed"}

MODELS = {
    "unet3d": TrainingModel(
        record_bytes=146_600_628,
        samples_per_file=1,
        minimum_au=90,
        accelerators={
            "a100": Emulation(7, 0.636),
            "h100": Emulation(7, 0.323),
            "b200": Emulation(7, 0.162),
            "mi355": Emulation(7, None),
        },
        settings={
            **_PYTORCH,
            **_SHUFFLED,
            "model.type": "cnn",
            "model.model_size": 499_153_191,
            "dataset.format": "npz",
            "dataset.record_length_bytes_stdev": 68_341_808,
            "dataset.record_length_bytes_resize": 2_097_152,
            "train.epochs": 5,
            "workflow.checkpoint": True,
            "checkpoint.checkpoint_after_epoch": 5,
            "checkpoint.epochs_between_checkpoints": 2,
        },
    ),
    "resnet50": TrainingModel(
        record_bytes=114_660.07,
        samples_per_file=1251,
        minimum_au=90,
        accelerators={"a100": Emulation(400, 0.435), "h100": Emulation(400, 0.224)},
        settings={
            **_TENSORFLOW,
            "model.type": "cnn",
            "dataset.format": "tfrecord",
            "dataset.record_length_bytes_resize": 150_528,
            "train.epochs": 5,
        },
    ),
    "cosmoflow": TrainingModel(
        record_bytes=2_828_486,
        samples_per_file=1,
        minimum_au=70,
        accelerators={"a100": Emulation(1, 0.00551), "h100": Emulation(1, 0.0035)},
        settings={
            **_TENSORFLOW,
            **_SHUFFLED,
            "dataset.format": "tfrecord",
            "dataset.record_length_bytes_stdev": 71_311,
            "reader.shuffle_size": 2,
            "train.epochs": 5,
        },
    ),
    "retinanet": TrainingModel(
        record_bytes=322_957,
        samples_per_file=1,
        minimum_au=85,
        accelerators={"b200": Emulation(24, 0.04755), "mi355": Emulation(36, 0.071325)},
        settings={
            **_PYTORCH,
            **_SHUFFLED,
            "model.type": "cnn",
            "dataset.format": "jpeg",
            "train.epochs": 8,
            "workflow.checkpoint": False,
        },
    ),
}


@dataclass(frozen=True)
class LanguageModel:
    """A model whose checkpoints are written and read back."""

    layers: int
    hidden_size: int
    ffn_size: int
    heads: int
    kv_heads: int
    tensor: int
    pipeline: int
    data: int
    zero_stage: int
    checkpoint_gib: int
    """As DLIO measures it."""
    subset_gib: int
    """What the 8 processes of a subset run write, by the rules' table. It can be more than their even share."""

    @property
    def replica(self) -> int:
        """The processes that hold one copy of the model."""
        return self.tensor * self.pipeline

    @property
    def processes(self) -> int:
        return self.replica * self.data


LANGUAGE_MODELS = {
    "llama3-8b": LanguageModel(32, 4096, 14336, 32, 8, 1, 1, 8, 3, 105, 105),
    "llama3-70b": LanguageModel(80, 8192, 28672, 128, 8, 8, 1, 8, 3, 912, 114),
    "llama3-405b": LanguageModel(126, 16384, 53248, 128, 8, 8, 32, 2, 1, 5290, 94),
    "llama3-1t": LanguageModel(128, 25872, 98304, 192, 32, 8, 64, 2, 1, 15427, 161),
}
CHECKPOINTS = 10
SUBSET_PROCESSES = 8
CACHE_MULTIPLE = 3
"""Caches need no clearing if a checkpoint is this many times the hosts' memory."""
DENSITY_FLOOR = 4
"""A CLOSED checkpointing run has more accelerators than this on each host."""
ACCELERATOR_GIB = {"a100": 80, "h100": 80, "b200": 180, "mi355": 288}

_DEFINING_SECTIONS = ("model.", "workflow.", "checkpoint.")
_DEFINING_IN_TRAINING = frozenset(
    {
        "metric.au",
        "dataset.format",
        "dataset.num_samples_per_file",
        *(
            f"dataset.{length}{variant}"
            for length in ("record_length", "record_length_bytes")
            for variant in ("", "_stdev", "_resize")
        ),
        "reader.data_loader",
        "reader.batch_size",
        "reader.file_shuffle",
        "reader.sample_shuffle",
        "reader.shuffle_size",
        "train.epochs",
        "train.computation_time",
        "train.computation_time_stdev",
        "train.total_training_steps",
    }
)
_COUNTS = ("checkpoint.num_checkpoints_write", "checkpoint.num_checkpoints_read")


def defining(settings: Settings, *, training: bool) -> dict[str, Setting]:
    """The settings that say which workload ran, without those that a site may tune."""
    return {
        key: value
        for key, value in settings.items()
        if (
            key.startswith(_DEFINING_SECTIONS)
            or key == "framework"
            or (training and key in _DEFINING_IN_TRAINING)
        )
        and key != "checkpoint.checkpoint_folder"
        and (training or key not in _COUNTS)
    }


def workload_hash(settings: Settings) -> str:
    """MLCommons' `core_config` hash of a workload's defining settings."""
    canonical = json.dumps(settings, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]


@cache
def training_settings(edition: str, name: str, accelerator: str) -> Settings:
    model = MODELS[name]
    settings: dict[str, Setting] = {
        **model.settings,
        "model.name": name,
        "workflow.generate_data": False,
        "workflow.train": True,
        "dataset.record_length_bytes": model.record_bytes,
        "dataset.num_samples_per_file": model.samples_per_file,
        "reader.batch_size": model.accelerators[accelerator].batch_size,
        "train.computation_time": model.accelerators[accelerator].step_seconds,
        "metric.au": model.minimum_au / 100,
    }
    if edition != "1.0":
        return settings
    # Edition 1.0 has no model section, spells the record length without its unit, and turns profiling off.
    respelled = {
        key.replace("_bytes", "").replace("model.model_size", "checkpoint.model_size"): value
        for key, value in settings.items()
        if key not in ("model.name", "model.type")
    }
    return respelled | {"workflow.profiling": False}


def checkpoint_settings(name: str, *, subset: bool) -> Settings:
    model = LANGUAGE_MODELS[name]
    settings: dict[str, Setting] = {
        "framework": "pytorch",
        "model.name": name.replace("llama3-", "llama_"),
        "model.type": "transformer",
        "model.num_layers": model.layers,
        "model.model_datatype": "fp16",
        "model.optimizer_datatype": "fp32",
        "model.parallelism.tensor": model.tensor,
        "model.parallelism.pipeline": model.pipeline,
        "model.parallelism.zero_stage": model.zero_stage,
        "model.transformer.vocab_size": 128_256,
        "model.transformer.hidden_size": model.hidden_size,
        "model.transformer.ffn_hidden_size": model.ffn_size,
        "model.transformer.num_attention_heads": model.heads,
        "model.transformer.num_kv_heads": model.kv_heads,
        "workflow.generate_data": False,
        "workflow.train": False,
        "workflow.checkpoint": True,
        "checkpoint.time_between_checkpoints": 5,
        "checkpoint.fsync": True,
    }
    if subset:
        settings |= {"checkpoint.mode": "subset", "model.parallelism.data": model.data}
    return settings
