"""The rules that hold for a run of any benchmark."""

import posixpath
from collections.abc import Iterator

from mlperf_harness.formats.findings import Finding
from mlperf_harness.mlperf_storage.evidence import DATA_ARGUMENTS
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.rules.base import SINCE_2, SINCE_3, Judge, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.values import count, text, word

READABLE = StorageRule("readable", "Every file and folder that the rules use can be read.", quiet=True)
COVERAGE = StorageRule("coverage", "The tree holds nothing that could be a result and was not checked.")
ABANDONED = StorageRule("abandoned-run", "Every run folder has a summary.")
IDENTITY = StorageRule(
    "run-identity", "The run is a workload of the edition, and its files agree on its size.", quiet=True
)
VERIFICATION = StorageRule(
    "verification", "The submission tool did not call the run invalid.", SINCE_2, quiet=True
)
ONE_METADATA = StorageRule(
    "LEAF-01", "A vector database or KV cache run has exactly one metadata file.", SINCE_3
)

_SEPARATE_FOLDERS = "The data and results folders differ."
_SEPARATE_FILESYSTEMS = "The data and the results are on different file systems."
TRAINING_FOLDERS = StorageRule("3.4.1", _SEPARATE_FOLDERS, SINCE_2)
CHECKPOINT_FOLDERS = StorageRule("4.4.1", _SEPARATE_FOLDERS, SINCE_2)
VECTOR_FOLDERS = StorageRule("5.4.1", _SEPARATE_FOLDERS, SINCE_3)
TRAINING_FILESYSTEMS = StorageRule("3.4.2", _SEPARATE_FILESYSTEMS, SINCE_3)
CHECKPOINT_FILESYSTEMS = StorageRule("4.4.2", _SEPARATE_FILESYSTEMS, SINCE_3)
VECTOR_FILESYSTEMS = StorageRule("5.4.2", _SEPARATE_FILESYSTEMS, SINCE_3)
CACHE_FILESYSTEMS = StorageRule("6.4.1", _SEPARATE_FILESYSTEMS, SINCE_3)


@judges(READABLE)
def readable(run: Run, terms: Terms) -> Iterator[Finding]:
    for problem in run.broken:
        yield READABLE.unchecked(run.path, problem, "Restore the file from the original run.")
    if not run.broken:
        yield READABLE.passes(run.path, "No file that was read is broken.")


@judges(ABANDONED)
def abandoned(run: Run, terms: Terms) -> Iterator[Finding]:
    yield ABANDONED.warns(
        run.path,
        "The run has no summary.json, so it carries no result and is not counted.",
        "Remove the folder, or restore its summary.",
    )


@judges(COVERAGE)
def foreign(run: Run, terms: Terms) -> Iterator[Finding]:
    name = run.kind or (run.metadata and run.metadata.benchmark)
    lacks = f"no benchmark {name!r}" if name else "no benchmark that writes such files"
    yield COVERAGE.unchecked(
        run.path, f"Edition {terms.edition.name} has {lacks}, so this run was not checked."
    )


@judges(IDENTITY)
def identity(run: Run, terms: Terms) -> Iterator[Finding]:
    edition = terms.edition
    named = [("accelerator type", run.accelerator, edition.accelerators)]
    if run.kind == "training":
        named.append(("model", run.model, edition.models))
    faults = [
        f"Edition {edition.name} has no {what} {name!r}, only {', '.join(known)}."
        for what, name, known in named
        if name and name not in known
    ]
    asked_type = word(run.argument("accelerator_type"))
    if asked_type and asked_type != run.accelerator and not faults:
        faults.append(f"The metadata names two accelerator types, {run.accelerator!r} and {asked_type!r}.")
    doubts = [
        f"{key} is {used:,} in the summary, which counts, and {asked:,} in the configuration."
        for key, used, asked in (
            ("num_files_train", run.summary.files, run.config.files),
            ("num_samples_per_file", run.summary.samples_per_file, run.config.samples_per_file),
            ("num_accelerators", run.summary.accelerators, count(run.argument("num_accelerators"))),
        )
        if used is not None and asked is not None and used != asked
    ]
    for ending in ("summary.json", "metadata.json"):
        if sum(name.endswith(ending) for name in run.folder.files) > 1:
            read = text(run.folder.file_ending(ending))
            doubts.append(f"Several files end in {ending}, and only {read} was checked.")
    if faults or doubts:
        yield (IDENTITY.fails if faults else IDENTITY.warns)(run.path, " ".join(faults + doubts))
    else:
        yield IDENTITY.passes(run.path, f"Nothing in the run contradicts itself or edition {edition.name}.")


