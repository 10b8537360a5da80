"""Finding an engine: contexts, Podman's socket, no daemon, no bubblewrap, no root."""

import hashlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

from support import mlperf, processes_with, read_json, run_folder, small_registry

WRITES = "open('answer', 'w').write('42')"


def test_with_no_daemon_the_sandbox_is_the_default(need_engine, tmp_path):
    need_engine("sandbox")
    registry, nobody_home = (
        small_registry(tmp_path / "r", WRITES),
        {"DOCKER_HOST": f"unix://{tmp_path}/no.sock"},
    )
    options = ("--registry", registry, "--output-dir", tmp_path / "results")
    folder = run_folder(*options, "--engine", "auto", env=nobody_home)
    assert read_json(folder / "report.json")["engine"]["name"] == "sandbox"
    refused = mlperf("run", *options, "--engine", "docker", "--format", "json", env=nobody_home)
    assert refused.code == 3
    assert "--engine sandbox" in refused.json["error"]["remedy"]


def test_with_no_bubblewrap_on_path_the_pinned_one_runs(need_engine, tmp_path):
    need_engine("sandbox")
    options = ("--registry", small_registry(tmp_path / "r", WRITES), "--output-dir", tmp_path / "results")
    folder = run_folder(*options, "--engine", "sandbox", env={"PATH": tmp_path})
    assert (folder / "outputs/answer").read_text() == "42"


def test_the_active_docker_context_is_honoured(tmp_path):
    meta = tmp_path / "contexts/meta" / hashlib.sha256(b"mine").hexdigest()
    meta.mkdir(parents=True)
    endpoint = {"docker": {"Host": f"unix://{tmp_path}/mine.sock", "SkipTLSVerify": False}}
    (meta / "meta.json").write_text(json.dumps({"Name": "mine", "Metadata": {}, "Endpoints": endpoint}))
    (tmp_path / "config.json").write_text(json.dumps({"currentContext": "mine"}))
    answer = mlperf("doctor", "--engine", "docker", env={"DOCKER_CONFIG": tmp_path, "DOCKER_HOST": None})
    assert answer.code == 3
    assert "mine.sock is absent" in answer.out


def test_podman_runs_the_same_image(podman, tmp_path):
    options = ("--registry", small_registry(tmp_path / "r", WRITES), "--output-dir", tmp_path / "results")
    theirs = read_json(run_folder(*options, "--engine", "docker", env=podman[1]) / "report.json")
    assert theirs["engine"]["implementation"].startswith("Podman")
    assert theirs["engine"]["isolation"]["no_network"]
    assert theirs["image"] == read_json(run_folder(*options) / "report.json")["image"]


def test_an_engine_that_dies_in_mid_run_is_named(podman, tmp_path):
    service, variables = podman
    token = f"dying-{os.getpid()}"
    script = "import subprocess, sys; subprocess.run(['bash', '-c', 'sleep 5; :', sys.argv[1] + '!'])"
    registry = small_registry(tmp_path / "r", script, command=f"python main.py {token}")
    arguments = ("run", "--registry", registry, "--engine", "docker", "--output-dir", tmp_path / "results")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(mlperf, *arguments, env=variables)
        while not running.done() and not processes_with(f"{token}!"):
            time.sleep(0.1)
        service.kill()
    answer = running.result()
    assert answer.code == 3
    assert "stopped answering" in answer.err
    assert not list((tmp_path / "results").rglob("provenance.json"))
