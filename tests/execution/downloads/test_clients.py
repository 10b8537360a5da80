"""Real clients, unedited, against a mirror's folder and against huggingface.co."""

import hashlib
import shutil

import pytest

from mlperf_harness.host.store import DATA
from mlperf_harness.registry.downloads import read_downloads
from support import mlperf, run_folder, small_registry

pytestmark = pytest.mark.slow

SCRIPT = """
    import requests
    open("requests.csv", "wb").write(requests.get("https://data.invalid/a.csv").content)
    try:
        requests.get("https://data.invalid/absent")
    except requests.ConnectionError:
        print("offline")
"""
SHELL = """
    python main.py && curl -sSL https://data.invalid/a.csv -o curl.csv && wget -q https://data.invalid/a.csv
    curl -s https://data.invalid/absent -o absent || echo "curl failed"
    wget -q https://data.invalid/absent || echo "wget failed"
"""


@pytest.fixture(scope="module")
def clients(tmp_path_factory, _private_home):
    folder = small_registry(tmp_path_factory.mktemp("clients") / "project", "", command="bash run.sh")
    packages = "python=3.13, curl, wget, requests, huggingface_hub"
    (folder / "environment.yml").write_text(f"platforms: {{linux-64: [{packages}]}}")
    mlperf("lock", "--registry", folder).ok()
    return folder


def project(clients, tmp_path, script, shell):
    folder = shutil.copytree(clients, tmp_path / "project")
    (folder / "main.py").write_text(script.replace("\n    ", "\n"))
    (folder / "run.sh").write_text(shell)
    return folder


def test_requests_curl_and_wget_get_a_pinned_file_and_fail_plainly_for_any_other(clients, tmp_path):
    (tmp_path / "mirror/data.invalid").mkdir(parents=True)
    (tmp_path / "mirror/data.invalid/a.csv").write_bytes(rows := b"1,2\n" * 500_000)
    options = ["--allow-downloads", "--mirror", tmp_path / "mirror", "--output-dir", tmp_path / "results"]
    run = run_folder("--registry", project(clients, tmp_path, SCRIPT, SHELL), *options)
    outputs = {path.name: path.read_bytes() == rows for path in (run / "outputs").iterdir()}
    assert outputs == {"requests.csv": True, "curl.csv": True, "a.csv": True}
    assert (run / "logs/run.stdout.log").read_text() == "offline\ncurl failed\nwget failed\n"


def test_the_hubs_own_client_is_served_and_a_rerun_fetches_by_commit(clients, tmp_path, need):
    script = """
    from huggingface_hub import file_exists, hf_hub_download
    name = "sentence-transformers/all-MiniLM-L6-v2"
    path = hf_hub_download(name, "modules.json")
    print(path.split("/")[-2], file_exists("distilbert/distilgpt2", "config.json"))
    open("seen.txt", "w").write(path + open(path).read())
    """
    folder, env = (
        project(clients, tmp_path, script, "python main.py"),
        {"HF_ENDPOINT": "https://huggingface.co"},
    )
    (folder / "workloads.yaml").write_text(
        "workloads: {probe: {environment: environment.yml, command: bash run.sh, deterministic: seen.txt}}"
    )
    first = mlperf(
        "run", "--registry", folder, "--allow-downloads", "--format", "json", env=env, cwd=tmp_path
    )
    need("cannot be reached" not in first.err, "huggingface.co")
    run = first.ok().json["runs"][0]["path"]
    [pin] = (pin for pin in read_downloads(folder / "lockfiles/probe.downloads.yaml").downloads if pin.sha256)
    commit = pin.headers["x-repo-commit"]
    assert f"/resolve/{commit}/" in pin.file.sources[0].url
    assert (tmp_path / run / "logs/run.stdout.log").read_text() == f"{commit} True\n"
    DATA.remove(pin.sha256)
    mlperf("reproduce", run, "--require", "identical", env=env, cwd=tmp_path).ok()
    assert hashlib.sha256(DATA.path(pin.sha256).read_bytes()).hexdigest() == pin.sha256
