"""The rules on which files and folders a submission holds, and on the phases before its runs."""

from collections.abc import Collection, Iterator, Sequence

from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.mlperf_storage.editions import Edition
from mlperf_harness.mlperf_storage.model import Results, Run, Workload

DESCRIPTIONS = Rule("2.1.7", "Each system has a .yaml and a .pdf description.")
PHASES = Rule("2.1.12", "A workload has a folder for each phase.")
RUN_FILES = Rule("2.1.19", "A run has its logs and outputs.")
CONFIG_FILES = Rule("2.1.20", "A run has its DLIO configuration.")
PREPARED_SIZE = Rule("3.3.1", "A run uses no fewer files than datasize gave, and no more than datagen made.")

_RUN_FILES = (
    "training_run.stdout.log",
    "training_run.stderr.log",
    "*output.json",
    "*per_epoch_stats.json",
    "*summary.json",
    "dlio.log",
)


def _holds(rule: Rule, path: str, holder: str, wanted: Sequence[str], present: Collection[str]) -> Finding:
    missing = [
        name
        for name in wanted
        if name.lower() not in present and not (name[0] == "*" and any(p.endswith(name[1:]) for p in present))
    ]
    if missing:
        return rule.fails(path, f"{holder} lacks {', '.join(missing)}.", missing=[*missing])
    return rule.passes(path, f"{holder} holds {', '.join(wanted)}.")


def descriptions(results: Results, edition: Edition) -> Iterator[Finding]:
    for system in results.systems:
        wanted = [f"{system.name}.yaml", f"{system.name}.pdf"]
        yield _holds(DESCRIPTIONS, system.path, "The submitter's systems/", wanted, system.descriptions)


def phases(results: Results, edition: Edition) -> Iterator[Finding]:
    for workload in results.workloads.values():
        yield _holds(PHASES, workload.path, "The workload", edition.phases, workload.folders)
    for run in results.runs:
        if run.place.system and not run.place.workload:
            yield PHASES.fails(run.path, "The run is not in its system's training/<model>/run/.")


def run_files(run: Run, edition: Edition) -> Iterator[Finding]:
    yield _holds(RUN_FILES, run.path, "The run", _RUN_FILES, run.files)


def config_files(run: Run, edition: Edition) -> Iterator[Finding]:
    present = run.config_files if run.config_folder == edition.config_folder else ()
    wanted = ("config.yaml", "hydra.yaml", "overrides.yaml")
    yield _holds(CONFIG_FILES, run.path, f"{edition.config_folder}/", wanted, present)


def prepared_size(results: Results, edition: Edition) -> Iterator[Finding]:
    for run in results.runs:
        if workload := results.workloads.get(run.place.workload or ""):
            yield _between(run, workload, edition)


def _between(run: Run, workload: Workload, edition: Edition) -> Finding:
    files, least = run.dataset_files, _datasize(run, workload)
    most = max(
        (made.dataset_files for made in workload.datagen if made.dataset_files is not None), default=None
    )
    values = {"datasize_files": least, "actual_files": files, "datagen_files": most}
    if files is None:
        return PREPARED_SIZE.unchecked(
            run.path, run.lacking("The run has no usable num_files_train"), **values
        )
    used = f"The run used {files:,} files"
    if least is not None and files < least:
        return PREPARED_SIZE.fails(run.path, f"{used}, fewer than the {least:,} of datasize.", **values)
    if most is not None and files > most:
        return PREPARED_SIZE.fails(run.path, f"{used}, more than the {most:,} of datagen.", **values)
    bounds = {"datasize": least, "datagen": most}
    if missing := [phase for phase, bound in bounds.items() if bound is None and phase in edition.phases]:
        message = f"{used}, but no record of {' or '.join(missing)} gives a count to compare."
        return PREPARED_SIZE.unchecked(run.path, message, **values)
    compared = " and ".join(f"{phase} has {bound:,}" for phase, bound in bounds.items() if bound is not None)
    return PREPARED_SIZE.passes(run.path, f"{used}; {compared}.", **values)


def _datasize(run: Run, workload: Workload) -> int | None:
    """The latest sizing among those most like the run: a submitter may size several set-ups."""

    def likeness(sized: Run) -> tuple[bool, bool, str]:
        accelerators = sized.metadata.accelerators if sized.metadata else None
        return sized.accelerator == run.accelerator, accelerators == run.summary.accelerators, sized.path

    counted = [sized for sized in workload.datasize if sized.dataset_files is not None]
    return max(counted, key=likeness).dataset_files if counted else None
