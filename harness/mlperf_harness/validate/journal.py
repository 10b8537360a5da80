"""The runs that an unfinished validation has made. A finished one leaves no journal, so none is reused."""

from collections.abc import Iterator
from pathlib import Path

from mlperf_harness import __version__
from mlperf_harness.evidence.runs import own_run
from mlperf_harness.evidence.stored import verified_baseline
from mlperf_harness.files.documents import read_text
from mlperf_harness.recipe.model import Recipe
from mlperf_harness.result.run import Run
from mlperf_harness.runner.session import Session
from mlperf_harness.validate.presets import Preset


def journal_path(session: Session, preset: Preset) -> Path:
    return session.output_dir / f".validation-{preset}.unfinished"


def note(journal: Path, run: Run) -> None:
    with journal.open("a", encoding="utf-8") as file:
        file.write(f"{run.folder.name}\n")


def left_over(session: Session, journal: Path) -> Iterator[Run]:
    """Newest first."""
    for name in reversed(read_text(journal).splitlines() if journal.exists() else []):
        if run := own_run(session.output_dir / Path(name).name, session.key):
            yield run


def is_current(session: Session, run: Run, recipe: Recipe) -> bool:
    """Whether running it again now would state the same terms: target, status, protocol and baseline."""
    if run.recipe.replace(checkpoint=None) != recipe or run.report.harness != __version__:
        return False
    shown = {recipe.workload: run.report.verified_baseline} if recipe.profile == "max" else {}
    if lineage := run.report.checkpoint_provenance:
        shown[lineage.source_workload] = lineage.verified_baseline
    return all(baseline == verified_baseline(session.registry, name) for name, baseline in shown.items())
