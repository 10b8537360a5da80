"""What a run's machines have, against what the run was allowed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mlperf_harness.machine.model import Allowance, Host
from mlperf_harness.render.numbers import number, seconds, size
from mlperf_harness.report.model import Enforcement, Report
from mlperf_harness.report.wording import Row


@dataclass(frozen=True)
class Resource:
    name: str
    host_has: str
    asked: str
    seen: str
    """From inside the containers."""
    enforced: Enforcement | None = None


def resources(report: Report) -> list[Resource]:
    hosts, limits, enforced = report.machine.hosts, report.limits, report.engine.enforced

    def seen(describe: Callable[[Allowance], str]) -> str:
        return (
            _distinct(describe(step.allowance) for step in report.steps if step.allowance) or "not recorded"
        )

    return [
        Resource(
            "Processors",
            _distinct(_count(host.cpu.logical_cores, "CPU") for host in hosts),
            _count(report.threads, "thread"),
            seen(lambda a: _count(a.cpus, "CPU") + (f", quota {number(a.cpu_quota)}" if a.cpu_quota else "")),
        ),
        Resource(
            "Memory",
            _distinct(size(host.memory_bytes) for host in hosts),
            size(limits.memory),
            seen(lambda a: _limit(a.memory_limit_bytes, size)),
            enforced.memory,
        ),
        Resource(
            "Shared memory",
            "",
            size(limits.shared_memory),
            seen(lambda a: _limit(a.shared_memory_bytes, size)),
            enforced.shared_memory,
        ),
        Resource(
            "Processes",
            "",
            number(limits.processes),
            seen(lambda a: _limit(a.process_limit, number)),
            enforced.processes,
        ),
        Resource("Time for each step", "", seconds(limits.seconds), "", enforced.seconds),
    ]


def host_rows(host: Host, report: Report) -> list[Row]:
    cpu = host.cpu
    inside = [step.allowance for step in report.steps if step.allowance and step.host == host.id]
    # A daemon in a virtual machine or on another computer is not the machine that was fingerprinted.
    elsewhere = _distinct(
        f"{a.cpu_model} ({a.architecture}), kernel {a.kernel}, {size(a.memory_total_bytes)}"
        for a in inside
        if (a.architecture, a.kernel) != (cpu.architecture, host.kernel)
        or not 0.95 * host.memory_bytes <= a.memory_total_bytes <= 1.05 * host.memory_bytes
    )
    return [
        ("Processor", f"{cpu.model} ({cpu.architecture})"),
        ("Cores", f"{cpu.physical_cores} physical, {cpu.logical_cores} logical"),
        ("Caches", ", ".join(f"{cache.name} {size(cache.bytes)}" for cache in cpu.caches)),
        ("Instruction sets", " ".join(cpu.instruction_sets)),
        *(
            ("Accelerator", f"{a.model}, {size(a.memory_bytes)}, driver {a.driver}")
            for a in host.accelerators
        ),
        ("System", f"{host.system}, kernel {host.kernel}"),
        ("Virtualisation", host.virtualisation),
        ("Power", host.power_source + (f", {host.governor} governor" if host.governor else "")),
        ("Load at start", number(host.load_at_start)),
        ("Containers saw another machine", elsewhere),
    ]


def _distinct(texts: Iterable[str]) -> str:
    return " / ".join(dict.fromkeys(texts))


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _limit(value: int | None, show: Callable[[int], str]) -> str:
    return "no limit" if value is None else show(value)
