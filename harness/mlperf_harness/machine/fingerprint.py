"""This machine's record. It holds no host name, user name, path, serial number or variable."""

import hmac
import math
import os
import re
from collections import Counter
from collections.abc import Sequence

import psutil

from mlperf_harness.machine.gpus import nvidia_gpus
from mlperf_harness.machine.linux import linux_facts
from mlperf_harness.machine.macos import macos_facts
from mlperf_harness.machine.model import Accelerator, Cpu, Host

_MEMORY_BUCKETS_GIB = (1, *(factor * 2**power for power in range(16) for factor in (2, 3)))


def fingerprint(salt: bytes) -> Host:
    """`salt` is random for each invocation and never stored, so no two invocations can be linked."""
    system = os.uname()
    is_mac = system.sysname == "Darwin"
    facts = macos_facts() if is_mac else linux_facts()
    logical_cores = psutil.cpu_count() or 1
    cpu = Cpu(
        architecture="aarch64" if system.machine == "arm64" else system.machine,
        vendor=facts.vendor,
        model=facts.model,
        instruction_sets=facts.instruction_sets,
        physical_cores=psutil.cpu_count(logical=False) or logical_cores,
        logical_cores=logical_cores,
        caches=facts.caches,
    )
    memory_bytes, accelerators = psutil.virtual_memory().total, nvidia_gpus()
    return Host(
        id=hmac.digest(salt, (facts.boot_id or system.nodename).encode(), "sha256").hex()[:16],
        machine_class=machine_class(cpu, facts.generation, memory_bytes, accelerators),
        cpu=cpu,
        memory_bytes=memory_bytes,
        system="macOS" if is_mac else system.sysname,
        kernel=kernel_version(system.release),
        virtualisation=facts.virtualisation,
        accelerators=accelerators,
        power_source=_power_source(),
        governor=facts.governor,
        load_at_start=round(os.getloadavg()[0], 2),
    )


def machine_class(cpu: Cpu, generation: str, memory_bytes: int, accelerators: Sequence[Accelerator]) -> str:
    """It leaves out what an update changes: the kernel, drivers, and the exact amount of memory."""
    name = " ".join(re.sub(r"\((R|TM)\)|@.*|\d+-Cores?\b|\b(CPU|Processor)\b", "", cpu.model).split())
    if generation and not re.search(r"\d{3}", name):
        name += f" ({generation})"
    cores = f"{cpu.physical_cores} core{'s' if cpu.physical_cores > 1 else ''}"
    if cpu.logical_cores != cpu.physical_cores:
        cores += f" ({cpu.logical_cores} threads)"
    bucket = min(_MEMORY_BUCKETS_GIB, key=lambda gib: abs(math.log(gib * 2**30 / memory_bytes)))
    counts = Counter(accelerator.model for accelerator in accelerators)
    return ", ".join(
        [name, cores, f"~{bucket} GiB", *(f"{count} x {model}" for model, count in sorted(counts.items()))]
    )


def kernel_version(release: str) -> str:
    """Only the leading numbers: whoever builds a kernel may put any name after them."""
    match = re.match(r"\d+(\.\d+){0,2}", release)
    return match[0] if match else "unknown"


def _power_source() -> str:
    try:
        battery = psutil.sensors_battery()
    except OSError:  # a container without /sys
        return "unknown"
    if battery is None:
        return "no battery"
    return {True: "mains", False: "battery", None: "unknown"}[battery.power_plugged]
