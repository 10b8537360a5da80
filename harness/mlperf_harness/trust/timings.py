"""A workload times itself. These rules hold its times to the host's clock, and to another run's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.events import Begin, End, Event
from mlperf_harness.formats.measures import Direction, Metric
from mlperf_harness.formats.reproduction import Speed
from mlperf_harness.trust.runs import InspectedRun

# A line can reach a busy host late. So a span may claim a tenth less than the host saw, and all the spans of
# a step together one second less than that.
_SLACK_SHARE, _SLACK_SECONDS = 0.1, 1.0
_TICK = 1e-4  # how finely the host stamps events

FAR = 1.5
"""A performance metric is flagged if one run's is more than this many times the other's."""

# With less than this, two honest runs of a large class could have equal clock readings by chance.
_FEWEST_DIGITS, _FEWEST_ARRIVALS = 14, 20


def timing_problems(step_seconds: float, events: Iterable[Event]) -> Iterator[str]:
    """A span may not outlast its step, and a step's spans may not be much shorter than the host saw them."""
    opened: dict[str, float] = {}
    # Summed by name, as the scorers sum them, so that a line which came late cancels out against the next.
    claimed: dict[str, float] = defaultdict(float)
    seen: dict[str, float] = defaultdict(float)
    worst: dict[str, float] = defaultdict(float)
    for event in events:
        if isinstance(event, Begin):
            opened[event.span] = event.at
        elif isinstance(event, End) and event.span not in opened:
            yield f"The span {event.span!r} ended without beginning."
        elif isinstance(event, End):
            took = event.at - opened.pop(event.span) - _TICK
            claimed[event.span] += event.seconds
            seen[event.span] += took
            worst[event.span] = max(worst[event.span], took * (1 - _SLACK_SHARE) - event.seconds)
            if event.seconds > step_seconds:
                yield f"The span {event.span!r} claims {event.seconds:.3f} s, in a step of {step_seconds:.3f} s."
    short = {name: max(worst[name], seen[name] * (1 - _SLACK_SHARE) - claimed[name]) for name in claimed}
    if sum(short.values()) > _SLACK_SECONDS:
        name = max(short, key=short.__getitem__)
        yield (
            f"The step's spans claim {sum(short.values()):.3f} s less than the host's clock allows. Those named"
            f" {name!r} claim {claimed[name]:.3f} s, but the host saw {seen[name]:.3f} s."
        )


def counted_spans(metric: Metric) -> list[str]:
    """The spans whose number, or whose items, decide a metric. A server's trials end when it is swamped."""
    if metric.scorer in ("single_stream_latency", "offline_rate"):
        return [str(metric.file).rpartition("/")[2].removesuffix(".npy")]
    if metric.scorer in ("seconds", "rate", "time_per_item", "speedup", "time_ratio"):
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
    readings: dict[str, list[float | None]] = {
        "step times": times if len(times) > 1 else [*times, *(s.peak_memory_bytes for s in steps)]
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
