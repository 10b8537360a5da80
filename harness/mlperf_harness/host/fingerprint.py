"""This machine's record. It holds no host name, user name, path, serial number or variable."""

import hmac
import math
import os
import platform
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.machine import Accelerator, Cache, Cpu, Host
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.gpus import visible_gpus
from mlperf_harness.host.programs import fields_of, output_of, text_of


@dataclass(frozen=True)
class SystemFacts:
    """The part of a fingerprint that each operating system gives in its own way."""

    boot_id: str
    """Shared by every process and container on the machine. It is never recorded."""
    vendor: str
    model: str
    instruction_sets: tuple[str, ...]
    caches: tuple[Cache, ...]
    virtualisation: str
    generation: str = ""
    """What tells apart two CPUs that a hypervisor gives one name."""
    governor: str | None = None


# The extensions that numerical libraries choose their kernels by.
_NUMERICAL = re.compile(r"sse\d.*|ssse3|avx.*|amx.*|fma4?|f16c|asimd.*|sve.*|sme2?|fphp|bf16|i8mm")
_X86_VENDORS = {"GenuineIntel": "Intel", "AuthenticAMD": "AMD"}
_ARM_VENDORS = {
    "0x41": "Arm",
    "0x46": "Fujitsu",
    "0x48": "HiSilicon",
    "0x4e": "NVIDIA",
    "0x51": "Qualcomm",
    "0x61": "Apple",
    "0x6d": "Microsoft",
    "0xc0": "Ampere",
}
_ARM_CORES = {
    "0xd03": "Cortex-A53",
    "0xd08": "Cortex-A72",
    "0xd0b": "Cortex-A76",
    "0xd0c": "Neoverse-N1",
    "0xd40": "Neoverse-V1",
    "0xd49": "Neoverse-N2",
    "0xd4f": "Neoverse-V2",
}
# The firmware's strings are free text, so only these fixed names are ever recorded.
_HYPERVISORS = ("KVM", "QEMU", "VMware", "VirtualBox", "Xen", "Parallels", "Apple Virtualization")


def linux_facts(root: Path = Path("/")) -> SystemFacts:
    cpu = fields_of(text_of(root / "proc/cpuinfo"))
    flags = (cpu.get("flags") or cpu.get("Features", "")).split()
    first_cpu = root / "sys/devices/system/cpu/cpu0"
    if implementer := cpu.get("CPU implementer"):
        vendor, part = _ARM_VENDORS.get(implementer, implementer), cpu.get("CPU part", "unknown")
        model = f"{vendor} {(vendor == 'Arm' and _ARM_CORES.get(part)) or f'part {part}'}"
    else:
        vendor, model = cpu.get("vendor_id", "unknown"), cpu.get("model name", "unknown")
    return SystemFacts(
        boot_id=text_of(root / "proc/sys/kernel/random/boot_id"),
        vendor=_X86_VENDORS.get(vendor, vendor),
        model=model,
        generation=f"family {cpu['cpu family']} model {cpu.get('model')}" if "cpu family" in cpu else "",
        instruction_sets=tuple(sorted(filter(_NUMERICAL.fullmatch, flags))),
        caches=tuple(sorted(_caches(first_cpu), key=lambda cache: cache.name)),
        virtualisation=", ".join(_layers(root, "hypervisor" in flags)) or "none detected",
        governor=text_of(first_cpu / "cpufreq/scaling_governor") or None,
    )


def _caches(cpu: Path) -> Iterator[Cache]:
    for folder in cpu.glob("cache/index*"):
        if size := re.fullmatch(r"(\d+)K", text_of(folder / "size")):
            suffix = {"Data": "d", "Instruction": "i"}.get(text_of(folder / "type"), "")
            yield Cache(name=f"L{text_of(folder / 'level')}{suffix}", bytes=int(size[1]) * 2**10)


def _layers(root: Path, has_hypervisor: bool) -> Iterator[str]:
    firmware = " ".join(text_of(root / "sys/class/dmi/id" / name) for name in ("sys_vendor", "product_name"))
    if "microsoft" in text_of(root / "proc/sys/kernel/osrelease").lower():
        yield "virtual machine (WSL)"
    elif name := next((name for name in _HYPERVISORS if name in firmware), None):
        yield f"virtual machine ({name})"
    elif has_hypervisor or "Virtual Machine" in firmware:
        yield "virtual machine"
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        yield "container"


_CACHES = {"L1d": "l1dcachesize", "L1i": "l1icachesize", "L2": "l2cachesize", "L3": "l3cachesize"}
# Under the names that Linux gives them, so that fingerprints compare.
_INSTRUCTION_SETS = {
    "asimd": "neon",
    "asimddp": "arm.FEAT_DotProd",
    "asimdhp": "arm.FEAT_FP16",
    "avx": "avx1_0",
    "avx2": "avx2_0",
    "avx512f": "avx512f",
    "bf16": "arm.FEAT_BF16",
    "f16c": "f16c",
    "fma": "fma",
    "i8mm": "arm.FEAT_I8MM",
    "sme": "arm.FEAT_SME",
    "sse4_2": "sse4_2",
}


def macos_facts() -> SystemFacts:
    names = ("hw", "machdep.cpu", "kern.bootsessionuuid", "kern.hv_vmm_present")
    return facts_from_sysctl(output_of("/usr/sbin/sysctl", "-i", *names))


def facts_from_sysctl(listing: str) -> SystemFacts:
    values = fields_of(listing)
    model = values.get("machdep.cpu.brand_string") or "unknown"
    # On Apple silicon, the plain names describe the efficiency cores.
    sizes = {
        name: values.get(f"hw.perflevel0.{key}") or values.get(f"hw.{key}", "")
        for name, key in _CACHES.items()
    }
    return SystemFacts(
        boot_id=values.get("kern.bootsessionuuid", ""),
        vendor=model.split()[0].removesuffix("(R)"),
        model=model,
        instruction_sets=tuple(
            name for name, key in _INSTRUCTION_SETS.items() if values.get(f"hw.optional.{key}") == "1"
        ),
        caches=tuple(Cache(name=name, bytes=int(size)) for name, size in sizes.items() if size.strip("0")),
        virtualisation="virtual machine" if values.get("kern.hv_vmm_present") == "1" else "none detected",
    )


def nvidia_gpus() -> tuple[Accelerator, ...]:
    """The NVIDIA GPUs that a run here would get, without what identifies a card."""
    return tuple(
        Accelerator(model=gpu.model, driver=gpu.driver, memory_bytes=gpu.memory_bytes)
        for gpu in visible_gpus()
    )


_MEMORY_BUCKETS_GIB = (1, *(factor * 2**power for power in range(16) for factor in (2, 3)))


def fingerprint(salt: bytes) -> Host:
    """Describe this machine for a report.

    `salt` is random for each invocation and never stored, so no two invocations can be linked.
    """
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
    """Name the class of machines within which timings are compared.

    It leaves out what an update changes: the kernel, drivers, and the exact amount of memory.
    """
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
    """The leading numbers of a kernel's release. Whoever builds a kernel may put any name after them."""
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


def platform_of(architecture: str) -> Platform:
    if architecture.lower() in ("x86_64", "amd64"):
        return "linux-64"
    if architecture.lower() in ("aarch64", "arm64"):
        return "linux-aarch64"
    raise MachineError(f"Images are built for x86-64 and 64-bit Arm, and this machine is {architecture}.")


def host_platform() -> Platform:
    return platform_of(platform.machine())
