"""From a folder to a package that reproduces, by the commands that an author is given."""

import re
import shlex
import shutil

import pytest

from support import ROOT, mlperf, read_json, run_folder, small_registry


@pytest.mark.parametrize(
    "name", ["digits-sklearn", "char-lstm-torch", pytest.param("segments-torch", marks=pytest.mark.slow)]
)
def test_example_reproduces_after_the_commands_of_its_readme(name, tmp_path, verdict):
    leftovers = shutil.ignore_patterns("lockfiles", "results", "*.zip")
    folder = shutil.copytree(ROOT / "examples" / name, tmp_path / "my résumé", ignore=leftovers)
    commands = re.findall(r"^mlperf (.+)", (folder / "README.md").read_text(), re.MULTILINE)
    assert len(commands) <= 4
    assert sum(len(path.read_text().splitlines()) for path in folder.glob("*.y*ml")) <= 25
    assert not any("mlperf" in path.read_text().lower() for path in folder.glob("*.[ps][yh]"))
    for command in commands:
        mlperf(*shlex.split(command), cwd=folder).ok()
    [package] = folder.glob("*.mlperf.zip")
    assert verdict(package) == "identical"


def test_a_new_registry_reproduces_as_it_stands(tmp_path, seal, verdict):
    mlperf("init", tmp_path / "new").ok()
    mlperf("lock", "--registry", tmp_path / "new").ok()
    assert verdict(seal(tmp_path / "new").ok().json["path"]) == "identical"


def test_init_among_an_authors_code_adds_only_an_entry_that_runs_it(tmp_path):
    folder = small_registry(tmp_path / "paper", "print('trained')")
    (folder / "workloads.yaml").unlink()
    (folder / "train.sh").write_text("python main.py > done.txt\n")
    assert mlperf("init", folder, "--format", "json").ok().json["files"] == ["workloads.yaml"]
    run = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
    assert (run / "outputs/done.txt").read_text() == "trained\n"
    assert read_json(run / "recipe/recipe.json")["steps"][0]["command"] == ["bash", "train.sh"]
    assert "already exists" in mlperf("init", folder).err


def test_init_gives_code_without_requirements_an_empty_list(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/my model.py").write_text("")
    files = mlperf("init", tmp_path, "--format", "json").ok().json["files"]
    assert files == ["requirements.txt", "workloads.yaml"]
    assert "has no lock" in mlperf("lock", "--check", "--registry", tmp_path).out
