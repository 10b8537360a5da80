"""Host records, a container's allowance, and totals over a cluster."""

from collections.abc import Iterable
from typing import Self

from pydantic import Field

from mlperf_harness.formats.base import Model


class Cache(Model):
    name: str
    """L1d, L1i, L2 or L3."""
    bytes: int


class Cpu(Model):
    architecture: str
    vendor: str
    model: str
    instruction_sets: tuple[str, ...]
    physical_cores: int
    logical_cores: int
    caches: tuple[Cache, ...] = ()


class Accelerator(Model):
    model: str
    driver: str
    memory_bytes: int


class Host(Model):
    """What one physical machine has, whatever a container on it is allowed."""

    id: str
    """Opaque, and salted for each invocation: equal only for one machine within one command."""
    machine_class: str
    """Stable across runs. Timings are compared only within one class."""
    cpu: Cpu
    memory_bytes: int
    system: str
    kernel: str
    virtualisation: str
    accelerators: tuple[Accelerator, ...] = ()
    power_source: str
    governor: str | None = None
    load_at_start: float


class Allowance(Model):
    """What a step saw from inside its container, before the workload started."""

    architecture: str
    cpu_model: str
    kernel: str
    cpus: int
    cpu_quota: float | None = None
    memory_total_bytes: int
    """Of the machine or virtual machine that ran the container."""
    memory_limit_bytes: int | None = None
    process_limit: int | None = None
    shared_memory_bytes: int | None = None


class Totals(Model):
    hosts: int
    logical_cores: int
    memory_bytes: int
    accelerators: int


class Machine(Model):
    """The manifest: one record for each physical machine, however many ranks or containers it ran."""

    machine_class: str
    hosts: tuple[Host, ...] = Field(min_length=1)
    totals: Totals

    @classmethod
    def of(cls, hosts: Iterable[Host]) -> Self:
        """The one place where cluster totals are computed. `hosts` may name a machine many times."""
        distinct = sorted({host.id: host for host in hosts}.values(), key=lambda host: host.id)
        return cls(
            machine_class=" + ".join(sorted({host.machine_class for host in distinct})),
            hosts=tuple(distinct),
            totals=Totals(
                hosts=len(distinct),
                logical_cores=sum(host.cpu.logical_cores for host in distinct),
                memory_bytes=sum(host.memory_bytes for host in distinct),
                accelerators=sum(len(host.accelerators) for host in distinct),
            ),
        )
