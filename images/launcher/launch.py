"""Say what this container is allowed, then become the step's command.

    python -I -S /job/launch.py COMMAND...

It runs before every step, on any Python from 3.8. It imports neither `json` nor `signal`, which
would take longer than all the rest.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os
import sys

# Version 1 of cgroups writes "no limit" as a huge number that depends on the page size.
UNLIMITED = 2**60


def read(path: str) -> str:
    """Nothing, if the container does not have the file."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def field(text: str, name: str) -> str:
    for line in text.splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return " ".join(value.split())
    return ""


def cgroups(root: str, controller: str) -> list[str]:
    """The folders of our cgroup and of its ancestors, any of which may hold the tightest limit."""
    folders = []
    for line in read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            parts = [f"{root}/sys/fs/cgroup/{controllers}", *filter(None, path.split("/"))]
            folders += ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
    return folders


def tightest(root: str, controller: str, *names: str) -> int | None:
    values = [read(f"{folder}/{name}").strip() for folder in cgroups(root, controller) for name in names]
    return min((int(value) for value in values if value.isdigit() and int(value) < UNLIMITED), default=None)


def cpu_quota(root: str) -> float | None:
    quotas = []
    for folder in cgroups(root, "cpu"):
        text = read(f"{folder}/cpu.max") or " ".join(
            read(f"{folder}/cpu.cfs_{name}_us") for name in ("quota", "period")
        )
        words = text.split()
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def shared_memory(root: str) -> int | None:
    try:
        size = os.statvfs(f"{root}/dev/shm")
    except OSError:
        return None
    return size.f_blocks * size.f_frsize or None


def kernel_version(release: str) -> str:
    """Only the leading numbers: whoever builds a kernel may put any name after them."""
    numbers = release[: len(release) - len(release.lstrip("0123456789."))]
    return ".".join(numbers.split(".")[:3]).strip(".") or "unknown"


def allowance(root: str = "") -> dict[str, str | float | None]:
    system, cpuinfo = os.uname(), read(f"{root}/proc/cpuinfo")
    arm_part = " ".join(filter(None, [field(cpuinfo, "CPU implementer"), field(cpuinfo, "CPU part")]))
    return {
        "architecture": system.machine,
        "cpu_model": field(cpuinfo, "model name") or arm_part or "unknown",
        "kernel": kernel_version(system.release),
        "cpus": len(os.sched_getaffinity(0)),
        "cpu_quota": cpu_quota(root),
        "memory_total_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "memory_limit_bytes": tightest(root, "memory", "memory.max", "memory.limit_in_bytes"),
        "process_limit": tightest(root, "pids", "pids.max"),
        "shared_memory_bytes": shared_memory(root),
    }


def as_json(value: str | float | None) -> str:
    if isinstance(value, str):
        return '"' + "".join(f"\\u{ord(c):04x}" if c < " " or c in '"\\' else c for c in value) + '"'
    return "null" if value is None else repr(value)


def undo_python_startup() -> None:
    """Python ignores two signals and may set a locale, and the command would inherit all three."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    given = read("/proc/self/environ")
    if given and "\0LC_CTYPE=" not in f"\0{given}":
        os.environ.pop("LC_CTYPE", None)


def refuse(message: str, code: int) -> int:
    print(f"mlperf: {message}", file=sys.stderr)
    return code


def main(command: list[str]) -> int:
    if not command or not command[0]:
        return refuse("the step has no command.", 127)
    fields = ", ".join(f'"{name}": {as_json(value)}' for name, value in allowance().items())
    os.write(1, ('{"allowance": {' + fields + "}}\n").encode())
    undo_python_startup()
    try:
        os.execvp(command[0], command)
    except (FileNotFoundError, NotADirectoryError):
        return refuse(
            f"the command {command[0]!r}, or the interpreter that its first line names, was not found"
            " in the image. Add it to the environment or to the code.",
            127,
        )
    except OSError as error:
        return refuse(
            f"the command {command[0]!r} cannot be executed: {error.strerror}."
            " A script needs the executable bit and a #! line.",
            126,
        )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