@judges(VERIFICATION)
def verification(run: Run, terms: Terms) -> Iterator[Finding]:
    verdict = run.metadata.verification if run.metadata else None
    if verdict not in (None, "closed", "open"):
        message = f"The submission tool's verification of the run is {str(verdict).upper()}."
        yield VERIFICATION.fails(run.path, message, "Its log says why. Mend that, and run again.")
    elif verdict == "open" and run.place.division == "closed":
        message = "The run is filed under closed/, but the submission tool verified it only as OPEN."
        yield VERIFICATION.warns(run.path, message, "It is judged here by the CLOSED rules.")
    else:
        yield VERIFICATION.passes(
            run.path, f"The submission tool's verification is {(verdict or 'not recorded').upper()}."
        )


@judges(ONE_METADATA)
def one_metadata(run: Run, terms: Terms) -> Iterator[Finding]:
    found = sum(name.endswith("_metadata.json") for name in run.folder.files)
    message = f"The run has {found} of {run.kind}_<time>_metadata.json, and needs exactly 1."
    yield ONE_METADATA.decides(found == 1, run.path, message, metadata_files=found)


def _used_object_api(run: Run) -> bool:
    recorded = (run.argument("data_access_protocol"), run.setting("storage.storage_type"))
    return bool({"object", "s3"} & set(map(word, recorded)))


def storage_api(run: Run, terms: Terms) -> str:
    """`file`, `object` or `daos`: what the description says, or else what the run itself recorded."""
    description = terms.description(run)
    if description and description.benchmark_api:
        return description.benchmark_api
    return "object" if _used_object_api(run) else "file"


def _same_folder(run: Run) -> bool | None:
    """The two paths stay out of all findings: they are a machine's, and findings get published."""
    data = (run.metadata.data_folder(run.kind) if run.metadata else None) or run.config.data_folder
    results = run.metadata.results_dir if run.metadata else None
    return posixpath.normpath(data) == posixpath.normpath(results) if data and results else None


def separate_folders(rule: StorageRule) -> Judge[Run]:
    @judges(rule)
    def findings(run: Run, terms: Terms) -> Iterator[Finding]:
        both, same = f"{DATA_ARGUMENTS[run.kind or 'training']} and results_dir", _same_folder(run)
        if rule is VECTOR_FOLDERS and storage_api(run, terms) == "object":
            yield rule.passes(run.path, "An object store has no folder to compare.")
        elif rule is VECTOR_FOLDERS and run.metadata and same is not False:
            yield rule.breach(terms.regime(run.date), run.path, f"{both} must both be set, and differ.")
        elif same is None:
            yield rule.unchecked(run.path, run.lacking(f"No metadata gives {both}"))
        else:
            yield rule.decides(not same, run.path, f"{both} {'are the same folder' if same else 'differ'}.")

    return findings


def separate_filesystems(rule: StorageRule) -> Judge[Run]:
    @judges(rule)
    def findings(run: Run, terms: Terms) -> Iterator[Finding]:
        regime, same = terms.regime(run.date), run.same_filesystem
        shared = "The results were written to the file system that holds the data."
        remedy = "Run again with --results-dir on another file system."
        unknown = (
            "Neither fs_separation.json nor a df table in the log shows where the data and the results were"
        )
        # A description's word for the API does not outweigh a run that found itself on the data's file system.
        api = storage_api(run, terms)
        is_exempt = rule is not CACHE_FILESYSTEMS and api != "file" and (not same or _used_object_api(run))
        if run.phase != "run":
            if same is not None:
                yield (
                    rule.warns(run.path, shared, remedy)
                    if same
                    else rule.passes(run.path, _SEPARATE_FILESYSTEMS)
                )
        elif is_exempt:
            yield rule.passes(
                run.path, f"The data is reached through the {api} API, and not as a file system."
            )
        elif same and terms.chosen_regime == "round":
            yield rule.breach("round", run.path, shared, remedy)
        elif same or (rule is CACHE_FILESYSTEMS and _same_folder(run)):
            # This disturbs the measurement itself, so no date or option in the run's own files excuses it.
            if same and regime == "round":
                remedy += " MLCommons only warned of this during the round, as --regime round does."
            yield rule.fails(run.path, shared, remedy)
        elif same is not None:
            yield rule.passes(run.path, _SEPARATE_FILESYSTEMS)
        elif rule is CACHE_FILESYSTEMS:  # its tool does not probe, so no submitter could supply the evidence
            yield rule.warns(run.path, run.lacking(unknown), "Compare the two folders' mounts by hand.")
        else:
            yield rule.breach(regime, run.path, run.lacking(unknown))

    return findings
