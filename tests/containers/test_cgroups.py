"""Which cgroup a container may use. Where one is delegated, test_contract.py shows that it holds the limits."""

import os

import pytest

from mlperf_harness.containers.cgroups import delegated_cgroup, memory_ceiling

SLICE = "sys/fs/cgroup/user@1000.service/app.slice"
DESKTOP = {
    "proc/self/cgroup": "0::/user@1000.service/app.slice/terminal.scope",
    f"{SLICE}/cgroup.procs": "",
    f"{SLICE}/cgroup.subtree_control": "cpu memory pids",
    f"{SLICE}/terminal.scope/memory.max": "max",
    f"{SLICE}/terminal.scope/cpu.max": "max 100000",
}


@pytest.mark.parametrize(
    ("user", "changes", "is_used"),
    [
        (1000, {}, True),
        (0, {}, False),
        (1000, {f"{SLICE}/cgroup.subtree_control": "pids"}, False),
        (1000, {f"{SLICE}/terminal.scope/memory.max": "1000000"}, False),
        (1000, {f"{SLICE}/terminal.scope/cpu.max": "50000 100000"}, False),
        (1000, {"proc/self/cgroup": "0::/"}, False),
        (1000, {"proc/self/cgroup": "4:memory:/user@1000.service/app.slice/terminal.scope"}, False),
    ],
)
def test_only_a_delegated_cgroup_that_escapes_no_limit_is_used(
    fake_root, monkeypatch, user, changes, is_used
):
    root = fake_root(DESKTOP | changes)
    monkeypatch.setattr(os, "getuid", lambda: user)
    assert delegated_cgroup(root) == (root / SLICE if is_used else None)


def test_a_batch_jobs_memory_is_found_under_either_version_of_cgroups(fake_root):
    assert memory_ceiling(fake_root(DESKTOP)) is None
    assert memory_ceiling(fake_root({f"{SLICE}/memory.max": "4096"})) == 4096
    first = {
        "proc/self/cgroup": "4:memory:/slurm/job/step",
        "sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes": "8",
    }
    assert memory_ceiling(fake_root(first)) == 8
