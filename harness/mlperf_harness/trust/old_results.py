"""What a run took from files that it was given, any of which may hold the result of an earlier run.

Ask about the rerun, whose report the reader's own machine wrote. An author could edit the original's.
"""

from collections.abc import Collection, Iterable, Mapping

from mlperf_harness.trust.agreement import given_files
from mlperf_harness.trust.names import files_named
from mlperf_harness.trust.rewrites import varied_first
from mlperf_harness.trust.runs import SignedRun


def sealed_files_read(run: SignedRun) -> list[str]:
    """The sealed files, other than source, that a run read. A report names a limited number, and counts the rest."""
    return varied_first(name for step in run.report.steps for name in step.files_read)


def rewritten_data(run: SignedRun) -> list[str]:
    """The data files that are also among its outputs, as a state file is after training resumes from it."""
    writable = [item for item in run.recipe.inputs if item.writable]
    data = {item.at for item in writable} | {f"{item.at}/{f.name}" for item in writable for f in item.files}
    return sorted(name for name in run.outputs if name in data)


def copied_outputs(run: SignedRun, given: Mapping[str, str]) -> dict[str, str]:
    """What each output is that proves nothing, by its name. `given` is as `agreement.given_files` returns it.

    An output that equals a sealed file is a copy, unless the step wrote it before ever opening that file.
    """
    recomputed = {name for step in run.report.steps for name in step.recomputed}
    others = _given(run, sealed=())
    found = {
        name: (others if name in recomputed else given).get(sha256) for name, sha256 in run.outputs.items()
    }
    old = (name for step in run.report.steps for name in step.predating)
    return dict.fromkeys(old, "older than the run, as an unpacked file is") | {
        name: origin for name, origin in found.items() if origin
    }


def _given(run: SignedRun, sealed: Collection[str]) -> dict[str, str]:
    code = {name: file for name, file in run.recipe.code.items() if name in sealed}
    return given_files(run.recipe.model_copy(update={"code": code}), run.report.datasets)


def only_repeats(run: SignedRun, metrics: Iterable[str]) -> bool:
    """Whether each of these metrics is read from a copy. Of sealed files, only a watched step can be said to."""
    recipe, declared = run.recipe, run.recipe.metrics
    is_watched = recipe.version > 1 and recipe.writable_code and not recipe.image
    copies = copied_outputs(run, _given(run, recipe.code if is_watched else set(sealed_files_read(run))))
    files = [declared[name].file if name in declared else None for name in metrics]
    return bool(files) and all(files_named(file, copies) for file in files)
