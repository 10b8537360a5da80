"""Other tools' lock files win over loose specs. Nothing here uses the network."""

import json
import re
import shutil

import pytest

import mlperf_harness
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.lock import Lock, Package
from mlperf_harness.host.files import read_model
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import environment_of, fresh_locks
from mlperf_harness.registry.readers.agreement import locked_versions
from mlperf_harness.registry.readers.request import SpecRequest
from mlperf_harness.registry.specs import read_environment
from registry.authors_files import (
    HOST,
    A,
    B,
    conda_lock,
    pipfile_lock,
    pixi_lock,
    poetry_lock,
    pylock,
    registry,
    uv_lock,
    write,
)
from support import SMALL_ENVIRONMENT

SIX = {"six": ("1.15.0", A)}
IDNA = {"idna": ("3.4", B)}
PYTHON = ["linux-64/python-3.11.9-hb806964_0_cpython.conda"]
PROJECT = '[project]\nname = "paper"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["six"]\n'
POETRY = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.10"\nsix = "^1.0"\n'
CONDA = "dependencies: [python=3.11, {pip: [six]}]"
PAIRS = [
    {"pyproject.toml": PROJECT, "uv.lock": uv_lock(SIX)},
    {"pyproject.toml": POETRY, "poetry.lock": poetry_lock(SIX)},
    {"Pipfile": '[packages]\nsix = "*"', "Pipfile.lock": pipfile_lock(SIX)},
    {"pyproject.toml": PROJECT, "pylock.toml": pylock(SIX)},
    {"environment.yml": CONDA, "conda-lock.yml": conda_lock(PYTHON, SIX)},
    {"environment.yml": CONDA, "pixi.lock": pixi_lock(PYTHON, SIX)},
]
pairs = pytest.mark.parametrize("files", PAIRS, ids=lambda files: list(files)[1])


def read(path, **choices):
    return read_environment(SpecRequest(path, **choices)).specs["linux-64"]


@pairs
def test_lock_file_gives_the_version_and_hash_whether_named_or_beside_the_spec(tmp_path, files):
    spec_file, lock_file = files
    write(tmp_path, files)
    for name in files:
        spec = read(tmp_path / name)
        assert (locked_versions(spec), spec.hashes) == ({"six": ("1.15.0",)}, {"six": (A,)})
        assert spec.lock_file == lock_file
        assert HOST not in spec.model_dump_json()
    assert not locked_versions(read(tmp_path / spec_file, ignore_lock_files=True))


@pairs
def test_digest_follows_the_lock_file_and_not_its_line_ends_or_folder(tmp_path, files):
    spec_file, lock_file = files
    digest = read(write(tmp_path / "a", files) / spec_file).digest
    on_windows = {name: text.replace("\n", "\r\n").encode() for name, text in files.items()}
    assert read(write(tmp_path / "b", on_windows) / spec_file).digest == digest
    write(tmp_path / "a", {lock_file: files[lock_file].replace("1.15.0", "1.16.0")})
    assert read(tmp_path / "a" / spec_file).digest != digest


