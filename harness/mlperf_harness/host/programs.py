"""Read the system's files and run its programs, any of which may be missing."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def output_of(*command: str) -> str:
    """What a program prints. Empty if it is absent, fails or hangs."""
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=20, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def fields_of(text: str) -> dict[str, str]:
    """Parse `name: value` lines. Of several with one name, the first counts."""
    pairs = (line.partition(":") for line in reversed(text.splitlines()))
    return {name.strip(): " ".join(value.split()) for name, _, value in pairs}


@contextmanager
def if_we_die(*command: str) -> Iterator[None]:
    """Run a command if this process is killed inside the block.

    A shell waits on a pipe from us, and runs it if the pipe closes before a line comes.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line || exec "$@"', "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            yield
        finally:
            guard.communicate(b"done\n")
