"""An author's own datasets and models."""

import functools
import json
import shutil
import threading
import uuid
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mlperf_harness.host.store import DATA
from support import mlperf, read_json, run_folder, small_registry

JOIN = """
import pathlib, sys
pathlib.Path("seen.txt").write_text("|".join(pathlib.Path(name).read_text() for name in sys.argv[1:]))
"""


def registry_with(folder, reads, **datasets):
    command = ["python", "main.py", *reads]
    small_registry(folder, JOIN, command=command, datasets=list(datasets), deterministic="seen.txt")
    (folder / "datasets.yaml").write_text(json.dumps({"datasets": datasets}))
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def forget(folder, dataset):
    """As on a reviewer's machine."""
    for file in read_json(folder / f"lockfiles/{dataset}.data.json")["files"]:
        DATA.remove(file["sha256"])


@pytest.fixture
def served(tmp_path):
    """A folder, and the address at which it is served."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path / "served", f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_file_folder_and_download_appear_where_the_script_expects_them(tmp_path, served):
    folder = registry_with(
        tmp_path / "paper",
        ["données/my table.csv", "images/cats/1.txt", "images/dogs/1.txt", "raw/corpus.txt"],
        table={"path": "données/my table.csv"},
        images={"path": "../elsewhere", "at": "images"},
        corpus={"url": f"{served[1]}/v1.txt", "at": "raw/corpus.txt"},
    )
    write(folder / "données/my table.csv", "table")
    write(tmp_path / "elsewhere/cats/1.txt", "cat")
    write(tmp_path / "other-disk/1.txt", "dog")
    (tmp_path / "elsewhere/dogs").symlink_to(tmp_path / "other-disk")
    write(served[0] / "v1.txt", "corpus")
    write(folder / "raw/corpus.txt", "the author's old download")
    assert "mlperf lock" in mlperf("run", "--registry", folder, "--output-dir", tmp_path / "results").err

    mlperf("lock", "--registry", folder).ok()
    run = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
    assert (run / "outputs/seen.txt").read_text() == "table|cat|dog|corpus"
    assert read_json(run / "recipe/recipe.json")["code"].keys() == {"main.py", "environment.yml"}


@pytest.mark.parametrize("edited", ["data/a.txt", "data/new.txt"])
def test_edited_data_is_noticed_until_it_is_pinned_again(tmp_path, edited):
    folder = registry_with(tmp_path / "paper", [edited], mine={"path": "data"})
    write(folder / "data/a.txt", "old")
    mlperf("lock", "--registry", folder).ok()
    write(folder / edited, "new")
    options = ("--registry", folder, "--output-dir", tmp_path / "results")
    answer = mlperf("run", *options)
    assert (answer.code, "has changed since it was pinned" in answer.err) == (1, True)
    assert mlperf("lock", "--check", "--registry", folder).code == 1
    mlperf("lock", "--registry", folder).ok()
    assert (run_folder(*options) / "outputs/seen.txt").read_text() == "new"


def test_download_that_changed_upstream_is_refused(tmp_path, served):
    folder = registry_with(tmp_path / "paper", ["c.txt"], corpus={"url": f"{served[1]}/c.txt", "at": "c.txt"})
    write(served[0] / "c.txt", str(uuid.uuid4()))
    mlperf("lock", "--registry", folder).ok()
    forget(folder, "corpus")
    write(served[0] / "c.txt", "edited")
    answer = mlperf("run", "--registry", folder, "--output-dir", tmp_path / "results")
    assert (answer.code, "its SHA-256 is" in answer.err) == (1, True)


def test_private_data_is_sealed_only_if_the_author_accepts_that_it_is_unobtainable(tmp_path, seal):
    folder = registry_with(tmp_path / "paper", ["patients.csv"], patients={"path": "patients.csv"})
    write(folder / "patients.csv", "private")
    mlperf("lock", "--registry", folder).ok()
    refused = seal(folder)
    assert (refused.code, "could not obtain patients" in refused.err) == (1, True)
    sealed = seal(folder, "--accept-unobtainable", "--with-data").ok().json
    assert (sealed["data"], sealed["left_out"][0]["obtainable"]) == ([], False)


def test_redistributable_data_travels_in_the_package(tmp_path, seal, verdict):
    folder = registry_with(tmp_path / "paper", ["a.csv"] * 2, mine={"path": "a.csv", "redistributable": True})
    write(folder / "a.csv", str(uuid.uuid4()))
    mlperf("lock", "--registry", folder).ok()
    package = seal(folder).ok().json["path"]
    forget(folder, "mine")
    shutil.rmtree(folder)
    assert verdict(package) == "identical"


def test_hugging_face_model_is_pinned_to_a_commit_in_the_layout_of_its_cache(tmp_path, need):
    script = """
        import os, pathlib, shutil
        model = pathlib.Path(os.environ["HF_HUB_CACHE"], "models--HuggingFaceTB--SmolLM2-135M-Instruct")
        commit = (model / "refs/main").read_text()
        shutil.copytree(model / "snapshots" / commit, commit)
    """
    folder = small_registry(tmp_path / "paper", script, datasets=["model"])
    model = {
        "huggingface": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "revision": "main",
        "include": ["config.*"],
    }
    (folder / "datasets.yaml").write_text(json.dumps({"datasets": {"model": model}}))
    locked = mlperf("lock", "--registry", folder)
    need(locked.code != 3, f"huggingface.co: {locked.err}")
    locked.ok()
    commit = read_json(folder / "lockfiles/model.data.json")["commit"]
    run = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
    [config] = (run / "outputs" / commit).iterdir()
    assert read_json(config)["model_type"] == "llama"

    model["include"].append("tokenizer*")
    (folder / "datasets.yaml").write_text(json.dumps({"datasets": {"model": model}}))
    assert "is stale" in mlperf("lock", "--check", "--registry", folder).out
