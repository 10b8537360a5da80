"""Work out which edition a tree belongs to."""

from collections.abc import Iterator, Sequence

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.editions import EDITIONS, FIRST_EDITION, Edition, edition_number
from mlperf_harness.mlperf_storage.model import Run

_ASK = f"Say which with --edition ({', '.join(EDITIONS)})."
_CHECKPOINTING_ROUNDS = {2025: "2.0", 2026: "3.0"}


def detect_edition(runs: Sequence[Run]) -> Edition:
    """The one edition that every run fits. A run that tells nothing fits them all."""
    if earliest := next((run for run in runs if _is_of_first_edition(run)), None):
        raise InputError(
            f"{'This run' if earliest.path == '.' else earliest.path} is of MLPerf Storage edition"
            f" {FIRST_EDITION}, which cannot be checked: it records neither hosts nor memory.",
            f"Editions {', '.join(EDITIONS)} can be checked.",
        )
    examples: dict[tuple[str, ...], str] = {}
    for run in runs:
        examples.setdefault(_editions_of(run), run.path)
    fitting = [name for name in EDITIONS if all(name in names for names in examples)]
    if len(fitting) > 1:
        # Both editions have the same checkpointing workloads, so without metadata only the year tells.
        years = {run.date.year for run in runs if run.kind == "checkpointing" and run.date}
        fitting = [
            name for name in fitting if {name} == set(map(_CHECKPOINTING_ROUNDS.get, years))
        ] or fitting
    if len(fitting) == 1:
        return EDITIONS[fitting[0]]
    if fitting:
        cause = next((f" In {run.path}: {run.broken[0]}" for run in runs if run.broken), "")
        raise InputError(f"These results could be of edition {' or '.join(fitting)}.{cause}", _ASK)
    mixed = (f"{path} is {' or '.join(names)}" for names, path in examples.items() if names != (*EDITIONS,))
    raise InputError(
        f"These results are of different editions: {'; '.join(mixed)}.",
        f"Check each edition's folder by itself, or apply one edition to all. {_ASK}",
    )


def _is_of_first_edition(run: Run) -> bool:
    """Its summary names the model and no hosts, and its workload files name no accelerator."""
    summary = run.summary
    return summary.trained and summary.names_model and not (summary.describes_hosts or run.accelerator)


def _editions_of(run: Run) -> tuple[str, ...]:
    """Each clue narrows the choice, unless it contradicts a stronger one."""
    possible = tuple(EDITIONS)
    for clue in _clues(run):
        possible = tuple(name for name in possible if name in clue) or possible
        if len(possible) == 1:
            break
    return possible


def _clues(run: Run) -> Iterator[list[str]]:
    """The editions that each piece of evidence allows, strongest first."""
    editions = EDITIONS.values()
    if run.provenance and run.provenance.edition:
        yield [edition_number(run.provenance.edition)]
    yield [edition.name for edition in editions if run.kind in edition.kinds]
    for keys in (run.metadata.keys if run.metadata else frozenset(), run.config.keys):
        for key in sorted(key for edition in editions for key in edition.spellings & keys):
            yield [edition.name for edition in editions if key in edition.spellings]
    yield [edition.name for edition in editions if run.code_image and edition.has_checker]
    yield [edition.name for edition in editions if run.model in edition.models]
    yield [edition.name for edition in editions if run.accelerator in edition.accelerators]
    config_folder = run.config_folder.parts[-1].lower() if run.config_folder else None
    yield [edition.name for edition in editions if config_folder == edition.config_folder]
