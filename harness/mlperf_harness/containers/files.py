"""The single files that an engine mounts into a container: those of /etc, and a GPU's driver."""

from pathlib import Path

from mlperf_harness.containers.engine import DRIVER_LIBRARIES, Container, Mount
from mlperf_harness.formats.image import NETWORK_FILES, Image, accounts
from mlperf_harness.host import gpus


def etc_mounts(container: Container, user: int, group: int) -> list[Mount]:
    """Write the files that an engine would otherwise take from the host, and that name the container's user."""
    files = NETWORK_FILES
    if isinstance(container.image, Image) and container.image.layer_format > 1:
        files = files | accounts(user, group)
    for name, text in files.items():
        (container.folder / f"etc-{name}").write_text(text)
    return [Mount(container.folder / f"etc-{name}", f"/etc/{name}") for name in files]


def inside(path: Path) -> str:
    """Where a container finds a device or folder of the GPU's driver, which is where the host has it."""
    return f"/{path.relative_to(gpus.ROOT)}"


def driver_mounts(passage: gpus.Passage) -> list[Mount]:
    libraries = [Mount(path, f"{DRIVER_LIBRARIES}/{name}") for name, path in passage.libraries.items()]
    return [*libraries, *(Mount(folder, inside(folder)) for folder in passage.folders)]
