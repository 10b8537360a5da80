"""The rules that one run's own files decide."""

import posixpath
from collections.abc import Iterator

from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.mlperf_storage.editions import CLOSED_KEYS, MODELS, OPEN_KEYS, Edition
from mlperf_harness.mlperf_storage.model import Run

READABLE = Rule("readable", "Every file and folder that the rules use can be read.")
IDENTITY = Rule("run-identity", "The run is a workload of the edition, and its files agree on its size.")
UTILISATION = Rule("3.3.2", "Accelerator utilisation reaches the model's minimum.")
SINGLE_HOST = Rule("3.3.3", "A single host emulates at least 4 accelerators.")
EVEN_SPREAD = Rule("3.3.6", "The accelerators divide evenly among the hosts.")
SIMILAR_HOSTS = Rule("3.3.7", "Hosts differ in memory and cores by at most 1.5 times.")
SEPARATE_FOLDERS = Rule("3.4.1", "The data and results folders differ.")
CLOSED_OVERRIDES = Rule("3.6.2", "A CLOSED run changes only the settings that its division allows.")
OPEN_OVERRIDES = Rule("3.6.3", "An OPEN run changes only the settings that its division allows.")

_FEWEST_ON_ONE_HOST = 4
_WIDEST_SPREAD = 1.5
_NO_COUNTS = "The summary has no usable num_hosts or num_accelerators"


def readable(run: Run, edition: Edition) -> Iterator[Finding]:
    for problem in run.broken:
        yield READABLE.unchecked(run.path, problem, "Restore the file from the original run.")
    if not run.broken:
        yield READABLE.passes(run.path, "No file that was read is broken.")


def identity(run: Run, edition: Edition) -> Iterator[Finding]:
    doubts = [
        f"Edition {edition.name} has no {kind} {name!r}."
        for kind, name, known in (
            ("model", run.model, edition.models),
            ("accelerator type", run.accelerator, edition.accelerators),
        )
        if name and name not in known
    ]
    for key, used, asked in (
        ("num_files_train", run.summary.files, run.config.files),
        ("num_samples_per_file", run.summary.samples_per_file, run.config.samples_per_file),
    ):
        if None not in (used, asked) and used != asked:
            doubts.append(
                f"{key} is {used:,} in the summary, which counts, and {asked:,} in the configuration."
            )
    if doubts:
        yield IDENTITY.warns(run.path, " ".join(doubts))
    else:
        yield IDENTITY.passes(run.path, f"Nothing in the run contradicts itself or edition {edition.name}.")


def utilisation(run: Run, edition: Edition) -> Iterator[Finding]:
    au, verdict = run.summary.au, run.summary.au_verdict
    minimum = MODELS[run.model].minimum_au if run.model in MODELS else None
    values = {"au_percent": au, "minimum_percent": minimum}
    if au is not None and minimum is not None and au < minimum:
        # In full: rounding could print the minimum itself.
        yield UTILISATION.fails(
            run.path, f"AU is {au}%, below {run.model}'s minimum of {minimum}%.", **values
        )
    elif verdict not in (None, "success"):
        yield UTILISATION.fails(
            run.path, f"train_au_meet_expectation is {verdict!r}, not 'success'.", **values
        )
    elif au is None or verdict is None:
        missing = "train_au_mean_percentage" if au is None else "train_au_meet_expectation"
        yield UTILISATION.unchecked(run.path, run.lacking(f"The summary has no usable {missing}"), **values)
    elif minimum is None:
        problem = f"No minimum AU is known for {run.model!r}" if run.model else "The run names no model"
        yield UTILISATION.unchecked(run.path, run.lacking(problem), **values)
    else:
        yield UTILISATION.passes(run.path, f"AU is {au:.2f}%; {run.model} needs {minimum}%.", **values)


def single_host(run: Run, edition: Edition) -> Iterator[Finding]:
    hosts, accelerators = run.summary.hosts, run.summary.accelerators
    if not hosts or not accelerators:
        yield SINGLE_HOST.unchecked(run.path, run.lacking(_NO_COUNTS))
    elif hosts == 1 and accelerators < _FEWEST_ON_ONE_HOST:
        message = f"The single host has fewer than {_FEWEST_ON_ONE_HOST} accelerators: {accelerators}."
        yield SINGLE_HOST.warns(run.path, message, hosts=hosts, accelerators=accelerators)
    else:
        message = f"The run has {hosts} hosts." if hosts > 1 else f"The host has {accelerators} accelerators."
        yield SINGLE_HOST.passes(run.path, message, hosts=hosts, accelerators=accelerators)


