"""The cache stays under its limit, and loses nothing that cannot be had again."""

import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.trim import cache_limit
from support import environment

SIZE = 100_000
USE = """
import hashlib, sys
from pathlib import Path
from mlperf_harness.formats.datasets import DataFile
from mlperf_harness.host.fetch import Place, obtain
from mlperf_harness.host.scratch import CachedFolders
from mlperf_harness.host.store import DATA, PACKAGES
from mlperf_harness.host.trim import trim_cache

def fetch(store, name, place):
    sha256 = hashlib.sha256(name.encode() * 100_000).hexdigest()
    obtain(store, DataFile(name=name, sha256=sha256, bytes=100_000), [Place(place)], "", lambda count: None)

def folder(name):
    def make(root):
        root.mkdir()
        (root / "file").write_text(name * 100_000)
    CachedFolders("prepared", lambda root: "").get(name * 64, name, make)
"""


@pytest.fixture
def use(tmp_path):
    """Run some uses of the cache in a process of their own. Each file is one letter, repeated."""
    for name in "abcde":
        (tmp_path / name).write_text(name * SIZE)

    def start(lines, limit=10 * SIZE):
        variables = environment(XDG_CACHE_HOME=tmp_path / "cache", MLPERF_CACHE_LIMIT=limit)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", USE + lines], env=variables, cwd=tmp_path, **pipes)

    def use(lines, limit=10 * SIZE):
        with start(lines, limit) as process:
            assert process.wait() == 0
        files = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
        return "".join(sorted(path.read_text()[0] for path in files if path.stat().st_size == SIZE))

    use.start = start
    return use


def test_what_was_used_longest_ago_goes_first_and_no_more_than_is_needed(use):
    assert (
        use("fetch(PACKAGES, 'a', Path('a')); folder('b'); fetch(PACKAGES, 'c', Path('c')); folder('d')")
        == "abcd"
    )
    use("fetch(PACKAGES, 'a', Path('a')); folder('b')")
    assert use("trim_cache()", limit=int(3.5 * SIZE)) == "abd"
    assert use("trim_cache()", limit=int(2.5 * SIZE)) == "ab"


def test_only_downloaded_data_is_dropped_and_never_unfinished_work(use, tmp_path):
    work = tmp_path / "cache/mlperf-edu/unfinished" / ("0" * 64)
    work.mkdir(parents=True)
    (work / "weights").write_text("u" * SIZE)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        held = use(
            f"fetch(DATA, 'a', Path('a')); fetch(DATA, 'b', 'http://127.0.0.1:{server.server_port}/b')"
        )
        server.shutdown()
    assert held == "abu"
    assert use("trim_cache()", limit=1) == "au"


def test_what_a_live_command_uses_stays_until_it_is_killed(use):
    use("fetch(PACKAGES, 'a', Path('a')); folder('b'); folder('c')")
    with use.start("fetch(PACKAGES, 'a', Path('a')); folder('b'); print(flush=True); input()") as live:
        live.stdout.readline()
        assert use("folder('d'); trim_cache()", limit=1) == "abd"
        live.kill()
    assert use("trim_cache()", limit=1) == ""


@pytest.mark.parametrize("text", ["lots", "-5", "20 gigs"])
def test_a_limit_that_is_no_size_is_named(monkeypatch, text):
    monkeypatch.setenv("MLPERF_CACHE_LIMIT", text)
    with pytest.raises(InputError, match="MLPERF_CACHE_LIMIT"):
        cache_limit()
