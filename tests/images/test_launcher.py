import json
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mlperf_harness.formats.machine import Allowance
from mlperf_harness.host.fingerprint import fingerprint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the launcher runs in Linux containers")

LAUNCHER = str(Path(__file__).parents[2] / "images/launcher/launch.py")


def launch(*command):
    return subprocess.run(
        [sys.executable, "-I", "-S", LAUNCHER, *command],
        capture_output=True,
        text=True,
        env={"PATH": "/usr/bin:/bin"},
    )


def limits_under(root):
    seen = Allowance(**runpy.run_path(LAUNCHER)["allowance"](str(root)))
    return seen.memory_limit_bytes, seen.process_limit, seen.cpu_quota


def test_the_allowance_comes_first_and_the_command_keeps_its_words_and_exit_code():
    done = launch("sh", "-c", 'echo "$0"; exit 7', "a é *")
    first, rest = done.stdout.split("\n", 1)
    seen, host = Allowance(**json.loads(first)["allowance"]), fingerprint(b"")
    assert (seen.architecture, seen.kernel) == (host.cpu.architecture, host.kernel)
    assert (rest, done.returncode) == ("a é *\n", 7)


def test_the_command_inherits_no_variable_or_ignored_signal_from_python():
    assert launch("env").stdout.splitlines()[1:] == ["PATH=/usr/bin:/bin"]
    assert launch("sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


@pytest.mark.parametrize(
    ("name", "code", "words"), [("absent", 127, "not found"), ("plain", 126, "executable")]
)
def test_a_command_that_cannot_start_is_named(name, code, words, fake_root):
    done = launch(str(fake_root({"plain": "text"}) / name))
    assert done.returncode == code
    assert name in done.stderr
    assert words in done.stderr


def test_cgroup_v2_gives_the_tightest_limit_among_ancestors(fake_root):
    files = {
        "proc/self/cgroup": "0::/outer/inner",
        "sys/fs/cgroup/outer/memory.max": "1000",
        "sys/fs/cgroup/outer/cpu.max": "150000 100000",
        "sys/fs/cgroup/outer/inner/memory.max": "2000",
        "sys/fs/cgroup/outer/inner/cpu.max": "max 100000",
        "sys/fs/cgroup/outer/inner/pids.max": "max",
    }
    assert limits_under(fake_root(files)) == (1000, None, 1.5)


@pytest.mark.parametrize(
    ("memory", "quota", "expected"),
    [("4096", "50000", (4096, 64, 0.5)), ("9223372036854771712", "-1", (None, 64, None))],
)
def test_cgroup_v1_is_read_where_docker_mounts_it(memory, quota, expected, fake_root):
    files = {
        "proc/self/cgroup": "3:pids:/docker/id\n2:memory:/docker/id\n1:cpu,cpuacct:/docker/id",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": memory,
        "sys/fs/cgroup/pids/pids.max": "64",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": quota,
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
    }
    assert limits_under(fake_root(files)) == expected


def test_without_cgroups_nothing_is_limited(tmp_path):
    assert limits_under(tmp_path) == (None, None, None)


def test_any_cpu_name_gives_valid_json():
    name = 'a "quoted" \\ name\x01 é'
    assert json.loads(runpy.run_path(LAUNCHER)["as_json"](name)) == name
