"""Whether a registry's signed reference runs may be believed. They give its baselines."""

from collections.abc import Iterator, Mapping

from mlperf_harness.formats.evidence import EvidenceIndex
from mlperf_harness.formats.report import Report
from mlperf_harness.trust.agreement import same_bits
from mlperf_harness.trust.bounds import functional_problems


def evidence_problems(
    workload: str, index: EvidenceIndex, reports: Mapping[int, Report], rerun: Report | None
) -> Iterator[str]:
    """Yield each way in which stored evidence disagrees with its own runs.

    `reports` are the reference runs by seed, and `rerun` is the run that carried them over to a new recipe.
    """
    if index.workload != workload:
        yield f"The evidence is that of {index.workload}."
    witnesses = reports
    if index.carried_over is not None:
        seed = index.carried_over
        witnesses = {seed: rerun} if rerun else {}
        if not (rerun and seed in reports and same_bits(reports[seed], rerun)):
            yield f"The evidence was carried over, yet the rerun of seed {seed} gave other bits."
    for seed, report in (*reports.items(), *witnesses.items()):
        if (report.workload, report.seed) != (workload, seed):
            yield f"The evidence for seed {seed} is a run of {report.workload} at seed {report.seed}."
        if problems := functional_problems(report):
            yield f"The reference run of seed {seed} failed its checks: {' '.join(problems)}"
    for seed, report in witnesses.items():
        if report.execution_digest != index.stands_for.get(seed):
            yield f"The run of seed {seed} had another recipe than the evidence claims."
