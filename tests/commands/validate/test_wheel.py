import shutil
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from mlperf_harness.commands.validation.wheel import wheel_finding
from mlperf_harness.registry.load import load_registry
from support import ROOT, copy_registry, environment


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_NO_BUILD_ISOLATION", "1")  # with the hatchling that is installed, and no network
    monkeypatch.setenv("UV_OFFLINE", "1")
    source = copy_registry(tmp_path / "source").parent
    shutil.copytree(ROOT / "harness", source / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    return source


def test_the_wheel_carries_the_whole_registry_but_for_a_file_that_git_ignores(tree):
    registry = load_registry(tree / "registry")
    with (tree / ".gitignore").open("a") as ignored:
        ignored.write("*.tsv\n")
    finding = wheel_finding(registry)
    assert (finding.status, finding.values["files"]) == (
        "fail",
        ["registry/data/ratings-synthetic/ratings.tsv"],
    )


def test_a_wheel_that_does_not_build_fails(tree):
    (tree / "README.md").unlink()
    finding = wheel_finding(load_registry(tree / "registry"))
    assert (finding.status, "`uv build` failed" in finding.message) == ("fail", True)


def test_an_installed_registry_is_compared_with_the_record_of_its_wheel(tree, tmp_path):
    build = [find_uv_bin(), "build", "--wheel", "--quiet", "--python", sys.executable, "-o", tmp_path, tree]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    script = """if True:
        from mlperf_harness.registry.load import load_registry
        from mlperf_harness.commands.validation.wheel import wheel_finding
        registry = load_registry()
        before = wheel_finding(registry)
        (registry.root / "datasets.yaml").write_text("")
        print(before.status, "RECORD" in before.message, *wheel_finding(registry).values["files"])
    """
    variables = environment(PYTHONPATH=tmp_path / "site")
    printed = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True, check=True
    )
    assert printed.stdout.split() == ["pass", "True", "registry/datasets.yaml"]
