"""A performance-bearing workload must have been measured, and found steady."""

from collections.abc import Iterator

from mlperf_harness.commands.audits.model import Problem, Subject, Weight, conclude
from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.spreads import LIMIT, RUNS
from mlperf_harness.registry.spreads import load_spread, read_benchmark
from mlperf_harness.trust.spreads import describe_spread

MEASURED = Rule("audit.spread-measured", f"{RUNS} signed runs of its present recipe show its spread.")
STEADY = Rule("audit.spread", f"No performance metric has a spread over {LIMIT:.0%}.")


def spread_findings(subject: Subject) -> Iterator[Finding]:
    """Audit the runs that `validate release` stored. Only those that cannot be believed fail in development."""
    registry, name = subject.registry, subject.name
    if subject.status != "performance-bearing":
        return
    try:
        benchmark = read_benchmark(registry, name)
    except HarnessError:  # `audit.recipe`, or a rule before it, says why
        return
    if not benchmark.metrics:  # `audit.performance` says so
        return

    def found(rule: Rule, *problems: Problem) -> list[Finding]:
        return conclude(rule, registry, "workloads", name, problems)

    weight: Weight = "blocks" if subject.policy == "public" else "warns"
    measure = f"`mlperf validate release -w {name}` on a quiet machine"

    def unmeasured(message: str, weight: Weight = weight) -> list[Finding]:
        return found(MEASURED, Problem("public.status", message, f"Run {measure}.", weight))

    try:
        stored = load_spread(registry, name)
    except HarnessError as error:
        yield from unmeasured(f"the stored runs of its spread are refused. {error.message}", "fails")
        return
    if stored is None:
        yield from unmeasured("its spread has not been measured.")
    elif change := stored.staleness(benchmark):
        yield from unmeasured(f"its measured spread is stale: {change}.")
    else:
        spread = stored.spread(benchmark)
        remedy = f"Run {measure}. If it varies there too, time more work, or mend the cause."
        problems = [] if spread.steady else [Problem("metrics", describe_spread(spread), remedy, weight)]
        values = {"spread": spread.model_dump(mode="json"), "signer": stored.signer}
        yield from found(MEASURED)
        yield from (finding.replace(values=finding.values | values) for finding in found(STEADY, *problems))
