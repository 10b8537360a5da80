"""The storage-io program, outside a container: it needs only Python's own library."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PARAMS = {
    "files": 24,
    "record_bytes": 10_000,
    "batch_size": 2,
    "accelerators": 2,
    "read_threads": 2,
    "compute_seconds": 0.001,
    "epochs": 2,
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it runs in Linux containers")


@pytest.fixture
def output():
    """Not under /tmp, which is often memory."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def start(tmp_path, output):
    def start(limit=None, folder=output, **params):
        job = {"seed": 0, "threads": 2, "device": "cpu", "params": PARAMS | params, "datasets": {}}
        job |= {
            "earlier_outputs": "",
            "checkpoint": "",
            "output": str(folder),
            "enforced_memory_bytes": limit,
        }
        (tmp_path / "job.json").write_text(json.dumps(job))
        return subprocess.Popen(
            [sys.executable, "-B", "-m", "storage_io.train"],
            cwd=ROOT / "images",
            env=os.environ | {"MLPERF_JOB": str(tmp_path / "job.json")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


def wait_for_training(process):
    assert any('"begin"' in line for line in process.stdout)


@pytest.mark.parametrize("limit", [None, 48_000])
def test_run_reads_what_it_wrote_and_says_whether_it_bypassed_the_cache(start, output, limit):
    log = start(limit).communicate()[0]
    assert [path.name for path in output.iterdir()] == ["storage.json"], log
    results = json.loads((output / "storage.json").read_text())
    assert (results["files_read"], results["files_wrong"]) == (48, 0)
    assert 0 < results["utilisation_percent"] <= 100
    assert results["page_cache_bypassed"] == ("bypass the page cache" in log) == (limit is None)


def test_files_that_change_on_disk_are_counted_as_wrong(start, output):
    process = start(compute_seconds=0.02, epochs=8)
    wait_for_training(process)
    (output / "dataset/0000003.bin").write_bytes(bytes(10_000))
    process.communicate()
    assert json.loads((output / "storage.json").read_text())["files_wrong"] > 0


def test_stopped_run_removes_its_dataset(start, output):
    process = start(compute_seconds=60)
    wait_for_training(process)
    process.terminate()
    process.communicate()
    assert (process.returncode, list(output.iterdir())) == (1, [])


def test_dataset_larger_than_the_disk_is_refused_before_writing(start, output):
    assert "MiB is free" in start(files=10**14).communicate()[0]
    assert not list(output.iterdir())


def test_folder_in_memory_is_refused(start):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert "tmpfs" in start(folder=folder).communicate()[0]
