"""The rules on a run's DLIO settings. Editing a workload's file leaves no override, so all are compared."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pydantic import JsonValue

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.editions import CLOSED_KEYS, OPEN_KEYS, Edition
from mlperf_harness.mlperf_storage.evidence import Config
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.rules.base import SINCE_2, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.values import Setting, Settings, listed, spelled
from mlperf_harness.mlperf_storage.workloads import (
    LANGUAGE_MODELS,
    MODELS,
    checkpoint_settings,
    defining,
    training_settings,
    workload_hash,
)

CLOSED_SETTINGS = StorageRule("3.6.2", "A CLOSED run changes only the settings that its division allows.")
OPEN_SETTINGS = StorageRule("3.6.3", "An OPEN run changes only the settings that its division allows.")
SAME_WORKLOAD = StorageRule("EDN-02", "A CLOSED run is one of its edition's workloads.")
DIRECT_READS = StorageRule("odirect", "Only unet3d reads with O_DIRECT.", SINCE_2, quiet=True)
KNOWN_MODEL = StorageRule("4.3.3", "A checkpointing run is of one of the four models.", SINCE_2)
CLOSED_CHECKPOINT = StorageRule(
    "4.6.3", "A CLOSED checkpointing run changes only its folder and its counts.", SINCE_2
)

# Workload files and tools set these, and they neither define a workload nor are a submitter's to tune.
_INCIDENTAL = frozenset({"model", "reader.multiprocessing_context", "reader.dont_use_mmap"})
# DLIO's other settings that change what is read, or how long a step takes. MLCommons' hash leaves them out.
_SHAPES_THE_WORK = re.compile(
    r"(dataset|train|evaluation)\..*"
    r"|reader\.(preprocess_time.*|transformed_.*|.*_classname|data_loader_sampler|read_type|file_access)"
)


@dataclass(frozen=True)
class Comparison:
    """How a run's settings compare with those of its edition's workload."""

    differences: dict[str, str]
    """A phrase for each defining key that differs."""
    digest: str | None = None
    problem: str | None = None
    """Why not all could be compared."""

    def sentence(self, keys: Iterable[str]) -> str:
        phrases = [self.differences[key] for key in keys if key in self.differences]
        return f" {'; '.join(phrases[:6])}." if phrases else ""

    def refusal(self, division: str, keys: Sequence[str]) -> str:
        if all(key in self.differences for key in keys):
            return f"{division} may not change the workload:{self.sentence(keys)}"
        return f"{division} may not change {listed(keys)}.{self.sentence(keys)}"


def is_subset(run: Run) -> bool:
    return run.setting("checkpoint.mode") == "subset" or run.argument("checkpoint_subset") is True


def _reference(run: Run, edition: Edition) -> Settings | None:
    if run.kind == "checkpointing":
        if run.model not in LANGUAGE_MODELS:
            return None
        return checkpoint_settings(run.model, subset=run.setting("checkpoint.mode") == "subset")
    if run.model not in MODELS:
        return None
    emulated = MODELS[run.model].accelerators
    accelerator = next((name for name in (run.accelerator, *edition.accelerators) if name in emulated), None)
    reference = training_settings(edition.name, run.model, accelerator or next(iter(emulated)))
    if edition.has_checker and run.model == "unet3d" and run.setting("workflow.checkpoint") is False:
        return {**reference, "workflow.checkpoint": False}  # edition 3.0 has it both with and without
    return reference


@lru_cache(maxsize=16)  # the runs of one result share their configuration
def _defining(config: Config, training: bool) -> tuple[Settings, str]:
    settings = defining(config.settings, training=training)
    return settings, workload_hash(settings)


@lru_cache(maxsize=16)
def _added(config: Config, tool_keys: frozenset[str]) -> list[str]:
    """The keys of a training configuration that no workload file has, and that no rule allows."""
    known = OPEN_KEYS | tool_keys | _INCIDENTAL | _defining(config, True)[0].keys()
    return sorted(key for key in config.settings.keys() - known if not key.startswith("storage."))


def compare(run: Run, edition: Edition) -> Comparison:
    reference, training = _reference(run, edition), run.kind == "training"
    if reference is None:
        return Comparison(
            {}, problem=f"No edition has a model {run.model!r}" if run.model else "The run names no model"
        )
    digest, problem = None, None
    found: list[tuple[str, Setting]] = []
    # The tool of 2.0 recorded settings that it then did not use, so its metadata only stands in for a lost file.
    for config in (run.config, run.metadata.config if run.metadata and edition.has_checker else None):
        if config and config.settings:
            settings, own_digest = _defining(config, training)
            digest = digest or own_digest
            if settings != reference:
                found += [(key, settings.get(key)) for key in sorted({*reference, *settings})]
    if run.overrides:
        found += defining(run.overrides.settings, training=training).items()
    if training:
        counted = {
            "train.epochs": run.summary.epochs,
            "dataset.num_samples_per_file": run.summary.samples_per_file,
        }
        found += [(key, value) for key, value in counted.items() if value is not None]
        shaping = filter(_SHAPES_THE_WORK.fullmatch, _added(run.config, edition.tool_keys))
        found += [(key, run.config.settings[key]) for key in shaping]
    if digest is None:
        problem = "The run has no usable config.yaml"
    elif training and reference["train.computation_time"] is None:
        problem = f"No compute time was published for {run.model} on {run.accelerator}"
        found = [(key, value) for key, value in found if key != "train.computation_time"]
    differences = {
        key: f"{key} is {spelled(value)}, but is {spelled(reference.get(key))} in the edition"
        for key, value in reversed(found)
        if value != reference.get(key)
    }
    return Comparison(dict(sorted(differences.items())), digest, problem)


@judges(CLOSED_SETTINGS, OPEN_SETTINGS, SAME_WORKLOAD)
def training(run: Run, terms: Terms) -> Iterator[Finding]:
    edition, comparison = terms.edition, compare(run, terms.edition)
    is_open = run.division == "open"
    rule, allowed, division = (
        (OPEN_SETTINGS, OPEN_KEYS, "OPEN") if is_open else (CLOSED_SETTINGS, CLOSED_KEYS, "CLOSED")
    )
    # The tools choose the workflow on the command line. What they chose is compared like any other setting.
    overridden = {
        key for key in (run.overrides.settings if run.overrides else ()) if not key.startswith("workflow.")
    }
    changed = (overridden - edition.tool_keys) | comparison.differences.keys()
    refused = sorted(changed - allowed)
    if refused and changed <= OPEN_KEYS and run.division is None:
        message = f"Only OPEN may change {', '.join(refused)}, and nothing says which division the run is in."
        yield rule.unchecked(run.path, message, "Put it under closed/ or open/.", refused=[*refused])
    elif refused:
        message = comparison.refusal(division, refused)
        remedy = "The OPEN division allows this." if changed <= OPEN_KEYS else ""
        yield rule.fails(run.path, message, remedy, refused=[*refused])
    elif run.overrides is None:
        yield rule.unchecked(run.path, run.lacking("Neither overrides.yaml nor metadata lists the overrides"))
    else:
        yield rule.passes(
            run.path, f"{division} allows what was changed: {', '.join(sorted(changed)) or 'nothing'}."
        )
    added = [key for key in _added(run.config, edition.tool_keys) if key not in overridden]
    yield _same_workload(run, terms, comparison, added)


def _same_workload(run: Run, terms: Terms, comparison: Comparison, added: list[str]) -> Finding:
    """`added` are the keys that the run's configuration has, and that no rule speaks of."""
    name, differences = f"{run.model} of edition {terms.edition.name}", comparison.differences
    values: dict[str, JsonValue] = {"workload_hash": comparison.digest, "differing": [*differences]}
    unlike = f"The run is not {name}.{comparison.sentence(differences)}"
    if differences and run.division == "open":
        message = f"An OPEN run need not be comparable with {name}.{comparison.sentence(differences)}"
        return SAME_WORKLOAD.passes(run.path, message, **values)
    if differences:
        could_be_open = run.division is None and differences.keys() <= OPEN_KEYS
        verdict = SAME_WORKLOAD.unchecked if could_be_open else SAME_WORKLOAD.fails
        return verdict(run.path, unlike, "Run again with the edition's own workload file.", **values)
    if comparison.problem:
        return SAME_WORKLOAD.unchecked(run.path, run.lacking(comparison.problem), **values)
    stamped = run.provenance.workload_hash if run.provenance else None
    if stamped not in (None, comparison.digest):
        message = (
            f"provenance.json has the workload hash {stamped}, but the settings give {comparison.digest}."
        )
        return SAME_WORKLOAD.fails(run.path, message, **values)
    if added:
        message = (
            f"The run is {name}, but also sets {listed(added)}, which the edition's workload file does not."
        )
        return SAME_WORKLOAD.warns(run.path, message, added=[*added], **values)
    return SAME_WORKLOAD.passes(run.path, f"The run is {name} (hash {comparison.digest}).", **values)


