"""A Linux machine's facts, from /proc and /sys."""

import re
from collections.abc import Iterator
from pathlib import Path

from mlperf_harness.machine.model import Cache
from mlperf_harness.machine.probe import Facts, fields_of, text_of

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


def linux_facts(root: Path = Path("/")) -> Facts:
    cpu = fields_of(text_of(root / "proc/cpuinfo"))
    flags = (cpu.get("flags") or cpu.get("Features", "")).split()
    first_cpu = root / "sys/devices/system/cpu/cpu0"
    if implementer := cpu.get("CPU implementer"):
        vendor, part = _ARM_VENDORS.get(implementer, implementer), cpu.get("CPU part", "unknown")
        model = f"{vendor} {(vendor == 'Arm' and _ARM_CORES.get(part)) or f'part {part}'}"
    else:
        vendor, model = cpu.get("vendor_id", "unknown"), cpu.get("model name", "unknown")
    return Facts(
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
