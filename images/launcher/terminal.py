"""Run a command for `mlperf shell`, and feed it what the user types.

    python -I -S /job/terminal.py terminal|pipe COMMAND...

The host appends lines to /job/input: `data HEX`, `size ROWS COLUMNS` and `end`. So no engine has to attach
anything, and the container never holds the user's own terminal.
"""

from __future__ import annotations

import fcntl
import os
import select
import signal
import struct
import sys
import termios
import threading
import time
from contextlib import suppress

POLL_SECONDS = 0.01


def feed(target: int, is_terminal: bool) -> None:
    line = b""
    with open("/job/input", "rb") as messages, suppress(OSError):  # noqa: PTH123
        while True:
            line += messages.readline()
            if not line.endswith(b"\n"):
                time.sleep(POLL_SECONDS)
                continue
            (kind, *values), line = line.decode().split(), b""
            if kind == "size":
                fcntl.ioctl(target, termios.TIOCSWINSZ, struct.pack("4H", *map(int, values), 0, 0))
            elif kind == "data":
                data = bytes.fromhex(values[0])
                while data:
                    data = data[os.write(target, data) :]
            elif is_terminal:
                os._exit(129)  # the user's terminal is gone
            else:
                os.close(target)
                return


def become(command: list[str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"mlperf: {command[0]} cannot be run: {error.strerror}.", file=sys.stderr, flush=True)
        os._exit(127)


def show(terminal: int, child: int) -> int:
    """Copy what appears on the terminal until the command ends, which a job that it left behind must not delay."""
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        with suppress(OSError):
            while select.select([terminal], [], [], 0 if ended else POLL_SECONDS)[0]:
                # An engine holds back text that may begin a path of the host. The NUL shows that it does not.
                sys.stdout.buffer.write(os.read(terminal, 2**16) + b"\0")
                sys.stdout.buffer.flush()
                if not ended:
                    break
        if ended:
            return status


def main(is_terminal: bool, command: list[str]) -> int:
    if is_terminal:
        child, target = os.forkpty()
    else:
        source, target = os.pipe()
        child = os.fork()
        os.close(source) if child else os.dup2(source, 0)
    if not child:
        become(command)
    threading.Thread(target=feed, args=(target, is_terminal), daemon=True).start()
    status = show(target, child) if is_terminal else os.waitpid(child, 0)[1]
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)


if __name__ == "__main__":
    os._exit(main(sys.argv[1] == "terminal", sys.argv[2:]))
