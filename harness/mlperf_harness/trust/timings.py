"""A workload times itself. These rules hold its times to the host's clock, and to another run's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.events import Begin, End, Event
from mlperf_harness.formats.measures import Direction, Metric
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.reproduction import Speed
from mlperf_harness.trust.agreement import same_value
from mlperf_harness.trust.runs import InspectedRun

# A line can reach a busy host late. So a span may claim a tenth less than the host saw, and all the spans of
# a step together one second less than that.
_SLACK_SHARE, _SLACK_SECONDS = 0.1, 1.0
_NOTICEABLE_SECONDS = 0.5
_TICK = 1e-4  # how finely the host stamps events

FAR = 1.5
"""A performance metric is flagged if one run's is more than this many times the other's."""

# With less than this, two honest runs of a large class could have equal clock readings by chance.
_FEWEST_DIGITS, _FEWEST_ARRIVALS, _TELLING_SECONDS = 14, 20, 10


def timing_problems(step_seconds: float, events: Iterable[Event]) -> Iterator[str]:
    """Yield each way in which a step's spans disagree with the host's clock.

    Spans of one name may not outlast their step, and a step's spans may not be much shorter than the host saw.
    """
    totals = _totals(events)
    for name, spans in totals.items():
        if spans.never_begun:
            yield f"The span {name!r} ended without beginning."
        if spans.claimed > step_seconds * spans.at_once:
            yield f"The spans named {name!r} claim {spans.claimed:.3f} s, in a step of {step_seconds:.3f} s."
    if (short := sum(spans.shortfall for spans in totals.values())) > _SLACK_SECONDS:
        name = max(totals, key=lambda name: totals[name].shortfall)
        yield (
            f"The step's spans claim {short:.3f} s less than the host's clock allows. Those named"
            f" {name!r} claim {totals[name].claimed:.3f} s, but the host saw {totals[name].seen:.3f} s. If the"
            " times are true, something held the lines back, such as `grep` without --line-buffered."
        )


def running_totals(steps: Iterable[Iterable[Event]], span: str | None) -> Iterator[tuple[float, float]]:
    """Yield the items and the seconds so far, at the end of each span of this name.

    `timing_problems` checks only a step's sum, which stays the same if time is moved from early spans to late ones.
    So the seconds so far are raised to the least that the host's clock allows.
    """
    items = seconds = 0.0
    for events in steps:
        spans = _SpanTotals()
        for event in events:
            if isinstance(event, Begin) and event.span == span:
                spans.begin(event.at)
            elif isinstance(event, End) and event.span == span:
                spans.end(event.at, event.seconds)
                items, seconds = items + event.items, seconds + event.seconds
                yield items, seconds + max(0, spans.shortfall - _SLACK_SECONDS)


def doubtful_spans(run: InspectedRun) -> Iterator[str]:
    """Scored spans whose times pass, and yet are far from the host's. Late lines or a wrong timer may be why."""
    scored = {span for metric in run.recipe.metrics.values() for span in counted_spans(metric)}
    for events in run.events.values():
        for name, spans in _totals(events).items():
            shorter, longer = sorted([spans.claimed, spans.seen])
            if name in scored and longer > FAR * shorter + _NOTICEABLE_SECONDS:
                yield f"The spans named {name!r} claim {spans.claimed:.3g} s, but this host saw {spans.seen:.3g} s."


def _totals(events: Iterable[Event]) -> dict[str, "_SpanTotals"]:
    totals: dict[str, _SpanTotals] = defaultdict(_SpanTotals)
    for event in events:
        if isinstance(event, Begin):
            totals[event.span].begin(event.at)
        elif isinstance(event, End):
            totals[event.span].end(event.at, event.seconds)
    return totals


@dataclass
class _SpanTotals:
    """The spans of one name, summed as the scorers sum them. A line that came late then cancels against the next."""

    open: list[float] = field(default_factory=list)
    at_once: int = 0
    """The most that were open together, as when several workers time the same thing."""
    never_begun: bool = False
    claimed: float = 0
    seen: float = 0

    def begin(self, at: float) -> None:
        self.open.append(at)
        self.at_once = max(self.at_once, len(self.open))

    def end(self, at: float, seconds: float) -> None:
        if not self.open:
            self.never_begun = True
            return
        self.claimed += seconds
        self.seen += at - self.open.pop() - _TICK

    @property
    def shortfall(self) -> float:
        return max(0, self.seen * (1 - _SLACK_SHARE) - self.claimed)


def adds_up(report: Report) -> bool:
    return same_value(report.performance.seconds, sum(step.seconds for step in report.steps))


def counted_spans(metric: Metric) -> list[str]:
    """The spans whose number, or whose items, decide a metric. A server's trials end when it is swamped."""
    if metric.scorer in ("single_stream_latency", "offline_rate"):
        return [str(metric.file).rpartition("/")[2].removesuffix(".npy")]
    if metric.scorer in ("seconds", "time_to_target", "rate", "time_per_item", "speedup", "time_ratio"):
        return [str(name) for name in (metric.key, metric.options.get("over")) if name]
    return []


def span_counts(run: InspectedRun, span: str) -> tuple[int, float]:
    """How many spans of this name a run timed, and how many items they held."""
    items = [end.items for end in _ends(run) if end.span == span]
    return len(items), sum(items)


def _ends(run: InspectedRun) -> list[End]:
    return [event for events in run.events.values() for event in events if isinstance(event, End)]


def with_metric_slowdowns(speed: Speed) -> Speed:
    """Judge each performance metric of two runs whose times can be compared."""
    if speed.slowdown is None:
        return speed
    slowdowns = {name: _slowdown(*values, speed.better[name]) for name, values in speed.metrics.items()}
    far = tuple(name for name, ratio in slowdowns.items() if ratio is None or not 1 / FAR <= ratio <= FAR)
    return speed.replace(metric_slowdowns=slowdowns, far=far)


def _slowdown(original: float | None, rerun: float | None, better: Direction) -> float | None:
    """How many times worse the rerun's value is. None if it is missing, or is worse and gives no ratio."""
    if original is None or rerun is None:
        return None
    above, below = (original, rerun) if better == "higher" else (rerun, original)
    if min(above, below) > 0:
        return min(above / below, 1e300)
    return 1.0 if above <= below else None


def clock_marks(run: InspectedRun) -> frozenset[tuple[str, str]]:
    """Digests of a run's clock readings, each with its name. Two runs that share one are the same run.

    A new signature or fresh ids leave these as they were. Outputs tell nothing, since two honest runs of one
    recipe are meant to give the same bits.
    """
    steps = run.report.steps
    times: list[float | None] = [step.seconds for step in steps]
    readings: dict[str, list[float | None]] = {"step times": times}
    if len(times) == 1 and steps[0].seconds < _TELLING_SECONDS:  # one short time is not enough by itself
        readings = {
            "step time and memory": [*times, steps[0].peak_memory_bytes],
            "step time and start": [*times, run.report.started.timestamp()],
        }
    spans = [end.seconds for end in _ends(run)]
    arrivals = [event.at for events in run.events.values() for event in events]
    digits = sum(len(f"{span:.9f}".replace(".", "").strip("0")) for span in set(spans))
    if digits >= _FEWEST_DIGITS:
        readings["span times"] = [*spans]
    if len(set(arrivals)) >= _FEWEST_ARRIVALS:
        readings["event times"] = [*arrivals]
    elif digits >= _FEWEST_DIGITS / 2:  # the arrivals make up the rest
        readings["event times"] = [*arrivals, *spans]
    return frozenset((name, value_digest(values)) for name, values in readings.items())
