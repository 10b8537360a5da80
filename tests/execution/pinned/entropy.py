"""Ask for entropy in every way that a careless program might, and save the answers by the way's name."""

# ruff: noqa: PTH123, PTH211

import ctypes
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

libc = ctypes.CDLL(None)
libc.popen.restype = ctypes.c_void_p
DRAW = "od -An -N8 -tx8 /dev/urandom"
FIVE = range(5)


def jitter():
    """The clock is real, so this makes concurrent work finish in another order each time."""
    time.sleep(time.time_ns() // 1000 % 10 / 500)


def save(name):
    jitter()
    Path(f"/tmp/{name}").write_text(str(random.SystemRandom().getrandbits(64)))


def saved(name):
    return [Path(f"/tmp/{name}{i}").read_text() for i in FIVE]


def shell(script, **options):
    return subprocess.check_output(["bash", "-c", script], text=True, **options).split()


def side_by_side(name, kind):
    workers = [kind(target=save, args=[f"{name}{i}"]) for i in FIVE]
    for act in ("start", "join"):
        for worker in workers:
            getattr(worker, act)()
    return saved(name)


def from_c(call):
    buffer = ctypes.create_string_buffer(8)
    call(buffer)
    return buffer.raw.hex()


def tail_of(path):
    with open(path, "rb") as file:
        data = file.read(1_000_000)
    assert len(data) == 1_000_000
    return data[-8:].hex()


def spawned():
    words = [["bash", "-c", f"{DRAW} > /tmp/spawned{i}"] for i in FIVE]
    for pid in [os.posix_spawnp("bash", command, os.environ) for command in words]:
        os.waitpid(pid, 0)
    return saved("spawned")


def through_system():
    def work(i):
        jitter()
        assert os.system(f"test \"$0 it's\" = 'sh it'\\''s' && {DRAW} > /tmp/system{i}") == 0

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, FIVE))
    return saved("system")


def through_popen():
    for stream in [libc.popen(f"{DRAW} > /tmp/popen{i}".encode(), b"r") for i in FIVE]:
        assert libc.pclose(ctypes.c_void_p(stream)) == 0
    return saved("popen")


def unannounced(i):
    """The library does not see fexecve, just as it does not see how a static program starts another."""
    if not (pid := os.fork()):
        words = ["bash", "-c", f"{DRAW} > /tmp/stray{i}"]
        os.execve(os.open("/bin/bash", os.O_RDONLY), words, {**os.environ, "MLPERF_STREAM": "=1:" + "a" * 64})
    os.waitpid(pid, 0)
    return Path(f"/tmp/stray{i}").read_text()


def in_pool(i):
    jitter()
    return shell(f"{DRAW} # {i} {time.strftime('%Y-%m-%d_%H-%M-%S')}")[0]


def answers():
    os.symlink("/dev/random", "/tmp/link")
    python = "python -S -c 'import os; print(os.urandom(8).hex())'"
    poll = "for n in $(seq $(( $(date +%s%N) / 1000 % 4 ))); do sleep 0; done"
    once = {
        "random": lambda: random.Random().random(),
        "uuid": lambda: str(uuid.uuid4()),
        "temporary name": tempfile.mkdtemp,
        "getrandom": lambda: from_c(lambda buffer: libc.getrandom(buffer, 8, 0)),
        "getentropy": lambda: from_c(lambda buffer: libc.getentropy(buffer, 8)),
        "arc4random": lambda: from_c(lambda buffer: libc.arc4random_buf(buffer, 8)),
        "urandom": lambda: tail_of("/dev/urandom"),
        "a link to random": lambda: tail_of("/tmp/link"),
        "the kernel's uuid": Path("/proc/sys/kernel/random/uuid").read_text,
        "subprocess": lambda: subprocess.check_output(DRAW.split(), text=True),
        "no variables": lambda: subprocess.check_output(
            [sys.executable, "-ISc", "print(hash('a'))"], text=True, env={}
        ),
        "a dated argument": lambda: shell(f"{DRAW} # {time.time()}")[0],
    }
    loops = {
        "python": python,
        "RANDOM": "echo $RANDOM$RANDOM",
        "RANDOM in a subshell": "echo $(echo $RANDOM$RANDOM)",
        "shuf": "shuf -i 1-1000000000 -n 1",
        "mktemp": "mktemp",
        "a long stream": "od -An -j 300000 -N8 -tx8 < <(cat /dev/urandom)",
        "a long redirection": "base64 -w 16 < /dev/urandom | sed -n '30000{p;q}'",
    }
    yield from ((name, [ask() for _ in FIVE]) for name, ask in once.items())
    yield from ((name, shell(f"for i in 0 1 2 3 4; do {line}; done")) for name, line in loops.items())
    shell(f"for i in 0 1 2 3 4; do {poll}; ({DRAW} > /tmp/job$i) & done; wait")
    yield "background jobs after polling", saved("job")
    shell(f"seq 0 4 | xargs -P 5 -I @ sh -c '{DRAW} > /tmp/xargs@'")
    yield "xargs", saved("xargs")
    for method in ("fork", "spawn", "forkserver"):
        yield method, side_by_side(method, multiprocessing.get_context(method).Process)
    yield "threads", side_by_side("thread", threading.Thread)
    yield "started unseen", list(map(unannounced, FIVE))
    yield "posix_spawn", spawned()
    yield "system", through_system()
    yield "popen", through_popen()
    with ThreadPoolExecutor(3) as pool:
        yield "commands from a pool", list(pool.map(in_pool, FIVE))


if __name__ == "__main__":
    Path("entropy.json").write_text(json.dumps(dict(answers()), indent=1))
