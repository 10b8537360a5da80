"""The rules that compare a training run with the `datasize` and `datagen` before it."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from mlperf_harness.formats.findings import Finding
from mlperf_harness.formats.limits import GIB
from mlperf_harness.mlperf_storage.model import Run, Workload
from mlperf_harness.mlperf_storage.rules.base import SINCE_2, SINCE_3, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.values import exact
from mlperf_harness.mlperf_storage.workloads import MODELS

GENERATED_SIZE = StorageRule("3.2.1", "datagen made at least the data that the runs read.", SINCE_3)
PREPARED_SIZE = StorageRule(
    "3.3.1", "A run uses no fewer files than datasize gave, and no more than datagen made.", SINCE_2
)

_SIZING_KEYS = ("num_files_train", "num_subfolders_train", "total_disk_bytes")


def _in_order(run: Run) -> tuple[float, str]:
    return run.date.timestamp() if run.date else 0, run.path


@judges(GENERATED_SIZE)
def generated_size(workload: Workload, terms: Terms) -> Iterator[Finding]:
    if not workload.runs:
        return
    first = min(workload.runs, key=_in_order)
    read = _bytes(first, first.model)
    if not workload.datagen:
        yield GENERATED_SIZE.unchecked(workload.path, "The workload has no record of datagen.")
    for leaf in workload.datagen:
        made = _bytes(leaf, first.model)
        if made is None or read is None:
            unknown = leaf if made is None else first
            yield GENERATED_SIZE.unchecked(
                unknown.path, unknown.lacking("No file gives the size of the dataset")
            )
        else:
            message = f"datagen made {float(made / GIB):,.2f} GiB, and the first run read {float(read / GIB):,.2f} GiB."
            yield GENERATED_SIZE.decides(
                made >= read, leaf.path, message, datagen_bytes=int(made), run_bytes=int(read)
            )


def _bytes(leaf: Run, model_name: str | None) -> Fraction | None:
    """What a leaf does not record was left as the model has it."""
    model = MODELS.get(model_name or "")
    samples = leaf.config.samples_per_file or (model.samples_per_file if model else None)
    record = leaf.config.record_bytes or (exact(model.record_bytes) if model else None)
    files = leaf.dataset_files
    return files * samples * record if files is not None and samples and record else None


@judges(PREPARED_SIZE)
def prepared_size(workload: Workload, terms: Terms) -> Iterator[Finding]:
    generated = [leaf for leaf in sorted(workload.datagen, key=_in_order) if leaf.dataset_files is not None]
    # In 3.0 the latest datagen counts, since it replaced the earlier ones. Edition 2.0 does not say which.
    counts = [leaf.dataset_files or 0 for leaf in generated[-1 if terms.edition.has_checker else 0 :]]
    for run in workload.runs:
        yield _between(run, workload, max(counts, default=None), terms)
    if terms.edition.has_checker:
        yield from _sizing_records(workload, terms)


def _between(run: Run, workload: Workload, most: int | None, terms: Terms) -> Finding:
    files, regime, sizing = run.dataset_files, terms.regime(run.date), _datasize(run, workload)
    least = sizing.dataset_files if sizing else None
    values = {"datasize_files": least, "actual_files": files, "datagen_files": most}
    if files is None:
        return PREPARED_SIZE.unchecked(
            run.path, run.lacking("The run has no usable num_files_train"), **values
        )
    used = f"The run used {files:,} files"
    if least is not None and files < least:
        return PREPARED_SIZE.breach(
            regime, run.path, f"{used}, fewer than the {least:,} of datasize.", **values
        )
    if most is not None and files > most:
        return PREPARED_SIZE.breach(regime, run.path, f"{used}, more than the {most:,} of datagen.", **values)
    bounds = {"datasize": least, "datagen": most}
    if absent := [
        phase for phase, bound in bounds.items() if bound is None and phase in terms.edition.phases
    ]:
        message = f"{used}, but no record of {' or '.join(absent)} for its data gives a count to compare."
        if regime is None:
            return PREPARED_SIZE.unchecked(run.path, message, missing=[*absent], **values)
        return PREPARED_SIZE.breach(regime, run.path, message, missing=[*absent], **values)
    compared = " and ".join(f"{phase} has {bound:,}" for phase, bound in bounds.items() if bound is not None)
    if terms.edition.has_checker and not run.summary.counts_eval_files:
        message = f"{used}; {compared}. Its summary has no num_files_eval to compare."
        return PREPARED_SIZE.warns(run.path, message, **values)
    return PREPARED_SIZE.passes(run.path, f"{used}; {compared}.", **values)


def _data_dir(leaf: Run) -> str | None:
    return leaf.metadata.data_dir if leaf.metadata else None


def _datasize(run: Run, workload: Workload) -> Run | None:
    """The sizing of the run's own data folder. Of several, it is the latest that is most like the run."""
    counted = [leaf for leaf in workload.datasize if leaf.dataset_files is not None]
    own = [leaf for leaf in counted if _data_dir(leaf) and _data_dir(leaf) == _data_dir(run)]
    fitting = own or (counted if len(counted) == 1 else [leaf for leaf in counted if not _data_dir(leaf)])

    def likeness(leaf: Run) -> tuple[bool, bool, bool, tuple[float, str]]:
        accelerators = leaf.metadata.accelerators if leaf.metadata else None
        is_earlier = _in_order(leaf) <= _in_order(run)
        return (
            leaf.accelerator == run.accelerator,
            accelerators == run.summary.accelerators,
            is_earlier,
            _in_order(leaf),
        )

    return max(fitting, key=likeness, default=None)


def _sizing_records(workload: Workload, terms: Terms) -> Iterator[Finding]:
    regime = terms.regime(workload.date)
    for leaf in workload.datasize:
        recorded = leaf.metadata.config.keys if leaf.metadata else ()
        if absent := [key for key in _SIZING_KEYS if key not in recorded]:
            message = leaf.lacking(f"The datasize record lacks {', '.join(absent)} in parameters.dataset")
            yield PREPARED_SIZE.breach(regime, leaf.path, message)
    if (most := max(Counter(filter(None, map(_data_dir, workload.datasize))).values(), default=0)) > 1:
        message = f"{most} datasize records are for the same data_dir."
        yield PREPARED_SIZE.breach(
            regime, workload.path, message, "Keep the one that the runs were sized by."
        )