@judges(KNOWN_MODEL, CLOSED_CHECKPOINT, SAME_WORKLOAD)
def checkpointing(run: Run, terms: Terms) -> Iterator[Finding]:
    comparison = compare(run, terms.edition)
    refused = [*comparison.differences]
    reshaped = [key for key in refused if key.startswith("model.") and key != "model.parallelism.data"]
    if run.model not in LANGUAGE_MODELS:
        yield KNOWN_MODEL.fails(
            run.path, f"The model is {run.model!r}, and not one of {', '.join(LANGUAGE_MODELS)}."
        )
    elif reshaped:
        yield KNOWN_MODEL.fails(run.path, f"The model is not {run.model}.{comparison.sentence(reshaped)}")
    else:
        yield KNOWN_MODEL.passes(run.path, f"The model is {run.model}.")
    if run.division != "open":
        if refused:
            message = comparison.refusal("CLOSED", refused)
            yield CLOSED_CHECKPOINT.fails(run.path, message, refused=[*refused])
        elif comparison.problem:
            yield CLOSED_CHECKPOINT.unchecked(run.path, run.lacking(comparison.problem))
        else:
            yield CLOSED_CHECKPOINT.passes(run.path, "The run changes nothing that defines the workload.")
    yield _same_workload(run, terms, comparison, [])


@judges(DIRECT_READS)
def direct_reads(run: Run, terms: Terms) -> Iterator[Finding]:
    if run.setting("reader.odirect") is not True or run.model == "unet3d":
        yield DIRECT_READS.passes(run.path, "reader.odirect is off, or the model is unet3d.")
        return
    message = f"reader.odirect is true, which the tool supports for unet3d and not for {run.model}."
    # The rules only remark on it, and not every version of the tool refuses it.
    if run.metadata and run.metadata.verification in ("closed", "open"):
        yield DIRECT_READS.warns(run.path, f"{message} The version that made this run accepted it.")
    else:
        yield DIRECT_READS.fails(run.path, message)
