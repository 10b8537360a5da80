"""Run the launcher, and start the proxy when a program first asks for an address.

    python -I -S /job/downloads/listen.py /job/launch.py COMMAND...

Most steps download nothing, so this process only holds the proxy's port and sleeps. It is the command's
parent, and not its child, so that a command which waits for all its children is not held up.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import os
import select
import sys

PORT = 61080
PROXY = "/job/downloads/proxy.py"


def supervise(command: int, listener: _socket.socket) -> None:
    """End when the command ends, with its exit code."""

    def reap(*_: object) -> None:
        while True:  # as a container's first process, this one also inherits orphans
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == command:
                os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
            if not pid:
                return

    for number in (_signal.SIGHUP, _signal.SIGINT, _signal.SIGQUIT, _signal.SIGTERM):
        _signal.signal(number, _signal.SIG_IGN)  # a script's `kill 0` is meant for its own processes
    _signal.signal(_signal.SIGCHLD, reap)
    reap()
    select.select([listener], [], [])
    if os.fork() == 0:
        os.dup2(listener.fileno(), 0)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        cache = f"pycache_prefix={sys._xoptions.get('pycache_prefix')}"
        os.execv(sys.executable, [sys.executable, "-IS", "-X", cache, PROXY])
    listener.close()
    while True:
        _signal.pause()


def main() -> None:
    listener = _socket.socket()
    listener.bind(("127.0.0.1", PORT))
    listener.listen(128)
    command = os.fork()
    if command:
        supervise(command, listener)
    listener.close()
    del sys.argv[0]
    with open(sys.argv[0], "rb") as file:  # noqa: PTH123
        launcher = compile(file.read(), sys.argv[0], "exec")
    exec(launcher, {"__name__": "__main__"})


if __name__ == "__main__":
    main()
