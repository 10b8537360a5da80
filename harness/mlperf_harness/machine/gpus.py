"""The machine's NVIDIA accelerators."""

from mlperf_harness.machine.model import Accelerator
from mlperf_harness.machine.probe import output_of


def nvidia_gpus() -> tuple[Accelerator, ...]:
    """None without a working driver. Serial numbers and UUIDs are never asked for."""
    listing = output_of(
        "nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader,nounits"
    )
    rows = (line.rsplit(", ", 2) for line in listing.splitlines() if line.count(", ") >= 2)
    return tuple(
        # A GPU that shares the host's memory reports "[N/A]".
        Accelerator(model=model, driver=driver, memory_bytes=int(mib) * 2**20 if mib.isdigit() else 0)
        for model, driver, mib in rows
    )
