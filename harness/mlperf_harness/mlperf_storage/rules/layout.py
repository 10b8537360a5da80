"""The rules on which files and folders a submission holds, from its root down to a run."""

from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.editions import KINDS
from mlperf_harness.mlperf_storage.model import (
    DIVISIONS,
    Folder,
    Root,
    Run,
    Submitter,
    System,
    Workload,
    latest,
)
from mlperf_harness.mlperf_storage.rules.base import (
    SINCE_2,
    SINCE_3,
    Judge,
    StorageRule,
    Terms,
    judges,
    missing,
    others,
)
from mlperf_harness.mlperf_storage.rules.group import RUN_COUNT
from mlperf_harness.mlperf_storage.values import leaf_time, listed, text
from mlperf_harness.mlperf_storage.workloads import LANGUAGE_MODELS

SUBMITTER_NAME = StorageRule("2.1.1", "A submitter's name has no blanks.", SINCE_3)
TOP_LEVEL = StorageRule("2.1.2", "The root holds only the divisions and the code images.", SINCE_3)
DIVISION = StorageRule("2.1.4", "A division holds a folder for each submitter.", SINCE_3)
SUBMITTER = StorageRule("2.1.5", "A submitter has exactly the folders results and systems.", SINCE_3)
DESCRIPTIONS = StorageRule("2.1.7", "Each system has a valid description, and a PDF.", SINCE_2)
SYSTEMS = StorageRule("2.1.8", "results/ holds at least one system.", SINCE_3)
SYSTEM_NAME = StorageRule("2.1.9", "A description is of the system that it is named after.", SINCE_3)
BENCHMARKS = StorageRule(
    "2.1.10", "A system holds only benchmarks, and each benchmark only its own runs.", SINCE_3
)
TRAINING_MODELS = StorageRule("2.1.11", "training/ holds only the edition's models.", SINCE_3)
PHASES = StorageRule("2.1.12", "A training workload has a folder for each phase.", SINCE_2)
ONE_DATAGEN = StorageRule("2.1.13", "datagen/ holds exactly one leaf.", SINCE_3)
DATAGEN_FILES = StorageRule("2.1.14", "A datagen leaf has its logs and metadata.", SINCE_3)
DATAGEN_CONFIG = StorageRule("2.1.15", "A datagen leaf has its DLIO configuration.", SINCE_3)
TRAINING_TABLE = StorageRule("2.1.16", "A training workload has run/results.json.", SINCE_3)
RUN_FILES = StorageRule("2.1.19", "A training run has its logs and outputs.", SINCE_3)
RUN_CONFIG = StorageRule("2.1.20", "A training run has its DLIO configuration.", SINCE_2)
CHECKPOINT_MODELS = StorageRule("2.1.21", "checkpointing/ holds only the four models.", SINCE_3)
CHECKPOINT_TABLE = StorageRule("2.1.22", "A checkpointing workload has results.json.", SINCE_3)
CHECKPOINT_LEAVES = StorageRule("2.1.23", "A checkpointing workload has one leaf or two.", SINCE_3)
CHECKPOINT_FILES = StorageRule("2.1.25", "A checkpointing run has its logs and outputs.", SINCE_3)
CHECKPOINT_CONFIG = StorageRule("2.1.26", "A checkpointing run has its DLIO configuration.", SINCE_3)

_OUTPUTS = ("*output.json", "*per_epoch_stats.json", "*summary.json")
_CONFIG_FILES = ("config.yaml", "hydra.yaml", "overrides.yaml")


@judges(TOP_LEVEL, DIVISION)
def root(subject: Root, terms: Terms) -> Iterator[Finding]:
    folder = subject.folder
    if extra := others(folder.children, (*DIVISIONS, *subject.pools)):
        yield TOP_LEVEL.refuses(folder.path, "The root", extra, "closed, open and pools of code images")
    else:
        yield TOP_LEVEL.passes(folder.path, "The root holds only divisions and code images.")
    for division in subject.divisions:
        found = len(division.children)
        yield DIVISION.decides(found, division.path, f"Submitters in the division: {found}.")


@judges(SUBMITTER_NAME, SUBMITTER, SYSTEMS)
def submitter(subject: Submitter, terms: Terms) -> Iterator[Finding]:
    path, wanted = subject.folder.path, ("results", "systems")
    if any(map(str.isspace, subject.name)):
        yield SUBMITTER_NAME.fails(path, "The submitter's name has a blank.", "Put a dash in its place.")
    else:
        yield SUBMITTER_NAME.passes(path, "The submitter's name has no blank.")
    if extra := others(subject.folder.children, wanted):
        yield SUBMITTER.refuses(path, "A submitter's folder", extra, "results and systems")
    else:
        yield SUBMITTER.demands(path, "The submitter's folder", wanted, subject.folder.children)
    if subject.results:
        found = len(subject.results.children)
        yield SYSTEMS.decides(found, path, f"Systems in results/: {found}.")


