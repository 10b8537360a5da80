"""The machines that a sweep ran on, each counted once."""

from collections.abc import Iterable

from mlperf_harness.machine.model import Host, Machine
from mlperf_harness.report.model import Report


def sweep_machine(reports: Iterable[Report]) -> Machine:
    """A machine has another id in each command, and after each restart, so a resumed sweep names it twice.

    Two ids of one machine class therefore count as two machines only if they were at work at the same time.
    """
    spans: dict[str, tuple[float, float, Host]] = {}
    for report in sorted(reports, key=lambda report: (report.started, report.machine.hosts[0].id)):
        start = report.started.timestamp()
        for host in report.machine.hosts:
            first, last, record = spans.get(host.id, (start, start, host))
            spans[host.id] = (first, max(last, start + report.performance.seconds), record)
    machines: list[Host] = []
    busy_until: dict[str, float] = {}
    for first, last, host in spans.values():
        # A run's start is rounded down to a second, so an overlap shorter than that proves nothing.
        idle = (m for m in machines if m.machine_class == host.machine_class and busy_until[m.id] < first + 1)
        if (machine := next(idle, host)) is host:
            machines.append(host)
        busy_until[machine.id] = last
    return Machine.of(machines)
