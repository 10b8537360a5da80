"""What `seal` and `init` work out without running anything."""

import os
import shlex
import subprocess
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.inference.command import likely_command
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.environment import choose_versions
from mlperf_harness.registry.inference.installed import active_environment
from mlperf_harness.registry.inference.project import find_project, first_draft, infer_environment
from mlperf_harness.registry.inference.writing import free_home, write_registry
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import environment_of
from mlperf_harness.registry.specs import read_environment


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def drafted(folder, line="python train.py"):
    project = find_project(folder, shlex.split(line))
    draft = first_draft(project)
    infer_environment(draft, project)
    return draft, project


def commit(folder, day="2023-06-01"):
    variables = os.environ | {"GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
    for words in ("init -q", "add .", "-c user.name=A -c user.email=a@example.org commit -qm Start"):
        subprocess.run(["git", *words.split()], cwd=folder, env=variables, check=True)


def test_imports_become_known_packages_and_nothing_else(tmp_path):
    train = """
import os, cv2, helpers, lab_secret
from torch.utils.tensorboard import SummaryWriter
import datasets
try:
    import wandb
except ImportError:
    pass
"""
    files = {
        "train.py": train,
        "helpers.py": "from sklearn import svm",
        "datasets/make.py": "",
        "other.py": "import jax",
    }
    draft, _ = drafted(write(tmp_path, files))
    assert sorted(draft.pip) == ["datasets", "opencv-python-headless", "scikit-learn", "tensorboard", "torch"]
    assert any("lab_secret" in guess for guess in draft.guesses)


def test_make_gets_the_packages_of_the_goals_rules_alone(tmp_path):
    makefile = "all: model.rds page.html\nmodel.rds: a.csv\n\tRscript fit.R\n"
    makefile += "a.csv:\n\tpython get.py\npage.html:\n\tpython page.py\n"
    files = {
        "fit.R": "library(caret)\n# library(shiny)\nstats::lm(readr::read_csv(x))",
        "get.py": "import pandas",
    }
    draft, _ = drafted(
        write(tmp_path, files | {"Makefile": makefile, "page.py": "import jinja2"}), "make model.rds"
    )
    assert (draft.pip, sorted(draft.conda)) == (["pandas"], ["make", "r-base", "r-caret", "r-readr"])


def test_the_best_file_and_the_smallest_useful_extra_are_chosen(tmp_path):
    project = '[project]\nname = "p"\ndependencies = ["numpy"]\n[project.optional-dependencies]\n'
    extras = 'all = ["jax", "torch"]\njax = ["jax"]\ndocs = ["numpy"]\n'
    draft, _ = drafted(write(tmp_path, {"pyproject.toml": project + extras, "train.py": "import jax, numpy"}))
    assert (draft.environment, draft.extras) == ("pyproject.toml", ["jax"])
    write(
        tmp_path,
        {"pyproject.toml": "[tool.black]\n", "environment.yml": "[not: conda", "requirements.txt": "jax"},
    )
    assert drafted(tmp_path)[0].environment == "requirements.txt"


def test_a_subfolder_finds_its_project_but_never_takes_in_an_unrelated_folder(tmp_path):
    write(
        tmp_path / "repo", {"requirements.txt": "", "src/own/__init__.py": "", "exp/train.py": "import own"}
    )
    commit(tmp_path / "repo")
    draft, _ = drafted(tmp_path / "repo/exp")
    assert (draft.root, draft.workdir, draft.env) == (tmp_path / "repo", "exp", {"PYTHONPATH": "../src"})
    write(
        tmp_path / "downloads",
        {"requirements.txt": "", "taxes.pdf": "", "paper/train.py": "open('../data/x')"},
    )
    draft, _ = drafted(tmp_path / "downloads/paper")
    assert (draft.root, draft.parent_folders) == (tmp_path / "downloads/paper", 1)


@pytest.mark.parametrize(
    ("typed", "command", "env"),
    [
        (
            "SEED=1 .venv/bin/python3.11 train.py --data={folder}/data",
            "python train.py --data=data",
            {"SEED": "1"},
        ),
        ("conda run -n mine python train.py", "python train.py", {}),
        ("train.py --fast", "python train.py --fast", {}),
        ("'python train.py | tee log'", "bash -c 'python train.py | tee log'", {}),
    ],
)
def test_a_typed_command_loses_what_belongs_to_the_authors_machine(tmp_path, typed, command, env):
    draft, _ = drafted(write(tmp_path, {"train.py": ""}), typed.format(folder=tmp_path))
    assert (shlex.join(draft.command), draft.env) == (command, env)


def test_loose_versions_come_from_the_active_environment_or_else_the_last_commit(tmp_path, monkeypatch):
    folder = write(tmp_path / "paper", {"requirements.txt": "pandas>=1\npytest", "train.py": "import pandas"})
    commit(folder)
    site = tmp_path / "env/lib/python3.10/site-packages"
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))

    def chosen(**installed):
        for name, rest in installed.items():
            write(site, {f"{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: {rest}\n"})
        draft, project = drafted(folder)
        choose_versions(draft, project.needs, active_environment(folder, None))
        return draft

    assert chosen(numpy="1.24.0", private="9").as_of == date(2023, 6, 1)
    draft = chosen(pandas="1.5.3\nRequires-Dist: numpy>=1")
    write_registry(draft, folder)
    spec = read_environment(environment_of(load_registry(folder), "train").request).specs["linux-64"]
    assert (draft.as_of, spec.versions) == (None, {"numpy": ("1.24.0",), "pandas": ("1.5.3",)})
    assert [text for text in spec.conda if text.startswith("python")] == ["python=3.10"]


