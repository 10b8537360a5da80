"""How an audit rule is declared, and what an audit answers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.datasets import Approval, Dataset
from mlperf_harness.formats.findings import Check, Finding, Rule
from mlperf_harness.formats.workloads import PUBLIC_STATUSES, Profile, PublicStatus, Workload
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.plans import dataset_names

Policy = Literal["development", "public"]
Weight = Literal["fails", "blocks", "warns"]
LADDER: tuple[PublicStatus, ...] = ("experimental", "systems-only", "performance-bearing", "score-bearing")
ANY, RELEASED, PUBLIC, SCORED = LADDER, LADDER[1:], LADDER[2:], LADDER[3:]
"""The statuses that a requirement applies to."""


@dataclass(frozen=True)
class Problem:
    field: str
    """Where in the entry, as in `profiles.max.data_mode`."""
    message: str
    remedy: str
    weight: Weight = "fails"


@dataclass(frozen=True)
class Subject:
    """A workload under audit."""

    registry: Registry
    name: str
    policy: Policy

    @property
    def workload(self) -> Workload:
        return self.registry.workloads[self.name]

    @property
    def status(self) -> PublicStatus:
        return self.workload.public.status

    @property
    def is_public(self) -> bool:
        return self.status in PUBLIC_STATUSES

    @property
    def benchmark(self) -> Profile:
        """The workload's `max` profile. Without one, `audit.runners` fails and the other rules see an empty profile."""
        return self.workload.profile("max") or Profile()

    def datasets(self, profile: Profile) -> dict[str, Dataset]:
        known = self.registry.datasets
        return {name: known[name] for name in dataset_names(self.workload, profile) if name in known}


@dataclass(frozen=True)
class Requirement:
    rule: Rule
    statuses: tuple[PublicStatus, ...]
    problems: Callable[[Subject], Iterable[Problem]]
    applies: Callable[[Subject], object] = lambda subject: True
    """So that a rule with nothing to look at does not report a pass."""

    def findings(self, subject: Subject) -> Iterator[Finding]:
        if subject.status in self.statuses and self.applies(subject):
            yield from conclude(
                self.rule, subject.registry, "workloads", subject.name, self.problems(subject)
            )


def conclude(
    rule: Rule, registry: Registry, file: str, name: str, problems: Iterable[Problem]
) -> list[Finding]:
    """The findings of one rule on one entry of `workloads` or `datasets`."""
    about = {file.removesuffix("s"): name}
    found = []
    for problem in problems:
        field = [int(part) if part.isdigit() else part for part in problem.field.split(".")]
        say = {"fails": rule.fails, "blocks": rule.blocks, "warns": rule.warns}[problem.weight]
        found.append(
            say(registry.place(file, name, *field), f"{name}: {problem.message}", problem.remedy, **about)
        )
    return found or [rule.passes(registry.place(file, name), f"{name}: {rule.summary}", **about)]


class WorkloadState(Model):
    id: str
    status: PublicStatus
    release_ready: bool
    """Under the policy of this audit."""
    spread: float | None = None
    """The widest among its performance metrics, if it is performance-bearing and the measurement is fresh."""


class DatasetState(Model):
    id: str
    license: str
    license_status: str
    public_release_status: str | None
    public_workloads: tuple[str, ...]
    approvals: tuple[Approval, ...]


class Audit(Check):
    policy: Policy
    workloads: tuple[WorkloadState, ...]
    datasets: tuple[DatasetState, ...]
