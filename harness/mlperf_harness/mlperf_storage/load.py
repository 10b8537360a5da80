"""Read the files of one run. A broken file is recorded on the run, and stops nothing."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.files import read_bytes, read_text
from mlperf_harness.host.yamlfile import parse_yaml
from mlperf_harness.mlperf_storage import evidence, inference
from mlperf_harness.mlperf_storage.editions import Kind
from mlperf_harness.mlperf_storage.evidence import Config, Metadata, Overrides, Summary
from mlperf_harness.mlperf_storage.folders import Listing, kind_named
from mlperf_harness.mlperf_storage.inference import CacheSummary, RankResult, VectorSummary
from mlperf_harness.mlperf_storage.model import POINTER, Folder, Phase, Place, Run, shown
from mlperf_harness.mlperf_storage.values import at, text
from mlperf_harness.mlperf_storage.workloads import ACCELERATOR_GIB, MODELS

T = TypeVar("T")

CONFIG_FOLDERS = ("dlio_config", "configs", ".hydra")
_UNNAMED = Path("<file>")
_GAPS_FILLED = (
    "model",
    "record_bytes",
    "samples_per_file",
    "batch_size",
    "files",
    "step_seconds",
    "data_folder",
)
_RANK_FOLDER = re.compile(r"option_([0-9]+)/trial_([0-9]+)/rank_([0-9]+)")
_LANGUAGE_MODEL = re.compile(r"llama3?[-_]([0-9]+[bt])")


@dataclass
class Reader:
    """Reads files at or below one folder, and keeps the reason for each that it could not read."""

    listing: Listing
    folder: Folder
    broken: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._base = self.listing.on_disk(self.folder.parts)

    def read(self, parse: Callable[[Path], T], name: str | None, holder: Folder | None = None) -> T | None:
        if name is None:
            return None
        parts = (*(holder or self.folder).parts[len(self.folder.parts) :], name)
        path = self._base.joinpath(*parts)
        try:
            return parse(path)
        except InputError as error:
            label = shown(parts)
            self.broken.append(
                text(error.message.replace(str(path), label).replace(str(_UNNAMED), label)) or label
            )
            return None

    def document(self, name: str | None, holder: Folder | None = None) -> dict[str, Any] | None:
        return self.read(_json_mapping, name, holder)

    def first(self, name: str) -> dict[str, Any] | None:
        """The shallowest JSON file of that name."""
        holder = next((each for each in self.listing.below(self.folder) if name in each.files), None)
        return self.document(holder.files[name], holder) if holder else None


def load_run(listing: Listing, folder: Folder, place: Place, phase: Phase) -> Run:
    reader = Reader(listing, folder)
    hydra = next(filter(None, (listing.child(folder, name) for name in CONFIG_FOLDERS)), None)
    summary_file = folder.summary_file
    document = reader.document(summary_file)
    summary = Summary() if document is None else evidence.summary_of(document)
    metadata = reader.read(_metadata, folder.file_ending("metadata.json"))
    config, overrides = _dlio_settings(reader, hydra or folder, metadata)
    kind = _kind(document or {}, summary, config, metadata, place)

    preset = (overrides and overrides.preset) or ""
    names = (*listing.root.parts, *folder.parts)[-5:]
    if kind == "training":
        model = config.model or _mentioned(MODELS, [preset, *map(str.lower, reversed(folder.parts))])
    elif kind == "checkpointing":
        model = _language_model([metadata.model if metadata else None, config.model, preset, *names[-2:-1]])
    else:
        model = metadata.model if metadata else None
    timed = MODELS[model].accelerator_with(config.step_seconds) if model in MODELS else None
    stated = metadata.accelerator if metadata else None
    vectors = _vectors(reader, document) if kind == "vector_database" and document is not None else None
    cache = _cache(reader, document) if kind == "kv_cache" and document is not None else None
    code_image = reader.read(_pointer, folder.files.get(POINTER))
    stamp = reader.document(folder.files.get("provenance.json"))
    same_filesystem = _same_filesystem(reader, kind, metadata)
    return Run(
        path=folder.path,
        names=names,
        place=place,
        kind=kind,
        phase=phase,
        folder=folder,
        config_folder=hydra,
        has_summary=summary_file is not None,
        summary=summary,
        config=config,
        overrides=overrides,
        metadata=metadata,
        model=model,
        accelerator=stated or _mentioned(ACCELERATOR_GIB, [preset]) or timed,
        broken=tuple(reader.broken),
        code_image=code_image,
        provenance=None if stamp is None else evidence.provenance_of(stamp),
        same_filesystem=same_filesystem,
        vectors=vectors,
        cache=cache,
    )


def _dlio_settings(
    reader: Reader, hydra: Folder, metadata: Metadata | None
) -> tuple[Config, Overrides | None]:
    config = reader.read(lambda path: _config(_yaml_text(path)), hydra.files.get("config.yaml"), hydra)
    overrides = reader.read(
        lambda path: _overrides(_yaml_text(path)), hydra.files.get("overrides.yaml"), hydra
    )
    overrides = overrides or reader.read(_hydra_overrides, hydra.files.get("hydra.yaml"), hydra)
    if metadata:
        config = _filled(config, metadata.config) if config else metadata.config
        overrides = _both(overrides, metadata.overrides)
    return config or Config(), overrides


def _kind(
    document: dict[str, Any], summary: Summary, config: Config, metadata: Metadata | None, place: Place
) -> Kind | None:
    """What a run measured comes before what it says that it is, and that before where it is filed."""
    if summary.trained:
        return "training"
    if summary.write or summary.read:
        return "checkpointing"
    if metadata and metadata.benchmark:
        return kind_named(metadata.benchmark) or place.kind
    if "checkpoint.num_checkpoints_write" in config.settings:
        return "checkpointing"
    if document.keys() & {"throughput_qps", "num_vectors"}:
        return "vector_database"
    if document.keys() >= {"options", "total_ranks"}:
        return "kv_cache"
    is_dlio = summary.describes_hosts or config.settings or metadata
    is_other_benchmark = place.system and place.workload and not is_dlio  # such as <system>/graph/run/<leaf>
    return place.kind or (None if is_other_benchmark else "training")


def _mentioned(known: Iterable[str], names: Iterable[str]) -> str | None:
    return next((word for name in names for word in re.split(r"[\W_]+", name) if word in known), None)


def _language_model(names: list[str | None]) -> str | None:
    """`llama3-8b` is `llama_8b` in DLIO's settings, and `llama3_8b` as a workload file."""
    name = next(filter(None, names), "").lower()
    match = _LANGUAGE_MODEL.fullmatch(name)
    return f"llama3-{match[1]}" if match else text(name)


