import hashlib
import json
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import mlperf_harness
from commands.sweep.trainer import PARAMS, SCRIPT, call, runs_in, start, trainer, until, weights
from mlperf_harness.cli.main import invoke
from mlperf_harness.execution.cluster.messages import CHUNK_BYTES
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.execution.jobs import run_jobs
from mlperf_harness.execution.session import Job, Session
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload
from support import edit_yaml, small_registry


@pytest.fixture
def submitter(tmp_path):
    """The variables of a machine with an empty cache and no engine."""
    nothing = tmp_path / "absent"
    return {
        "XDG_CACHE_HOME": tmp_path / "cache",
        "MLPERF_ENGINE": None,
        "PATH": nothing,
        "DOCKER_HOST": nothing,
    }


def measuring(cluster):
    """The worker whose container is running, if any, with the folder of that container."""
    for name in cluster.workers:
        for marker in cluster.cache(name).glob("scratch/*/out/started"):
            return name, marker.parents[1]
    return None


def test_a_sweep_that_loses_a_worker_gives_the_local_weights_once_each(cluster, tmp_path, submitter):
    script = SCRIPT.replace("time.sleep(", 'open("started", "w").close(); time.sleep(')
    registry = trainer(
        tmp_path / "r", {"axes": {"width": [2, 4]}, "seeds": [0, 1], "params": {"pause": 0.3}}, script
    )
    command = ["run", "--profile", "pro", "--registry", registry, "--format", "json", "--output-dir"]
    with start(*command, tmp_path / "far", "--scheduler", cluster.address, env=submitter) as remote:
        until(lambda: list(tmp_path.glob("far/probe-*")), "a finished run", remote)
        victim, container = until(lambda: measuring(cluster), "a container", remote)
        cluster.workers[victim].kill()
        out, err = remote.communicate()
    assert remote.returncode == 0, err
    assert not container.exists()
    call(*command, tmp_path / "near").ok()
    assert weights(tmp_path / "far") == weights(tmp_path / "near")
    assert len(json.loads(out)["runs"]) == 4
    totals = json.loads(out)["sweeps"][0]["machine"]["totals"]
    assert (totals["hosts"], totals["memory_bytes"]) == (1, psutil.virtual_memory().total)
    far, near = (runs_in(tmp_path / name) for name in ("far", "near"))
    assert len({(run.report.image.digest, run.sealed.signed.fingerprint) for run in far + near}) == 1
    assert not list(cluster.folder.glob("*/config"))  # where a worker's key would be
    assert not (tmp_path / "cache/mlperf-edu/unpacked").exists()


