"""A Mac's facts, from sysctl."""

from mlperf_harness.machine.model import Cache
from mlperf_harness.machine.probe import Facts, fields_of, output_of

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


def macos_facts() -> Facts:
    names = ("hw", "machdep.cpu", "kern.bootsessionuuid", "kern.hv_vmm_present")
    return facts_from_sysctl(output_of("/usr/sbin/sysctl", "-i", *names))


def facts_from_sysctl(listing: str) -> Facts:
    values = fields_of(listing)
    model = values.get("machdep.cpu.brand_string") or "unknown"
    # On Apple silicon, the plain names describe the efficiency cores.
    sizes = {
        name: values.get(f"hw.perflevel0.{key}") or values.get(f"hw.{key}", "")
        for name, key in _CACHES.items()
    }
    return Facts(
        boot_id=values.get("kern.bootsessionuuid", ""),
        vendor=model.split()[0].removesuffix("(R)"),
        model=model,
        instruction_sets=tuple(
            name for name, key in _INSTRUCTION_SETS.items() if values.get(f"hw.optional.{key}") == "1"
        ),
        caches=tuple(Cache(name=name, bytes=int(size)) for name, size in sizes.items() if size.strip("0")),
        virtualisation="virtual machine" if values.get("kern.hv_vmm_present") == "1" else "none detected",
    )