def even_spread(run: Run, edition: Edition) -> Iterator[Finding]:
    hosts, accelerators = run.summary.hosts, run.summary.accelerators
    if not hosts or not accelerators:
        yield EVEN_SPREAD.unchecked(run.path, run.lacking(_NO_COUNTS))
    elif accelerators % hosts:
        message = f"{accelerators} accelerators do not divide evenly among {hosts} hosts."
        yield EVEN_SPREAD.fails(run.path, message, hosts=hosts, accelerators=accelerators)
    else:
        message = f"Accelerators on each host: {accelerators // hosts}."
        yield EVEN_SPREAD.passes(run.path, message, hosts=hosts, accelerators=accelerators)


def similar_hosts(run: Run, edition: Edition) -> Iterator[Finding]:
    """Only the metadata can tell. The tool itself may leave `system_info` null, which gives no finding."""
    if run.summary.hosts == 1:
        yield SIMILAR_HOSTS.passes(run.path, "There is one host.")
    elif run.metadata is None:
        yield SIMILAR_HOSTS.unchecked(run.path, run.lacking("The run has no metadata to describe its hosts"))
    else:
        amounts = {"memory": run.metadata.host_memory_bytes, "cores": run.metadata.host_cores}
        ratios = {name: max(each) / min(each) for name, each in amounts.items() if len(each) > 1}
        if ratios:
            found = " and ".join(f"{ratio:.4g} times in {name}" for name, ratio in ratios.items())
            message = f"Hosts differ by {found}; more than {_WIDEST_SPREAD} times is a warning."
            verdict = SIMILAR_HOSTS.warns if max(ratios.values()) > _WIDEST_SPREAD else SIMILAR_HOSTS.passes
            yield verdict(run.path, message, **{f"{name}_ratio": ratio for name, ratio in ratios.items()})


def separate_folders(run: Run, edition: Edition) -> Iterator[Finding]:
    """The two paths stay out of the finding: they are a machine's, and findings get published."""
    data = (run.metadata.data_dir if run.metadata else None) or run.config.data_folder
    results = run.metadata.results_dir if run.metadata else None
    if not data or not results:
        yield SEPARATE_FOLDERS.unchecked(run.path, run.lacking("No metadata gives data_dir and results_dir"))
    elif posixpath.normpath(data) == posixpath.normpath(results):
        yield SEPARATE_FOLDERS.fails(run.path, "data_dir and results_dir are the same folder.")
    else:
        yield SEPARATE_FOLDERS.passes(run.path, "data_dir and results_dir differ.")


def overrides(run: Run, edition: Edition) -> Iterator[Finding]:
    """A run is CLOSED if its folder or its metadata claims so."""
    claims = (run.place.division, run.metadata.division if run.metadata else None)
    is_open = "open" in claims and "closed" not in claims
    rule, allowed, division = (
        (OPEN_OVERRIDES, OPEN_KEYS, "OPEN") if is_open else (CLOSED_OVERRIDES, CLOSED_KEYS, "CLOSED")
    )
    changed = {*(run.overrides.keys if run.overrides else ()), *_edited(run)} - edition.injected_keys
    refused = sorted(changed - allowed)
    if refused and changed <= OPEN_KEYS and "closed" not in claims:
        message = f"Only OPEN may change {', '.join(refused)}, and nothing says which division the run is in."
        yield rule.unchecked(run.path, message, "Put it under closed/ or open/.", refused=[*refused])
    elif refused:
        remedy = "The OPEN division allows this." if changed <= OPEN_KEYS else ""
        yield rule.fails(
            run.path, f"{division} may not change {', '.join(refused)}.", remedy, refused=[*refused]
        )
    elif run.overrides is None:
        yield rule.unchecked(run.path, run.lacking("Neither overrides.yaml nor metadata lists the overrides"))
    else:
        yield rule.passes(
            run.path, f"{division} allows what was changed: {', '.join(sorted(changed)) or 'nothing'}."
        )


def _edited(run: Run) -> Iterator[str]:
    """Settings that differ from the model's own. Editing the workload's file leaves no override behind."""
    if run.model in MODELS:
        shapes, config = MODELS[run.model].shapes(run.accelerator), run.config
        if config.record_bytes not in (None, shapes[0].record_bytes):
            yield "dataset.record_length" + "_bytes" * ("record_length" not in config.keys)
        if config.samples_per_file not in (None, shapes[0].samples_per_file):
            yield "dataset.num_samples_per_file"
        if config.batch_size not in (None, *(shape.batch_size for shape in shapes)):
            yield "reader.batch_size"