def _vectors(reader: Reader, document: dict[str, Any]) -> VectorSummary:
    summary, verdict = inference.vector_summary_of(document), reader.first("result_verdict.json")
    if summary.recall is None:
        summary = replace(summary, recall=inference.recall_in(reader.first("recall_stats.json") or {}))
    return summary if verdict is None else replace(summary, ground_truth=inference.ground_truth_of(verdict))


def _cache(reader: Reader, document: dict[str, Any]) -> CacheSummary:
    results = []
    for holder in reader.listing.below(reader.folder):
        if where := _RANK_FOLDER.fullmatch("/".join(holder.parts[len(reader.folder.parts) :])):
            for name in sorted(holder.files):
                is_result = name.startswith("kvcache_results") and name.endswith(".json")
                if is_result and (found := reader.document(holder.files[name], holder)) is not None:
                    results.append(RankResult(where[1], where[2], where[3], inference.rank_figures_of(found)))
    return replace(inference.cache_summary_of(document), rank_results=tuple(results))


def _same_filesystem(reader: Reader, kind: Kind | None, metadata: Metadata | None) -> bool | None:
    folder = reader.folder
    if "fs_separation.json" in folder.files:
        return evidence.same_filesystem_in(reader.document(folder.files["fs_separation.json"]) or {})
    if not metadata or "parameters" not in metadata.keys:  # only edition 3.0 records file systems
        return None
    paths = (metadata.data_folder(kind), metadata.results_dir)
    mounts = sorted(reader.read(_mounts, folder.file_ending("stdout.log")) or (), key=len, reverse=True)
    data, results = (
        next((mount for mount in mounts if path and PurePosixPath(path).is_relative_to(mount)), None)
        for path in paths
    )
    return data == results if data and results else None


def _mounts(path: Path) -> tuple[str, ...]:
    """The tool prints its table before the benchmark starts, and a log can be of any length."""
    try:
        if not path.is_file():
            return ()
        with path.open(encoding="utf-8-sig", errors="replace") as log:
            return evidence.mounts_in(log.read(limits.YAML_BYTES))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _filled(config: Config, other: Config) -> Config:
    gaps = [name for name in _GAPS_FILLED if getattr(config, name) is None]
    return replace(config, **{name: getattr(other, name) for name in gaps}) if gaps else config


def _both(first: Overrides | None, second: Overrides | None) -> Overrides | None:
    """An override that either record shows was made."""
    if first and second:
        return Overrides({**second.settings, **first.settings}, first.preset)
    return first or second


def json_document(path: Path) -> Any:
    """A key that is given twice has no one value, so it is refused."""
    try:
        return json.loads(read_bytes(path, limits.JSON_BYTES), object_pairs_hook=_distinct_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if value is not mapping[key] and value != mapping[key]:
                raise ValueError(f"the key {key!a:.80} has two different values")
    return mapping


def _json_mapping(path: Path) -> dict[str, Any]:
    return as_mapping(json_document(path))


def as_mapping(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InputError(f"{_UNNAMED} does not hold keys and values.")
    return document


def _arguments(document: Any) -> Overrides:
    if not isinstance(document, list) or not all(isinstance(item, str) for item in document):
        raise InputError(f"{_UNNAMED} does not hold a list of overrides.")
    return evidence.overrides_of(document)


def _metadata(path: Path) -> Metadata:
    return evidence.metadata_of(_json_mapping(path))


def _pointer(path: Path) -> str:
    return read_text(path, limits.KIB).strip()


def _yaml_text(path: Path) -> str:
    return read_text(path, limits.YAML_BYTES)


# YAML is the slowest part of a check, and the runs of one result usually have the same.
@lru_cache(maxsize=16)
def _config(content: str) -> Config:
    return evidence.config_of(as_mapping(parse_yaml(content, _UNNAMED).value))


@lru_cache(maxsize=16)
def _overrides(content: str) -> Overrides:
    return _arguments(parse_yaml(content, _UNNAMED).value)


def _hydra_overrides(path: Path) -> Overrides | None:
    """Hydra repeats the command line in its own settings."""
    task = at(parse_yaml(_yaml_text(path), path).value, "hydra", "overrides", "task")
    return None if task is None else _arguments(task)