def test_data_labels_weights_and_large_outputs_cross_with_no_shared_folder(cluster, tmp_path, submitter):
    script = f"""
        import shutil, sys
        if sys.argv[1] == "train":
            shutil.copy("/inputs/own/train/guess.npy", "/out/guess.npy")
            open("/out/big.bin", "wb").write(open("/inputs/far/far.txt", "rb").read() * {CHUNK_BYTES // 2})
        else:
            open("/out/big.bin", "wb").write(open("/inputs/checkpoint/big.bin", "rb").read().upper())
    """
    registry = small_registry(
        tmp_path / "r",
        script,
        steps=[{"name": "train", "command": "python main.py train", "reads": ["train"]}],
        datasets=["own", "far"],
        profiles={"min": {"threads": 1}},
        metrics={"top1": {"scorer": "top1", "file": "guess.npy", "labels": "own/truth.npy", "at_least": 1}},
        deterministic=["big.bin"],
    )
    add_data(registry, cluster.folder / "mirror")

    def add_user(document):
        document["workloads"]["user"] = {
            "environment": "environment.yml",
            "steps": [{"name": "use", "command": "python main.py use"}],
            "profiles": {"min": {"threads": 1}},
            "shared_checkpoint": {"workload": "probe", "files": ["big.bin"]},
            "deterministic": ["big.bin"],
        }

    edit_yaml(registry / "workloads.yaml", add_user)
    options = ["--registry", registry, "--output-dir", tmp_path / "out", "--scheduler", cluster.address]
    options += ["--format", "json"]
    source, user = call("run", "-w", "user", *options, env=submitter).ok().json["runs"]
    assert Path(user["path"], "outputs/big.bin").read_bytes() == b"FAR" * (CHUNK_BYTES // 2)
    assert json.loads(Path(source["path"], "report.json").read_text())["metrics"][0]["value"] == 1
    assert json.loads(Path(user["path"], "grade.json").read_text())["passed"]
    again = call("reproduce", user["path"], *options, env=submitter).ok()
    assert again.json["results"][0]["verdict"] == "identical"
    assert not (tmp_path / "cache/mlperf-edu/prepared").exists()


def add_data(registry, mirror):
    """`own` lies only with the submitter, and `far` only in the workers' mirror."""
    (registry / "data").mkdir()
    np.save(registry / "data/own.npy", np.arange(5))
    (registry / "split.py").write_text(
        "import os, shutil\n"
        "for name in ('train/guess.npy', 'labels/truth.npy'):\n"
        "    os.mkdir('/out/' + os.path.dirname(name))\n"
        "    shutil.copy('/inputs/own/own.npy', '/out/' + name)\n"
    )
    (mirror / "far").mkdir(parents=True)
    (mirror / "far/far.txt").write_text("far")

    def pinned(path):
        content = path.read_bytes()
        return [{"name": path.name, "sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}]

    datasets = {
        "own": {"path": "data", "files": pinned(registry / "data/own.npy"), "prepare": "split.py"},
        "far": {"files": pinned(mirror / "far/far.txt")},
    }
    (registry / "datasets.yaml").write_text(json.dumps({"datasets": datasets}))


def test_a_failed_workload_brings_its_logs_back(cluster, tmp_path, capsys):
    registry = trainer(tmp_path / "r", {"params": PARAMS | {"width": 13}})
    options = ["--registry", registry, "--output-dir", tmp_path / "out", "--scheduler", cluster.address]
    assert invoke(list(map(str, ["run", "--profile", "pro", *options]))) == 1
    assert "On the worker tcp://127.0.0.1" in capsys.readouterr().err
    (log,) = tmp_path.glob("out/unfinished/*/run.stderr.log")
    assert "an unlucky width" in log.read_text()


@pytest.mark.parametrize("name", ["model.pt", "a\\b"], ids=["sent", "cannot be sent"])
def test_a_step_that_times_out_names_its_limit_and_keeps_what_it_wrote(cluster, tmp_path, name):
    script = f"import time; open({name!r}, 'w').write('trained'); time.sleep(60)"
    registry = load_registry(small_registry(tmp_path / "r", script, limits={"seconds": 2}))
    session = Session(registry, tmp_path / "out", RunSettings(), scheduler=cluster.address)
    (outcome,) = run_jobs(session, [Job(plan_workload(registry, "probe", "min"))])
    assert outcome.error.limit == "seconds"
    homes = [tmp_path / "out"] if name == "model.pt" else [cluster.cache(worker) for worker in "ab"]

    def kept():
        return [
            file for home in homes for file in home.glob("unfinished/probe-*/outputs/*") if file.name == name
        ]

    until(kept, "the kept output")
    assert [file.read_text() for file in kept()] == ["trained"]


def test_a_cluster_without_a_gpu_refuses_cuda(cluster, tmp_path, capsys):
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine has a GPU")
    options = ["--registry", str(trainer(tmp_path)), "--scheduler", cluster.address]
    assert invoke(["run", "--device", "cuda", *options]) == 3
    assert "no worker of the scheduler has one" in capsys.readouterr().err


@pytest.mark.parametrize(("engine_name", "killed"), [("sandbox", "submitter"), ("docker", "worker")])
def test_no_container_outlives_a_killed_worker_or_submitter(
    cluster, tmp_path, need_engine, engine_name, killed
):
    script = 'import time; open("started", "w").close(); time.sleep(600)'
    word = f"sleeper-{tmp_path.name}-{cluster.address.rpartition(':')[2]}"
    registry = small_registry(tmp_path / "r", script, command=f"python main.py {word}")

    def alive():
        return [p for p in psutil.process_iter(["cmdline"]) if word in (p.info["cmdline"] or ())]

    options = ["--registry", registry, "--output-dir", tmp_path / "out", "--engine", need_engine(engine_name)]
    with start("run", *options, "--scheduler", cluster.address) as remote:
        try:
            name, folder = until(lambda: measuring(cluster), "a container", remote)
            first = alive()
            assert first
            (cluster.workers[name] if killed == "worker" else remote).kill()
            until(lambda: not set(first) & set(alive()) and not folder.exists(), "the container end")
        finally:
            remote.kill()
    until(lambda: not alive() and not measuring(cluster), "the rerun end")


def test_a_scheduler_with_no_worker_or_one_of_another_version_is_refused(
    bare_scheduler, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("MLPERF_WORKER_WAIT", "0")
    command = ["run", "--registry", str(trainer(tmp_path / "r")), "--output-dir", str(tmp_path / "out")]
    command += ["--scheduler", bare_scheduler.address]
    assert invoke(command) == 3
    assert "has no worker" in capsys.readouterr().err
    other = shutil.copytree(Path(mlperf_harness.__file__).parent, tmp_path / "old/mlperf_harness")
    (other / "__init__.py").write_text('__version__ = "0.0.0.1"\n')
    bare_scheduler.add_workers("old", PYTHONPATH=other.parent)
    assert invoke(command) == 3
    assert "has version 0.0.0.1 of the harness" in capsys.readouterr().err
    assert not runs_in(tmp_path / "out")


def test_an_unreachable_scheduler_exits_3_with_the_remedy(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("mlperf_harness.execution.cluster.link._CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        options = ["--registry", str(trainer(tmp_path / "r")), "--output-dir", str(tmp_path / "out")]
        assert invoke(["run", *options, "--scheduler", address]) == 3
    assert "Start one with `dask scheduler`" in capsys.readouterr().err


@pytest.mark.parametrize("address", ["", "nonsense://127.0.0.1", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_bad_usage(tmp_path, address):
    options = ["--registry", trainer(tmp_path / "r"), "--output-dir", tmp_path / "out"]
    answer = call("run", *options, "--scheduler", address)
    assert (answer.code, "The scheduler's address" in answer.err) == (2, True)


def test_without_dask_the_error_names_the_extra(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    options = ["--registry", str(trainer(tmp_path / "r")), "--output-dir", str(tmp_path / "out")]
    assert invoke(["run", *options, "--scheduler", "tcp://127.0.0.1:0"]) == 3
    assert ".[cluster]" in capsys.readouterr().err