def test_only_an_unedited_file_of_ours_is_replaced(tmp_path):
    draft, _ = drafted(write(tmp_path, {"train.py": ""}))
    for home in (tmp_path, tmp_path / "mlperf-seal"):
        write_registry(draft, home)
        assert free_home(tmp_path) == home
        assert load_registry(home).path(load_registry(home).workload("train").code[0]) == tmp_path
        with (home / "workloads.yaml").open("a") as file:
            file.write("# mine\n")
    with pytest.raises(InputError, match="has been edited"):
        free_home(tmp_path)


WORDS = st.sampled_from(
    ["no", "null", "1e-3", "007", "a: b", "#x", "{seed}", "*", "a ", "'", "é\t", "..", "-", "x\ny"]
)


@given(st.lists(WORDS | st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=3), WORDS)
def test_every_word_survives_being_written(tmp_path_factory, words, value):
    folder = tmp_path_factory.mktemp("words")
    write_registry(Draft(folder, "007", ("python", *words), env={"NO": value}), folder)
    workload = load_registry(folder).workload("007")
    assert (workload.command, workload.env) == (("python", *words), {"NO": value})


def test_init_takes_the_command_that_the_readme_shows(tmp_path):
    files = {"README.md": "    $ python setup.py install\n    $ python fit.py --fast\n", "setup.py": ""}
    files |= {"fit.py": "", "main.py": "", "tests/train.py": ""}
    assert likely_command(write(tmp_path, files), files) == ["python", "fit.py", "--fast"]
    del files["README.md"]
    assert likely_command(tmp_path, files) == ["main.py"]


def test_paths_of_this_machine_become_data_and_outputs(tmp_path):
    write(tmp_path, {"paper/train.py": "", "photos/a.jpg": "", "old/model.pt": ""})
    draft, _ = drafted(
        tmp_path / "paper", f"python train.py --data={tmp_path}/photos --out {tmp_path}/old /dev/null"
    )
    assert draft.command[2:] == ("--data=_data/1/photos", "--out", "old", "/dev/null")
    assert draft.datasets == {"data-1": {"path": f"{tmp_path}/photos", "at": "_data/1/photos"}}


def test_a_home_folder_is_never_sealed(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path, {"train.py": ""})))
    with pytest.raises(InputError, match="whole home folder"):
        drafted(tmp_path)


def test_an_added_package_takes_the_version_that_a_dockerfile_pins(tmp_path):
    dockerfile = "# pip install tqdm==1.0\nRUN pip install \\\n  six==1.15.0 not-tqdm==2.0\n"
    draft, _ = drafted(write(tmp_path, {"train.py": "import six, tqdm", "Dockerfile": dockerfile}))
    assert draft.pip == ["six==1.15.0", "tqdm"]