@pairs
@pytest.mark.parametrize("damage", ["", "<<<<<<< HEAD\n{", "[1]", "\0"])
def test_damaged_lock_file_is_named_and_never_passed_over(tmp_path, files, damage):
    spec_file, lock_file = files
    with pytest.raises(InputError, match=re.escape(lock_file)):
        read(write(tmp_path, files | {lock_file: damage}) / spec_file)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            PAIRS[0] | {"pyproject.toml": PROJECT.replace('"six"', '"six>=1.16"')},
            "six>=1.16, and uv.lock pins 1.15.0",
        ),
        (
            PAIRS[1] | {"pyproject.toml": POETRY.replace("^1.0", "1.16.0")},
            "six==1.16.0, and poetry.lock pins 1.15.0",
        ),
        (PAIRS[2] | {"Pipfile": '[packages]\nsix = ">1.15"'}, "six>1.15, and Pipfile.lock pins 1.15.0"),
        (
            PAIRS[4] | {"environment.yml": "dependencies: [python=3.10]"},
            "python=3.10, and conda-lock.yml pins 3.11.9",
        ),
    ],
)
def test_spec_that_has_outgrown_its_lock_file_names_both_sides(tmp_path, files, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(write(tmp_path, files) / next(iter(files)))


def test_what_the_spec_gained_after_its_lock_file_is_added(tmp_path):
    write(tmp_path, PAIRS[0] | {"pyproject.toml": PROJECT.replace('"six"', '"six", "idna"')})
    spec = read(tmp_path / "pyproject.toml")
    assert (spec.pinned, spec.pypi, spec.complete) == (("six==1.15.0",), ("idna",), False)


@pytest.mark.parametrize("files", PAIRS[:4], ids=lambda files: list(files)[1])
def test_lock_file_beside_requirements_gives_versions_but_yields_to_a_pin(tmp_path, files):
    write(tmp_path, files | {"requirements.txt": "six"})
    assert read(tmp_path / "requirements.txt").versions == {"six": ("1.15.0",)}
    spec = read(write(tmp_path, {"requirements.txt": "six==1.16.0"}) / "requirements.txt")
    assert (spec.versions, spec.hashes) == ({}, {})
    assert [(note.asked, note.used) for note in spec.substitutions] == [("six 1.15.0", "six==1.16.0")]


def test_conda_lock_of_another_environment_file_is_not_taken(tmp_path):
    write(tmp_path, PAIRS[4] | {"docs.yml": "dependencies: [sphinx]"})
    assert read(tmp_path / "docs.yml").lock_file == ""


def test_uv_lock_has_extras_and_installs_the_dev_group_unless_told_otherwise(tmp_path):
    tables = "dependencies = []\noptional-dependencies.web = [{ name = 'idna' }]\n"
    tables += "dev-dependencies.dev = [{ name = 'six' }]\nmetadata.provides-extras = ['web']"
    project = PROJECT.replace(
        '["six"]', '[]\noptional-dependencies.web = ["idna"]\n[dependency-groups]\ndev = ["six"]'
    )
    path = (
        write(tmp_path, {"pyproject.toml": project, "uv.lock": uv_lock(SIX | IDNA, tables)})
        / "pyproject.toml"
    )
    assert read(path).pinned == ("six==1.15.0",)
    assert read(path, extras=("web",), groups=()).pinned == ("idna==3.4",)
    with pytest.raises(InputError, match="`gpu` is not defined"):
        read(path, extras=("gpu",))


@pytest.mark.parametrize(
    ("name", "text", "choice"),
    [
        ("Pipfile.lock", pipfile_lock(SIX, develop=IDNA), {"groups": ("dev",)}),
        (
            "pylock.toml",
            pylock(SIX | IDNA, {"idna": "'web' in extras"}, 'extras = ["web"]'),
            {"extras": ("web",)},
        ),
        ("conda-lock.yml", conda_lock(PYTHON, SIX | IDNA, categories={"idna": "web"}), {"extras": ("web",)}),
    ],
    ids=["Pipfile.lock", "pylock.toml", "conda-lock.yml"],
)
def test_extras_and_groups_are_chosen_and_a_misspelled_one_is_refused(tmp_path, name, text, choice):
    path = write(tmp_path, {name: text}) / name
    assert locked_versions(read(path)).keys() == {"six"}
    assert locked_versions(read(path, **choice)).keys() == {"six", "idna"}
    with pytest.raises(InputError, match=r"named 'wev'\. It has: (dev|web)"):
        read(path, **dict.fromkeys(choice, ("wev",)))


def test_conda_lock_of_a_mac_gives_versions_and_no_hashes(tmp_path):
    text = conda_lock(["osx-arm64/python-3.11.9-h932a869_0_cpython.conda"], SIX, platform="osx-arm64")
    spec = read(write(tmp_path, {"conda-lock.yml": text}) / "conda-lock.yml")
    assert (spec.conda[0], spec.hashes, spec.complete) == ("python=3.11.9=h932a869_0_cpython", {}, False)
    assert spec.substitutions[0].asked == "osx-arm64"


def test_poetry_lock_fixes_the_commit_of_a_branch(tmp_path):
    git = f'[[package]]\nname = "tool"\nversion = "1"\n[package.source]\ntype = "git"\nurl = "{HOST}/tool.git"\n'
    files = {
        "pyproject.toml": POETRY + f'tool = {{git = "{HOST}/tool.git", branch = "main"}}',
        "poetry.lock": f'{git}reference = "main"\nresolved_reference = "{A[:40]}"\n{poetry_lock(SIX)}',
    }
    assert list(read(write(tmp_path, files) / "pyproject.toml").sources) == [f"git+{HOST}/tool.git@{A[:40]}"]


def test_renv_lock_wins_over_a_description(tmp_path):
    packages = {"R6": {"Version": "2.5.1"}, "MASS": {"Version": "7.3-60"}, "stats": {"Version": "4.3.1"}}
    files = {
        "DESCRIPTION": "Imports: R6, glue",
        "renv.lock": json.dumps({"R": {"Version": "4.3.1"}, "Packages": packages}),
    }
    found = {text for text in read(write(tmp_path, files) / "DESCRIPTION").conda if text.startswith("r-")}
    assert found == {"r-base==4.3.1", "r-r6==2.5.1", "r-mass==7.3_60", "r-glue"}


def with_lock(folder, stem, six=None, **fields):
    """Give a registry the tests' small lock, as if it had been made from the loose spec."""
    request = SpecRequest(folder / load_registry(folder).workload("paper").environment, format_1=True)
    lock = read_model(Lock, SMALL_ENVIRONMENT / "lockfiles/environment.linux-64.json")
    wheels = (
        [Package(name="six", version=six, origin="pypi", file="six.whl", sha256=A, bytes=1)] if six else []
    )
    lock = lock.replace(
        spec=read_environment(request).specs["linux-64"].digest, packages=(*lock.packages, *wheels), **fields
    )
    write(folder, {f"lockfiles/{stem}.linux-64.json": lock.to_json()})


@pytest.mark.parametrize(("six", "is_fresh"), [("1.15.0", True), ("1.17.0", False)])
def test_format_1_lock_stays_fresh_unless_the_lock_file_beside_it_disagrees(tmp_path, six, is_fresh):
    registry(tmp_path, PAIRS[0] | {"pyproject.toml": PROJECT + '[build-system]\nrequires = ["setuptools"]'})
    with_lock(tmp_path, "pyproject", six, schema_="mlperf-edu/lock/1")
    [finding] = mlperf_harness.lock(registry=tmp_path, check=True).findings
    assert ("it has six 1.17.0, and uv.lock pins 1.15.0" not in finding.message) == is_fresh
    assert finding.blocking != is_fresh


def test_gpu_run_never_takes_a_lock_in_which_torch_became_its_cpu_build(tmp_path):
    loaded = load_registry(registry(tmp_path, {"requirements.txt": "torch"}))

    def gpu_lock():
        return fresh_locks(loaded, environment_of(loaded, "paper", "cuda"))["linux-64"].path.name

    with_lock(tmp_path, "requirements")
    assert gpu_lock() == "requirements.linux-64.json"
    with_lock(tmp_path, "requirements", gpu_builds=False)
    with pytest.raises(CheckError, match="mlperf lock --device cuda"):
        gpu_lock()
    with_lock(tmp_path, "requirements.gpu", gpu_builds=True)
    assert gpu_lock() == "requirements.gpu.linux-64.json"
    shutil.copy(tmp_path / "lockfiles" / gpu_lock(), tmp_path / "lockfiles/requirements.linux-64.json")
    with pytest.raises(CheckError, match="it has torch's GPU build"):
        fresh_locks(loaded, environment_of(loaded, "paper"))


def test_workloads_with_other_extras_or_groups_have_locks_of_their_own(tmp_path):
    choices = [
        {},
        {"extras": ["b", "a"]},
        {"groups": []},
        {"groups": "a"},
        {"torch_build": "original"},
        {"ignore_lock_files": True},
    ]
    workloads = {
        f"w{n}": {"environment": "pyproject.toml", "command": "x", **more} for n, more in enumerate(choices)
    }
    loaded = load_registry(write(tmp_path, {"workloads.yaml": json.dumps({"workloads": workloads})}))
    stems = [environment_of(loaded, name).stem.name.removeprefix("pyproject") for name in workloads]
    assert stems == ["", "+a+b", "@", "@a", ".gpu", ".loose"]
