"""Ask the operating system a question that it may have no answer to."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.machine.model import Cache


@dataclass(frozen=True)
class Facts:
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


def text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def output_of(*command: str) -> str:
    """Nothing, if the program is absent, fails or hangs."""
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=20, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def fields_of(text: str) -> dict[str, str]:
    """`name: value` lines. Of several with one name, the first counts."""
    pairs = (line.partition(":") for line in reversed(text.splitlines()))
    return {name.strip(): " ".join(value.split()) for name, _, value in pairs}
