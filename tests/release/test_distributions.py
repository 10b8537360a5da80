"""As a wheel, an sdist and a git URL, installed outside the checkout, it does its main job."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest
from uv import find_uv_bin

from support import ROOT, SMALL_ENVIRONMENT, environment

BUNDLED = ("registry", "images", "lockfiles")
TRAIN = "import json, random; json.dump({'accuracy': random.random()}, open('metrics.json', 'w'))"


def uv(*arguments):
    subprocess.run(
        [find_uv_bin(), "--quiet", "--offline", *map(str, arguments), "--python", sys.executable], check=True
    )


def content(root):
    files = (path for name in BUNDLED for path in (root / name).rglob("*") if path.is_file())
    return {path.relative_to(root): path.read_bytes() for path in files if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def source(tool, need, tmp_path_factory):
    """The working tree as a repository of its own, so that changes need not be committed to be tested."""
    need((ROOT / ".git").exists(), "a git checkout")
    folder = tmp_path_factory.mktemp("source")
    git = [
        tool("git"),
        f"--git-dir={folder}/.git",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
    ]
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    subprocess.run([*git, "add", "--all"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message=test"], check=True)
    uv("build", "--no-build-isolation", "--sdist", "--wheel", "--out-dir", folder / "dist", ROOT)
    return folder


@pytest.mark.parametrize("form", ["*.whl", "*.tar.gz", "git"])
def test_the_installed_command_runs_and_its_registry_is_the_sources(source, tmp_path, form):
    what = f"git+file://{source}" if form == "git" else next((source / "dist").glob(form))
    uv(
        "pip",
        "install",
        "--no-cache",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
        what,
    )
    assert content(tmp_path / "site/mlperf_harness/bundled") == content(ROOT)
    # -S keeps the checkout's editable install off the path, and the dependencies on it.
    command = [
        sys.executable,
        "-S",
        tmp_path / "site/bin/mlperf",
        "run",
        "-w",
        "resnet-fashion-train",
        "--format",
        "json",
    ]
    variables = environment(PYTHONPATH=f"{tmp_path}/site:{sysconfig.get_path('purelib')}")
    assert json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables))["runs"][0]["passed"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["*.whl", "git"])
def test_in_an_environment_of_its_own_it_seals_and_reproduces(source, tmp_path, form):
    """Only the declared dependencies are there, and nothing of the checkout is on any path."""
    what = f"git+file://{source}" if form == "git" else next((source / "dist").glob(form))
    uv("venv", tmp_path / "venv")
    pins = [f"--{kind}={ROOT}/requirements/run.txt" for kind in ("constraints", "build-constraints")]
    install = ["pip", "install", "--system-certs", "--python", tmp_path / "venv/bin/python", *pins, what]
    subprocess.run([find_uv_bin(), "--quiet", *install], check=True)
    paper = shutil.copytree(
        SMALL_ENVIRONMENT, tmp_path / "paper", ignore=shutil.ignore_patterns("workloads.yaml")
    )
    (paper / "train.py").write_text(TRAIN)
    (tmp_path / "review").mkdir()

    def mlperf(folder, *arguments):
        variables = environment(PYTHONPATH=None, XDG_CONFIG_HOME=tmp_path / f"keys of {folder.name}")
        command = [tmp_path / "venv/bin/mlperf", arguments[0], "--format=json", *arguments[1:]]
        return json.loads(subprocess.check_output(command, cwd=folder, env=variables))

    sealed = mlperf(paper, "seal", "-o", tmp_path / "review/paper.zip", "--", "python", "train.py")
    shutil.rmtree(paper)
    [result] = mlperf(tmp_path / "review", "reproduce", "paper.zip")["results"]
    assert (sealed["verdict"], result["verdict"]) == ("identical", "identical")
    assert [metric["name"] for metric in result["metrics"]] == ["accuracy"]
