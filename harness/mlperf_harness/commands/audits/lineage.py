"""A workload that takes trained weights stays tied to the training that gives them their quality."""

from collections.abc import Iterator

from mlperf_harness.commands.audits.model import ANY, Problem, Requirement, Subject
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.findings import Rule
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import source_profile
from mlperf_harness.registry.protocol import ancestors

SOURCE = Rule("audit.source", "The workload that gives it its quality qualifies as score-bearing.")


def sources(registry: Registry, name: str) -> list[str]:
    """The workloads that this one's weights come from. Empty if the chain is broken, which `audit.lineage` reports."""
    try:
        return ancestors(registry, name)
    except InputError:
        return []


def _lineage(subject: Subject) -> Iterator[Problem]:
    registry, workload = subject.registry, subject.workload
    dependency = workload.quality_dependency
    if dependency and dependency not in registry.workloads:
        yield Problem(
            "quality_dependency", f"there is no workload named {dependency!r}.", "Correct the name."
        )
    if (checkpoint := workload.shared_checkpoint) is None:
        return
    try:
        chain = ancestors(registry, subject.name)
    except InputError as error:
        yield Problem("shared_checkpoint.workload", error.message, error.remedy or "Name its real source.")
        return
    for profile in sorted({source_profile(name) for name in workload.profiles}):
        if registry.workloads[chain[0]].profile(profile) is None:
            message = f"its checkpoint's source, {chain[0]}, has no {profile} profile."
            yield Problem("shared_checkpoint.workload", message, f"Add one to {chain[0]}.")
    if subject.is_public and dependency not in chain:
        message = "its quality_dependency is not the training that its checkpoint comes from."
        yield Problem("quality_dependency", message, f"Set `quality_dependency: {chain[-1]}`.")
    if subject.is_public and not checkpoint.artifact_policy.strip():
        remedy = "Say in `artifact_policy` which run the weights come from, and what is kept of it."
        yield Problem("shared_checkpoint", "its checkpoint has no artifact policy.", remedy)


REQUIREMENTS = (
    Requirement(
        Rule("audit.lineage", "Its checkpoint's source is declared."),
        ANY,
        _lineage,
        lambda subject: subject.workload.shared_checkpoint or subject.workload.quality_dependency,
    ),
)