@judges(DESCRIPTIONS)
def description_pairs(subject: Submitter, terms: Terms) -> Iterator[Finding]:
    """A system that lacks one of its own pair is reported on that system."""
    if subject.systems is None:
        return
    files, systems = set(subject.systems.files.values()), subject.results.children if subject.results else ()
    allowed = {
        name
        for name, file in zip(files, map(PurePosixPath, files), strict=True)
        if file.suffix == ".md"
        or (
            file.suffix in (".yaml", ".pdf")
            and (file.stem in systems or {f"{file.stem}.yaml", f"{file.stem}.pdf"} <= files)
        )
    }
    if extra := others((*files, *subject.systems.children), allowed):
        yield DESCRIPTIONS.refuses(
            subject.folder.path, "systems/", extra, "pairs of .yaml and .pdf, and .md files"
        )


@judges(DESCRIPTIONS, SYSTEM_NAME)
def description(system: System, terms: Terms) -> Iterator[Finding]:
    files, path, found = system.description_files or {}, system.folder.path, system.description
    if terms.edition.has_checker:
        wanted, present = [f"{system.name}.yaml", f"{system.name}.pdf"], set(files.values())
    else:
        written = "json" if f"{system.name}.json".lower() in files else "yaml"
        wanted = [f"{system.name}.{written}", f"{system.name}.pdf"]
        present = {name for name in wanted if name.lower() in files}
    if not terms.edition.has_checker and len(absent := missing(wanted, present)) == 1:
        # Submissions in which several systems share one PDF, or one description, were published in 2.0.
        endings = (".pdf",) if absent[0].endswith(".pdf") else (".yaml", ".json")
        if shared := sorted(text(name) or "" for key, name in files.items() if key.endswith(endings)):
            message = f"The submitter's systems/ lacks {absent[0]}, but has {listed(shared, 3)}."
            yield DESCRIPTIONS.warns(path, message, "Check that one covers this system.", missing=[*absent])
            return
    if not (found and (found.errors or found.gaps)) or missing(wanted, present):
        yield DESCRIPTIONS.demands(path, "The submitter's systems/", wanted, present)
    if found is None:
        return
    if found.errors:
        message = f"{wanted[0]} is not a valid description: {_clauses(found.errors)}"
        yield DESCRIPTIONS.fails(path, message, errors=[*found.errors])
    if found.gaps:
        message = f"{wanted[0]} leaves out hardware: {_clauses(found.gaps)}"
        yield DESCRIPTIONS.breach(terms.regime(latest(system.leaves)), path, message, errors=[*found.gaps])
    if found.name:
        verdict = SYSTEM_NAME.passes if found.name == system.name else SYSTEM_NAME.warns
        yield verdict(path, f"The description of {system.name} has the submission_name {found.name:.80}.")


def _clauses(problems: tuple[str, ...], most: int = 5) -> str:
    more = f"; and {len(problems) - most:,} more" if len(problems) > most else ""
    return f"{'; '.join(problems[:most]).rstrip('.')}{more}."


def _only(rule: StorageRule, folder: Folder, holder: str, allowed: Collection[str]) -> Finding:
    if extra := others(folder.children, allowed):
        return rule.refuses(folder.path, holder, extra, ", ".join(allowed))
    return rule.decides(
        folder.children, folder.path, f"{holder} holds {listed(folder.children) or 'no folder'}."
    )


@judges(BENCHMARKS, TRAINING_MODELS, CHECKPOINT_MODELS)
def benchmarks(system: System, terms: Terms) -> Iterator[Finding]:
    yield _only(BENCHMARKS, system.folder, "A system", KINDS)
    if training := system.benchmarks.get("training"):
        yield _only(TRAINING_MODELS, training, "training/", terms.edition.models)
    if checkpointing := system.benchmarks.get("checkpointing"):
        yield _only(CHECKPOINT_MODELS, checkpointing, "checkpointing/", LANGUAGE_MODELS)
    for kind in ("vector_database", "kv_cache"):
        if kind in system.benchmarks and not any(leaf.place.kind == kind for leaf in system.leaves):
            yield BENCHMARKS.fails(system.benchmarks[kind].path, f"{kind}/ holds no run.")


@judges(BENCHMARKS, TRAINING_MODELS, CHECKPOINT_MODELS, PHASES)
def filing(run: Run, terms: Terms) -> Iterator[Finding]:
    """A run must lie where the published table would look for it."""
    place, names = run.place, [name.lower() for name in reversed(run.names)]
    if place.system is None:
        return
    if place.kind and place.kind != run.kind:
        yield BENCHMARKS.fails(run.path, f"This run of {run.kind} is filed under {place.kind}/.")
    elif run.kind == "training":
        if not place.workload or (terms.edition.has_checker and names[1:4:2] != ["run", "training"]):
            yield PHASES.fails(run.path, "The run is not in its system's training/<model>/run/.")
        elif run.model and names[2] in terms.edition.models and names[2] != run.model:
            yield TRAINING_MODELS.fails(run.path, f"This run of {run.model} is filed under {names[2]}/.")
    elif run.kind == "checkpointing" and names[1] in LANGUAGE_MODELS and names[1] != run.model:
        yield CHECKPOINT_MODELS.fails(run.path, f"This run of {run.model} is filed under {names[1]}/.")


