"""`kill -9` at 50 seeded moments. Nothing partial verifies, nothing finished is damaged, and all is cleaned up."""

import gzip
import hashlib
import json
import random
import subprocess
import time
from contextlib import suppress

import pytest

from mlperf_harness.host.keys import load_trust
from mlperf_harness.host.scratch import PREFIX, remove_tree
from mlperf_harness.results.verify import verify
from support import COMMAND, environment, fresh_cache, mlperf, small_registry

CONTENT = random.Random(0).randbytes(2**16) * 600
WRITER = "import random; random.seed(0); open('out.bin', 'wb').write(random.randbytes(20_000_000))"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("kills")
    registry = small_registry(home / "registry", WRITER, datasets=["set"], deterministic=["out.bin"])
    (home / "mirror/set").mkdir(parents=True)
    (home / "mirror/set/data.gz").write_bytes(gzip.compress(CONTENT, 1))
    file = {"name": "data", "sha256": hashlib.sha256(CONTENT).hexdigest(), "bytes": len(CONTENT)}
    file["sources"] = [{"url": "https://127.0.0.1:9/data.gz", "unpack": "gzip"}]
    (registry / "datasets.yaml").write_text(json.dumps({"datasets": {"set": {"files": [file]}}}))
    fresh_cache(home / "cache", "packages")
    return home


def kill_repeatedly(home, arguments, times, reset=()):
    """Each command is killed at a seeded share of the time that an undisturbed one works after starting up."""
    variables = {"XDG_CACHE_HOME": home / "cache", "MLPERF_MIRROR": home / "mirror"}

    def timed(*arguments):
        started = time.monotonic()
        return mlperf(*arguments, env=variables, cwd=home).ok(), time.monotonic() - started

    def forget(names):
        for name in names:
            remove_tree(home / "cache/mlperf-edu" / name)

    start_up = timed("--version")[1]
    first, seconds = timed(*arguments)
    chance, killed, finished = random.Random(times), 0, {}
    while killed < times:
        forget(reset)
        with subprocess.Popen(
            [*COMMAND, *arguments],
            env=environment(**variables),
            cwd=home,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as command:
            with suppress(subprocess.TimeoutExpired):
                command.wait(chance.uniform(min(start_up, seconds / 2), seconds))
            command.kill()
        assert command.returncode in (0, -9)
        killed += command.returncode == -9
        seconds *= 1 if command.returncode else 0.9
        results = [path for path in (home / "results").glob("*") if not path.name.startswith(".")]
        for path in (path for path in results if path.name != "unfinished"):
            stamp = [(file, file.stat().st_ctime_ns) for file in sorted([path, *path.rglob("*")])]
            assert finished.get(path) == stamp or (path not in finished and verify(path, load_trust()).passed)
            finished[path] = stamp
    assert finished.keys() <= set((home / "results").glob("*"))
    last = timed(*arguments)[0]
    assert list(home.rglob(f"{PREFIX}*")) == []
    return first, last


def test_fetch(home):
    kill_repeatedly(home, ["fetch", "--registry", "registry"], 12, reset=["data"])
    assert (home / "cache/mlperf-edu/data" / hashlib.sha256(CONTENT).hexdigest()).read_bytes() == CONTENT


def test_build(home):
    first, last = kill_repeatedly(home, ["build", "--registry", "registry"], 6, reset=["layers", "unpacked"])
    assert last.out == first.out


def test_run(home):
    kill_repeatedly(home, ["run", "--registry", "registry"], 18)
    outputs = {hashlib.sha256(path.read_bytes()).digest() for path in home.glob("results/*/outputs/out.bin")}
    assert len(outputs) == 1


def test_package(home):
    variables = {"XDG_CACHE_HOME": home / "cache", "MLPERF_MIRROR": home / "mirror"}
    mlperf("run", "--registry", "registry", "--output-dir", "one", env=variables, cwd=home).ok()
    first, last = kill_repeatedly(home, ["package", "one"], 14)
    assert last.out == first.out
    mlperf("cache", "verify", env=variables).ok()
