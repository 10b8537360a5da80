"""Keep what `seal` checked beside its run, so that any later package of that run states it too."""

from pathlib import Path

from mlperf_harness.formats.self_check import SelfCheck
from mlperf_harness.host.files import read_model
from mlperf_harness.host.scratch import write_file
from mlperf_harness.results.run import Run


def _path(run: Run) -> Path:
    """It is named for the run's signed statement, so it can be taken for no other run's.

    The folder is hidden, since results may lie among an author's files, and it must not be sealed as code.
    """
    return (
        run.folder.absolute().parent / ".self-checks" / f"{run.sealed.signed.digest.partition(':')[2]}.json"
    )


def keep_self_check(run: Run, check: SelfCheck) -> None:
    write_file(_path(run), check.to_json())


def kept_self_check(run: Run) -> SelfCheck | None:
    return read_model(SelfCheck, _path(run)) if _path(run).is_file() else None
