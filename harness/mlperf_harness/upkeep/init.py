"""`init`: a small registry that works as it stands."""

from pathlib import Path

from mlperf_harness.errors import InputError
from mlperf_harness.home import bundled_dir


def init_registry(folder: Path) -> list[Path]:
    """Writes nothing over an author's own files. Returns those that it wrote."""
    if (folder / "workloads.yaml").exists():
        raise InputError(f"{folder / 'workloads.yaml'} already exists.")
    folder.mkdir(parents=True, exist_ok=True)
    starter = bundled_dir() / "images/starter"
    written = []
    for name in ("requirements.txt", "run.py", "workloads.yaml"):
        if not (folder / name).exists():
            (folder / name).write_bytes((starter / name).read_bytes())
            written.append(folder / name)
    return written
