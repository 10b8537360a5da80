"""A workload's scenario must be one that its status allows, and that its scorers measure."""

from collections.abc import Iterator, Mapping

from mlperf_harness.commands.audits.model import RELEASED, Problem, Requirement, Subject
from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.workloads import PUBLIC_SCENARIOS
from mlperf_harness.results.scoring import reported
from mlperf_harness.results.scoring.judge import scorer_named

_TEACHING_SCENARIOS = ("training", "inference")
_OF_QUERIES: Mapping[str, tuple[str, ...]] = {
    "single_stream_latency": ("single_stream",),
    "offline_rate": ("offline",),
    "server_rate": ("server",),
}
"""The scenario whose query log each scorer takes. It refuses the log of any other."""
_OF_SPANS: Mapping[str, tuple[str, ...]] = {
    "time_per_item": ("single_stream", "offline", "training"),
    **dict.fromkeys(("rate", "seconds", "time_to_target"), ("offline", "training")),
}
"""A span has no arrivals, so none of these measures a server. A ratio of spans speaks for no scenario."""


def _allowed(subject: Subject) -> Iterator[Problem]:
    allowed = (*PUBLIC_SCENARIOS, *(() if subject.is_public else _TEACHING_SCENARIOS))
    if (scenario := subject.workload.scenario) not in allowed:
        message = f"a {subject.status} workload cannot have the scenario {scenario!r}."
        yield Problem("scenario", message, f"Choose one of: {', '.join(allowed)}.")


def _deciding_scorers(subject: Subject) -> dict[str, tuple[str, ...]]:
    """The workload's scorers that say how it is driven, each with the scenarios that it can measure."""
    used = [
        metric.scorer for metric in subject.workload.declared_metrics.values() if metric.kind == "performance"
    ]
    queries = {scorer: _OF_QUERIES[scorer] for scorer in used if scorer in _OF_QUERIES}
    if queries and subject.workload.scenario != "training":  # a training may end by serving its model
        return queries
    if any(scorer_named(scorer) in reported.SCORERS for scorer in used):  # it may be a figure of any scenario
        return {}
    return queries | {scorer: _OF_SPANS[scorer] for scorer in used if scorer in _OF_SPANS}


def _measured(subject: Subject) -> Iterator[Problem]:
    scenario, scorers = subject.workload.scenario, _deciding_scorers(subject)
    measured = list(dict.fromkeys(name for names in scorers.values() for name in names))
    if scenario not in measured:
        fitting = [scorer for scorer, names in {**_OF_QUERIES, **_OF_SPANS}.items() if scenario in names]
        yield Problem(
            "scenario",
            f"its scenario is {scenario}, yet what it scores with {', '.join(scorers)} is {' or '.join(measured)}.",
            f"Correct the scenario, or score it with {' or '.join(fitting)}.",
        )


REQUIREMENTS = (
    Requirement(Rule("audit.scenario", "Its status allows its scenario."), RELEASED, _allowed),
    Requirement(
        Rule("audit.scenario-measured", "One of its scorers measures its scenario."),
        RELEASED,
        _measured,
        lambda s: s.workload.scenario in (*PUBLIC_SCENARIOS, "training") and _deciding_scorers(s),
    ),
)