@judges(PHASES)
def phases(workload: Workload, terms: Terms) -> Iterator[Finding]:
    edition, path = terms.edition, workload.path
    present = workload.folder.children if edition.has_checker else workload.folder.folders
    if edition.has_checker and (extra := others(present, edition.phases)):
        yield PHASES.refuses(path, "A workload", extra, ", ".join(edition.phases))
    if missing(edition.phases, present) == ["datasize"]:
        yield PHASES.breach(
            terms.regime(workload.date), path, "The workload lacks datasize.", missing=["datasize"]
        )
    else:
        yield PHASES.demands(path, "The workload", edition.phases, present)


def _no_leaves(folder: Folder) -> list[str]:
    return others(folder.children, {name for name in folder.children if leaf_time(name)})


@judges(RUN_COUNT, ONE_DATAGEN, TRAINING_TABLE)
def training_leaves(workload: Workload, terms: Terms) -> Iterator[Finding]:
    if not terms.edition.phases:
        return
    if datagen := workload.phases.get("datagen"):
        if extra := _no_leaves(datagen):
            yield ONE_DATAGEN.refuses(datagen.path, "datagen/", extra, "one folder named YYYYMMDD_HHMMSS")
        else:
            found = len(datagen.children)
            yield ONE_DATAGEN.decides(
                found == 1, datagen.path, f"datagen/ needs exactly 1 leaf, and has {found}."
            )
    if runs := workload.phases.get("run"):
        yield _table(TRAINING_TABLE, runs, workload, terms)
        named = {run.name for run in (*workload.runs, *workload.abandoned)}
        if not workload.runs:
            yield RUN_COUNT.fails(runs.path, "The workload has no finished run.", runs=0)
        elif terms.edition.has_checker and (
            extra := [name for name in _no_leaves(runs) if name not in named]
        ):
            yield RUN_COUNT.refuses(runs.path, "run/", extra, "runs")


def _table(rule: StorageRule, folder: Folder, workload: Workload, terms: Terms) -> Finding:
    if "results.json" in folder.files.values():
        return rule.passes(folder.path, "The folder holds results.json.")
    remedy = "`mlpstorage reports reportgen` writes it."
    regime = terms.regime(workload.date)
    return rule.breach(
        regime, folder.path, "The folder lacks results.json.", remedy, missing=["results.json"]
    )


@judges(CHECKPOINT_TABLE, CHECKPOINT_LEAVES)
def checkpoint_leaves(workload: Workload, terms: Terms) -> Iterator[Finding]:
    yield _table(CHECKPOINT_TABLE, workload.folder, workload, terms)
    if extra := _no_leaves(workload.folder):
        yield CHECKPOINT_LEAVES.refuses(workload.path, "The workload", extra, "folders named YYYYMMDD_HHMMSS")
    else:
        found = len(workload.runs)
        message = f"The workload needs 1 or 2 finished runs, and has {found}."
        yield CHECKPOINT_LEAVES.decides(found in (1, 2), workload.path, message, runs=found)


def _logs(prefix: str) -> tuple[str, ...]:
    return f"{prefix}.stdout.log", f"{prefix}.stderr.log", "dlio.log"


def run_files(rule: StorageRule) -> Judge[Run]:
    """Logs and outputs count by their presence alone: large ones were published as stand-ins."""

    @judges(rule)
    def findings(run: Run, terms: Terms) -> Iterator[Finding]:
        wanted = (*_logs(f"{run.kind}_run"), *_OUTPUTS)
        yield rule.demands(run.path, "The run", wanted, set(run.folder.files.values()))

    return findings


@judges(DATAGEN_FILES)
def datagen_files(leaf: Run, terms: Terms) -> Iterator[Finding]:
    wanted = (*_logs("training_datagen"), "*_metadata.json")
    yield _as_of_its_date(
        DATAGEN_FILES,
        DATAGEN_FILES.demands(leaf.path, "The leaf", wanted, set(leaf.folder.files.values())),
        leaf,
        terms,
    )


def config_files(rule: StorageRule) -> Judge[Run]:
    @judges(rule)
    def findings(run: Run, terms: Terms) -> Iterator[Finding]:
        folder, name, is_exact = run.config_folder, terms.edition.config_folder, terms.edition.has_checker
        present: Collection[str] = ()
        if folder and name == (folder.parts[-1] if is_exact else folder.parts[-1].lower()):
            present = (*folder.files.values(), *folder.children) if is_exact else folder.files
        if is_exact and (extra := others(present, _CONFIG_FILES)):
            yield rule.refuses(run.path, f"{name}/", extra, ", ".join(_CONFIG_FILES))
        else:
            finding = rule.demands(run.path, f"{name}/", _CONFIG_FILES, present)
            yield _as_of_its_date(rule, finding, run, terms) if run.phase == "datagen" else finding

    return findings


def _as_of_its_date(rule: StorageRule, finding: Finding, leaf: Run, terms: Terms) -> Finding:
    """Datagen leaves that lack files were published in the round."""
    if finding.status == "pass":
        return finding
    return rule.breach(terms.regime(leaf.date), finding.path, finding.message, **finding.values)
