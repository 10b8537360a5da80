"""A package must work for someone else: another user, key and engine, empty caches, and no network."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from support import ROOT, mlperf, read_json, run_folder, small_registry

NOBODY = 65534


@pytest.fixture
def as_reviewer(need, need_root, need_engine, tool):
    """Runs `mlperf` as an unprivileged user, who has no Docker, no bubblewrap on PATH, and an empty home."""
    need_root("to become another user")
    need_engine("sandbox")
    become = [tool("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    pythons = [sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"]
    usable = [
        p
        for p in pythons
        if subprocess.run([*become, "/usr/bin/env", p, "-c", ""], capture_output=True).returncode == 0
    ]
    python = need(usable, "a Python that another user can run")[0]
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, NOBODY, NOBODY)
        for name in ("checkout", "site"):
            Path(home, name).mkdir()
        variables = {
            name: value for name, value in os.environ.items() if name.endswith(("CA_BUNDLE", "CERT_FILE"))
        }
        variables |= {"HOME": home, "PATH": home, "PYTHONPATH": f"{home}/site:{home}/checkout/harness"}
        # The checkout may lie in root's home, so a private mount shows it to the reviewer.
        script = '"$0" --bind "$1" checkout && "$0" --bind "$2" site && shift 2 && exec "$@"'
        mounted = ["/bin/sh", "-c", script, tool("mount"), ROOT, sysconfig.get_path("purelib")]

        def reproduce(package, *options, offline):
            command = [tool("unshare"), "--mount", *(["--net"] if offline else []), *mounted, *become]
            command += [python, "-m", "mlperf_harness", "reproduce", shutil.copy(package, home)]
            finished = subprocess.run(
                [*command, *options, "--format", "json"], cwd=home, env=variables, capture_output=True
            )
            assert finished.returncode == 0, finished.stdout.decode() + finished.stderr.decode()
            (result,) = json.loads(finished.stdout)["results"]
            assert {path.stat().st_uid for path in Path(result["path"]).rglob("*")} == {NOBODY}
            return result, read_json(Path(result["path"]) / "report.json")

        yield reproduce


def test_with_its_image_a_package_reproduces_with_no_network(as_reviewer, tmp_path):
    script = "open('copy', 'w').write(open('/inputs/set/data').read() * 2)"
    registry = small_registry(tmp_path / "registry", script, datasets=["set"], deterministic=["copy"])
    (tmp_path / "mirror/set").mkdir(parents=True)
    (tmp_path / "mirror/set/data").write_text("data")
    file = {"name": "data", "sha256": hashlib.sha256(b"data").hexdigest(), "bytes": 4}
    dataset = {"redistributable": True, "files": [file | {"sources": [{"url": "https://127.0.0.1:9/data"}]}]}
    (registry / "datasets.yaml").write_text(json.dumps({"datasets": {"set": dataset}}))
    folder = run_folder("--registry", registry, "--mirror", tmp_path / "mirror", cwd=tmp_path)
    mlperf("package", folder, "--with-image", "--with-data", "-o", tmp_path / "p.zip").ok()
    result, report = as_reviewer(tmp_path / "p.zip", offline=True)
    assert (result["verdict"], report["image"]["origin"]) == ("identical", "package")
    assert "the author's own copy" in " ".join(result["notes"])


def test_a_max_package_from_docker_is_identical_in_another_users_sandbox(
    as_reviewer, need_engine, mirror, tmp_path
):
    options = (
        "--profile",
        "max",
        "--engine",
        need_engine("docker"),
        "--mirror",
        mirror,
        "--output-dir",
        tmp_path,
    )
    folder = run_folder("-w", "resnet-fashion-train", *options)
    assert read_json(folder / "report.json")["quality"]["value"] >= 0.90
    mlperf("package", folder, "--with-data", "-o", tmp_path / "p.zip").ok()
    result, report = as_reviewer(tmp_path / "p.zip", offline=False)
    assert (result["verdict"], report["engine"]["name"], report["image"]["origin"]) == (
        "identical",
        "sandbox",
        "built",
    )
    assert result["original"]["trusted_as"] is None
    assert "model.safetensors" in [output["name"] for output in result["outputs"]]
