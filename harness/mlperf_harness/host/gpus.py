"""This machine's NVIDIA GPUs, and what a container needs of the host to use them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.formats.errors import MachineError
from mlperf_harness.host.programs import fields_of, output_of, text_of

VISIBLE = "CUDA_VISIBLE_DEVICES"
ROOT = Path("/")
_WSL = "usr/lib/wsl"
_LIBRARIES = (
    *("libcuda.so.", "libnvidia-ml.so.", "libnvidia-ptxjitcompiler.so.", "libnvidia-nvvm.so."),
    *("libnvidia-nvvm70.so.", "libnvidia-gpucomp.so.", "libdxcore.so"),
)


@dataclass(frozen=True)
class Gpu:
    index: int
    """As nvidia-smi counts."""
    uuid: str
    """It identifies the card, so it is never recorded."""
    model: str
    driver: str
    memory_bytes: int

    @property
    def is_slice(self) -> bool:
        return self.uuid.startswith("MIG-")


@dataclass(frozen=True)
class Passage:
    """What lets a container use the visible GPUs, and no others."""

    devices: tuple[Path, ...]
    folders: tuple[Path, ...]
    """To mount read-only, at the same path."""
    libraries: dict[str, Path]
    """The driver's, by the name under which programs load them."""
    variables: dict[str, str]


def _nvidia_smi(*arguments: str) -> str:
    # WSL keeps it in a folder that is on PATH only in a login shell.
    return output_of("nvidia-smi", *arguments) or output_of(f"{ROOT / _WSL}/lib/nvidia-smi", *arguments)


def visible_gpus() -> tuple[Gpu, ...]:
    """The GPUs that CUDA_VISIBLE_DEVICES leaves to this process."""
    gpus = installed_gpus()
    return _named(os.environ[VISIBLE], gpus) if VISIBLE in os.environ else gpus


def require_gpu() -> None:
    """Raise MachineError, with the cause, if a run here would get no GPU."""
    if visible_gpus():
        return
    if installed := installed_gpus():
        choices = ", ".join(f"{gpu.index} ({gpu.model})" for gpu in installed)
        raise MachineError(
            f"{VISIBLE} is {os.environ.get(VISIBLE)!r}, which hides every NVIDIA GPU of this machine.",
            f"In a batch job, ask the scheduler for a GPU. Elsewhere unset it, or choose from: {choices}.",
        )
    raise MachineError(
        "--device cuda needs an NVIDIA GPU, and nvidia-smi finds none.",
        "Install the driver, or run on a machine that has a GPU.",
    )


def installed_gpus() -> tuple[Gpu, ...]:
    """The GPUs that nvidia-smi lists. There are none without a working driver."""
    listing = _nvidia_smi(
        "--query-gpu=index,uuid,name,driver_version,memory.total", "--format=csv,noheader,nounits"
    )
    rows = [row for line in listing.splitlines() if len(row := line.split(", ")) >= 5 and row[0].isdecimal()]
    return tuple(
        # A GPU that shares the host's memory reports "[N/A]".
        Gpu(int(index), uuid, ", ".join(model), driver, int(mib) * 2**20 if mib.isdecimal() else 0)
        for index, uuid, *model, driver, mib in rows
    )


def _named(names: str, gpus: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """Read a list of indices or of the beginnings of UUIDs. As in CUDA, one that names no GPU ends the list."""
    chosen: list[Gpu] = []
    for name in (name.strip() for name in names.split(",")):
        candidates = _slices(gpus) if name.startswith("MIG-") else gpus
        found = [
            gpu
            for gpu in candidates
            if name == str(gpu.index) or (name.startswith(("GPU-", "MIG-")) and gpu.uuid.startswith(name))
        ]
        if len(found) != 1 or found[0] in chosen:
            break
        chosen += found
    return tuple(chosen)


def _slices(gpus: Sequence[Gpu]) -> list[Gpu]:
    """The MIG instances. `nvidia-smi -L` lists each below its GPU: `MIG 1g.5gb Device 0: (UUID: MIG-...)`."""
    slices, whole = [], None
    for line in _nvidia_smi("-L").splitlines():
        uuid = line.rpartition("UUID: ")[2].rstrip(") ")
        if uuid.startswith("MIG-") and whole:
            slices.append(Gpu(whole.index, uuid, f"{whole.model} MIG {line.split()[1]}", whole.driver, 0))
        else:
            whole = next((gpu for gpu in gpus if gpu.uuid == uuid), None)
    return slices


def passage(gpus: Sequence[Gpu]) -> Passage:
    """Find the devices and libraries of these GPUs.

    A GPU is chosen by giving the container its device alone, so that a script's own `CUDA_VISIBLE_DEVICES=0`
    means the first chosen one. Only where that cannot be done, as under WSL, is that variable set.
    """
    devices = ROOT / "dev"
    if (devices / "nvidiactl").exists() and not (devices / "nvidia-uvm").exists():
        output_of("nvidia-modprobe", "-u", "-c=0")  # after a boot, the first CUDA program would do this
    nodes = _nodes_by_uuid()
    if is_exact := all(gpu.uuid in nodes for gpu in gpus):
        cards = [devices / nodes[gpu.uuid] for gpu in gpus]
    else:
        cards = sorted([*devices.glob("nvidia[0-9]*"), *devices.glob("nvidia-caps/*")])
    shared = (devices / name for name in ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg"))
    folders = (ROOT / name for name in ("sys/module/nvidia", "sys/module/nvidia_uvm", "sys/bus/pci", _WSL))
    needs_variable = VISIBLE in os.environ and not is_exact
    return Passage(
        devices=tuple(path for path in (*shared, *cards) if path.exists()),
        folders=tuple(path for path in folders if path.is_dir()),
        libraries=_driver_libraries(),
        variables={VISIBLE: ",".join(gpu.uuid for gpu in gpus)} if needs_variable else {},
    )


def _nodes_by_uuid() -> dict[str, str]:
    """A device's number need not be the GPU's index."""
    cards = (fields_of(text_of(path)) for path in ROOT.glob("proc/driver/nvidia/gpus/*/information"))
    return {
        card.get("GPU UUID", ""): f"nvidia{card['Device Minor']}" for card in cards if "Device Minor" in card
    }


def _driver_libraries() -> dict[str, Path]:
    """Look where the host's loader would, and take all from the folder of the first libcuda, to mix no versions."""
    folders = [
        Path(name) for name in os.environ.get("LD_LIBRARY_PATH", "").split(":") if name.startswith("/")
    ]
    folders = [folder for folder in folders if folder.name != "stubs"]  # the toolkit's, which only link
    known = {}
    for line in reversed(output_of("/sbin/ldconfig", "-p").splitlines()):
        name, _, path = line.strip().partition(" => ")
        if name.startswith(_LIBRARIES) and "64" in name.partition("(")[2]:
            known[name.split()[0]] = Path(path)
    folders += [ROOT / _WSL / "lib", *([known["libcuda.so.1"].parent] if "libcuda.so.1" in known else [])]
    for folder in (folder for folder in folders if os.access(folder / "libcuda.so.1", os.R_OK)):
        beside = {path.name: path for path in folder.glob("lib*") if path.name.startswith(_LIBRARIES)}
        return {name: path.resolve() for name, path in sorted((known | beside).items()) if path.is_file()}
    return {}
