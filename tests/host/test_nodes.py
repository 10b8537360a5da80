"""A cache that several nodes share, on a file system whose locks hold on one node only."""

import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

from mlperf_harness.host import nodes
from support import environment

MOUNTS = """\
1 0 8:1 / / rw - fuse.fuse-overlayfs fuse-overlayfs rw
2 1 0:2 / /home rw shared:1 - nfs4 server:/home rw,vers=4.2,local_lock=none
3 1 0:3 / /old\\040home rw - nfs server:/old rw,vers=3,nolock,local_lock=all
4 1 0:4 / /lustre rw - lustre 10.0.0.1@tcp:/a rw,flock
5 4 0:5 / /lustre/fast rw - lustre 10.0.0.1@tcp:/b rw,localflock
6 1 0:6 / /gpfs rw - gpfs data rw
7 6 0:7 / /gpfs/local rw - tmpfs tmpfs rw
"""
NODE = """
import socket, sys
socket.sethostname(sys.argv[1])
from mlperf_harness.host.console import on_stderr
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.leases import entries_in_use, hold
from mlperf_harness.host.scratch import cache_lock, scratch
if sys.argv[1] == "first":
    hold(cache_dir() / "layers/used")
    with scratch() as work, cache_lock("entry", "making it"):
        print("holding", flush=True)
        input()
        (cache_dir() / "entry").write_text("finished")
        print(work.exists())
else:
    with scratch(), entries_in_use(cache_dir()) as names:
        print(*names, flush=True)
    with on_stderr(), cache_lock("entry", "making it"):
        print((cache_dir() / "entry").read_text())
"""


def test_the_mount_that_holds_a_folder_says_how_far_its_locks_reach(tmp_path):
    folders = ("/srv", "/home/a", "/old home/a", "/lustre/a", "/lustre/fast/a", "/gpfs/a", "/gpfs/local/a")
    per_node = [name for name in folders if nodes.locks_are_per_node(tmp_path / name, MOUNTS)]
    assert per_node == ["/old home/a", "/lustre/fast/a", "/gpfs/a"]


def test_a_turn_passes_on_once_its_holder_is_silent_and_not_before(tmp_path, monkeypatch):
    monkeypatch.setattr(nodes, "locks_are_per_node", lambda _: True)
    monkeypatch.setattr(nodes, "_POLL_SECONDS", 0.01)
    (tmp_path / "turn").mkdir()
    (tmp_path / "turn/dead-node").touch()
    waits, entered = threading.Event(), threading.Event()

    def take():
        with nodes.turn_among_nodes(tmp_path / "turn", waits.set):
            entered.set()

    (thread := threading.Thread(target=take)).start()
    assert waits.wait(60)
    assert not entered.wait(0.1)
    monkeypatch.setattr(nodes, "_SILENCE_SECONDS", 0)
    thread.join(60)
    assert (entered.is_set(), list(tmp_path.iterdir())) == (True, [])


@pytest.mark.slow
def test_a_node_leaves_anothers_work_and_entries_alone_and_waits_its_turn(tmp_path, need_root, tool):
    """Each bindfs mount of one folder has locks of its own, as each node has."""
    need_root("to mount a folder and name a host")
    (tmp_path / "server").mkdir()
    with ExitStack() as stack:

        def start(name):
            (tmp_path / name).mkdir()
            options = ["-o", "attr_timeout=0,entry_timeout=0"]
            subprocess.run([tool("bindfs"), *options, tmp_path / "server", tmp_path / name], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", tmp_path / name])
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            command = ["unshare", "--uts", sys.executable, "-c", NODE, name]
            node = subprocess.Popen(
                command, env=environment(XDG_CACHE_HOME=tmp_path / name), text=True, **pipes
            )
            stack.callback(node.kill)
            return node

        first = start("first")
        assert first.stdout.readline() == "holding\n"
        second = start("second")
        assert second.stdout.readline() == "layers/used\n"
        assert "Waiting for another command" in second.stderr.readline()
        assert first.communicate("\n")[0] == "True\n"
        assert second.communicate()[0] == "finished\n"
