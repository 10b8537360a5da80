"""The rules on one training run's utilisation and hosts."""

from collections.abc import Iterator

from mlperf_harness.formats.findings import Finding
from mlperf_harness.formats.limits import MIB
from mlperf_harness.mlperf_storage.model import Run
from mlperf_harness.mlperf_storage.rules.base import SINCE_3, StorageRule, Terms, judges
from mlperf_harness.mlperf_storage.workloads import MODELS

RECORDED_DATASET = StorageRule("3.1.1", "A run's metadata records its dataset.", SINCE_3)
UTILISATION = StorageRule("3.3.2", "Accelerator utilisation reaches the model's minimum.")
ONE_CLIENT = StorageRule("3.3.4", "A single-host run was given one host.", SINCE_3)
EVEN_SPREAD = StorageRule("3.3.6", "The accelerators divide evenly among the hosts.")
SIMILAR_HOSTS = StorageRule("3.3.7", "Hosts differ in memory and cores by at most 1.5 times.", SINCE_3)
FIGURES_AGREE = StorageRule(
    "figures-agree", "Throughput and AU are possible, and follow from the epochs' figures.", quiet=True
)

_SLACK = 1.01
_AU_SLACK = 0.01
_WIDEST_SPREAD = 1.5
_NO_COUNTS = "The summary has no usable num_hosts or num_accelerators"


@judges(RECORDED_DATASET)
def recorded_dataset(run: Run, terms: Terms) -> Iterator[Finding]:
    if run.metadata is None:
        yield RECORDED_DATASET.unchecked(run.path, run.lacking("The run has no usable *_metadata.json"))
    elif run.metadata.config.keys:
        yield RECORDED_DATASET.passes(run.path, "The metadata has parameters.dataset.")
    else:
        yield RECORDED_DATASET.fails(run.path, "The metadata has no parameters.dataset.")


@judges(UTILISATION)
def utilisation(run: Run, terms: Terms) -> Iterator[Finding]:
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


@judges(FIGURES_AGREE)
def figures_agree(run: Run, terms: Terms) -> Iterator[Finding]:
    summary, config, faults = run.summary, run.config, []
    rate, au, record_mib = summary.mib_per_second, summary.au, float(config.record_bytes or 0) / MIB
    if au and au > 100 * _SLACK:
        faults.append(f"AU is {au:,.2f}%, which is more than all of the time.")
    elif au and summary.au_of_epochs is not None and abs(au - summary.au_of_epochs) > _AU_SLACK:
        faults.append(f"AU is {au:.2f}%, but the mean of the epochs is {summary.au_of_epochs:.2f}%.")
    if rate and record_mib:
        # An accelerator takes one batch in each compute time, however fast the storage is.
        batches = (summary.accelerators or 0) / config.step_seconds if config.step_seconds else 0
        most = batches * (config.batch_size or 0) * record_mib
        of_epochs = (summary.samples_per_second_of_epochs or 0) * record_mib
        if most and rate > most * _SLACK:
            faults.append(f"Throughput is {rate:,.0f} MiB/s, but the accelerators can take only {most:,.0f}.")
        elif of_epochs and rate > of_epochs * _SLACK:
            faults.append(f"Throughput is {rate:,.0f} MiB/s, but the mean of the epochs is {of_epochs:,.0f}.")
    if faults:
        yield FIGURES_AGREE.fails(run.path, " ".join(faults), "Restore summary.json from the original run.")
    else:
        yield FIGURES_AGREE.passes(run.path, "Nothing in the run contradicts its throughput or its AU.")


@judges(ONE_CLIENT)
def one_client(run: Run, terms: Terms) -> Iterator[Finding]:
    hosts = run.summary.hosts
    if hosts and hosts > 1:
        yield ONE_CLIENT.passes(run.path, f"The run has {hosts} hosts, so the limit does not apply.")
    elif not hosts or run.metadata is None:
        yield ONE_CLIENT.unchecked(run.path, run.lacking("The run has no num_hosts, or no metadata"))
    else:
        given = max(len(run.metadata.host_names), 1)
        message = f"The summary counts one host, and the command line names {given}."
        yield ONE_CLIENT.decides(given == 1, run.path, message, hosts_named=given)


@judges(EVEN_SPREAD)
def even_spread(run: Run, terms: Terms) -> Iterator[Finding]:
    hosts, accelerators = run.summary.hosts, run.summary.accelerators
    if not hosts or not accelerators:
        yield EVEN_SPREAD.unchecked(run.path, run.lacking(_NO_COUNTS))
    elif accelerators % hosts:
        message = f"{accelerators} accelerators do not divide evenly among {hosts} hosts."
        yield EVEN_SPREAD.fails(run.path, message, hosts=hosts, accelerators=accelerators)
    else:
        message = f"Accelerators on each host: {accelerators // hosts}."
        yield EVEN_SPREAD.passes(run.path, message, hosts=hosts, accelerators=accelerators)


@judges(SIMILAR_HOSTS)
def similar_hosts(run: Run, terms: Terms) -> Iterator[Finding]:
    """Only the metadata can tell. The tool itself may leave `system_info` null, which gives no finding."""
    if run.summary.hosts == 1:
        yield SIMILAR_HOSTS.passes(run.path, "There is one host.")
        return
    if run.metadata is None:
        yield SIMILAR_HOSTS.unchecked(run.path, run.lacking("The run has no metadata to describe its hosts"))
        return
    amounts = {"memory": run.metadata.host_memory_bytes, "cores": run.metadata.host_cores}
    ratios = {name: max(each) / min(each) for name, each in amounts.items() if len(each) > 1}
    sentences = []
    if ratios:
        found = " and ".join(f"{ratio:.4g} times in {name}" for name, ratio in ratios.items())
        sentences.append(f"Hosts differ by {found}; more than {_WIDEST_SPREAD} times is a warning.")
    if doubts := run.metadata.host_doubts:
        sentences.append(f"Differences that the tool itself noted in host_consistency_issues: {doubts}.")
    if sentences:
        verdict = (
            SIMILAR_HOSTS.warns if doubts or max(ratios.values()) > _WIDEST_SPREAD else SIMILAR_HOSTS.passes
        )
        yield verdict(
            run.path, " ".join(sentences), **{f"{name}_ratio": ratio for name, ratio in ratios.items()}
        )
