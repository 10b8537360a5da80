"""Files that record another machine's environment. These are dry runs against the real indexes."""

import json

import pytest

import mlperf_harness
from mlperf_harness.containers.indexes import index_files
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.registry.readers.request import PYTHONS, SpecRequest
from mlperf_harness.registry.specs import read_environment
from registry.authors_files import HOST, A, conda_lock, pipfile_lock, pylock, registry, write


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """The dry run's lock of linux-64, its versions by name, and its substitutions by what was asked."""
    monkeypatch.setattr("mlperf_harness.registry.resolve.registry.host_platform", lambda: "linux-64")

    def choose(files, **options):
        [lock, *_] = mlperf_harness.lock(registry=registry(tmp_path, files), dry_run=True, **options).locks
        versions = {package.name: package.version for package in lock.packages}
        return lock, versions, {note.asked: note.used for note in lock.substitutions}

    return choose


def conda_file(*conda, pip=()):
    return {"environment.yml": f"dependencies: {[*conda, {'pip': list(pip)}]}\nplatforms: [linux-64]"}


def sha256_of(project, name):
    return next(file.sha256 for file in index_files(project) if file.name.startswith(name))


def pips_lock(wheel):
    """`pip lock` lists the one wheel that its machine took, and names no Python."""
    return {"pylock.toml": pylock({"cffi": ("1.17.1", sha256_of("cffi", wheel))})}


def test_lock_of_one_python_gets_that_python(choose):
    lock, versions, notes = choose(pips_lock("cffi-1.17.1-cp313-cp313-manylinux_2_17_x86_64"))
    assert (lock.python, versions["cffi"], notes) == ("3.13", "1.17.1", {"the default Python": "Python 3.13"})


def test_lock_from_windows_gets_the_linux_wheel_of_the_same_release(choose):
    _, _, notes = choose(pips_lock("cffi-1.17.1-cp312-cp312-win_amd64"))
    assert notes == {"cffi": "cffi-1.17.1-cp312-cp312-manylinux_2_17_x86_64.manylinux2014_x86_64.whl"}


def test_hash_that_no_file_of_the_release_has_is_refused(choose):
    with pytest.raises(CheckError, match=r"cffi 1\.17\.1 has no wheel .* hashes that pylock\.toml gives"):
        choose({"pylock.toml": pylock({"cffi": ("1.17.1", A)})})


def test_hash_option_never_lets_another_file_stand_in(choose):
    line = f"cffi==1.17.1 --hash=sha256:{sha256_of('cffi', 'cffi-1.17.1-cp312-cp312-win_amd64')}"
    with pytest.raises(CheckError, match=r"hashes are those of cffi-1\.17\.1-cp312-cp312-win_amd64"):
        choose({"requirements.txt": line})


def test_source_is_built_if_its_wheel_came_after_the_lock_file(choose):
    releases = {"parse": ("1.19.0", sha256_of("parse", "parse-1.19.0.tar.gz"))}
    assert choose({"Pipfile.lock": pipfile_lock(releases)})[0].unbuilt == ("parse",)


@pytest.mark.slow
@pytest.mark.parametrize(("pin", "python"), [("catboost==0.24.4", "3.9"), ("audioop-lts==0.2.1", "3.13")])
def test_open_python_moves_to_one_that_a_pin_allows(choose, pin, python):
    assert choose({"requirements.txt": pin})[0].python == python


FROZEN = ["requests==2.25.1", "idna==3.4", "chardet==4.0.0", "urllib3==1.26.15", "certifi==2022.12.7"]
UNRELATED = ["six==1.16.0", "toml==0.10.2", "attrs==22.2.0", "mccabe==0.7.0", "zipp==3.15.0"]


def test_whole_frozen_environment_keeps_pins_that_conflict_and_says_so(choose):
    lock, versions, _ = choose({"requirements.txt": "\n".join(FROZEN + UNRELATED)})
    assert (versions["requests"], versions["idna"]) == ("2.25.1", "3.4")
    [note] = lock.substitutions
    assert "requests==2.25.1 depends on idna>=2.5,<3" in note.reason


@pytest.mark.parametrize("pins", [FROZEN, [*FROZEN, *UNRELATED, "flask==2.2.5"]], ids=["short", "not whole"])
def test_conflict_in_a_list_that_was_written_by_hand_names_both_sides(choose, pins):
    with pytest.raises(CheckError, match=r"3\.12: Because requests==2\.25\.1 depends on idna.* idna==3\.4"):
        choose({"requirements.txt": "\n".join(pins)})


@pytest.mark.parametrize(("python", "has_it"), [("3.11", True), ("3.12", False)])
def test_pkg_resources_is_there_where_every_environment_had_it(choose, python, has_it):
    _, versions, _ = choose({"requirements.txt": "six", ".python-version": python})
    assert (0 < int(versions.get("setuptools", "0").partition(".")[0]) < 81) == has_it


def test_every_package_that_conda_forge_lacks_is_named_at_once(choose):
    with pytest.raises(CheckError, match=r"no r-nonesuch, no six=0\.1 \(its versions go from 1\."):
        choose(conda_file("r-nonesuch", "toolz", "six=0.1"))


def test_renv_lock_takes_the_nearest_versions_and_lists_what_is_left_out(choose):
    packages = {
        "R6": {"Version": "2.5.1"},
        "cpp11": {"Version": "0.0.1"},
        "nonesuch": {"Version": "1.0", "Source": "Bioconductor"},
    }
    _, versions, notes = choose({"renv.lock": json.dumps({"R": {"Version": "4.4.3"}, "Packages": packages})})
    assert (versions["r-base"], versions["r-r6"]) == ("4.4.3", "2.5.1")
    assert versions["r-cpp11"] < "0.5.2"
    assert notes == {"r-cpp11 0.0.1": f"r-cpp11 {versions['r-cpp11']}", "r-nonesuch 1.0": None}


def test_exported_package_that_neither_index_has_for_this_python_is_left_out(choose, monkeypatch):
    monkeypatch.setattr("mlperf_harness.registry.resolve.pins.index_files", lambda _: [])
    _, versions, notes = choose(conda_file("python=3.12", "six=1.16.0", "numpy=1.19.5=py37h0_0"))
    assert (versions["six"], notes) == ("1.16.0", {"numpy 1.19.5 py37h0_0": None})


@pytest.mark.slow
@pytest.mark.parametrize("companion", ["torchvision", "torchvision==0.20.1"])
def test_companion_of_condas_torch_comes_from_conda_forge_too(choose, companion):
    _, versions, notes = choose(conda_file("pytorch=2.5.1", pip=[companion]))
    assert (versions["pytorch"], versions["torchvision"]) == ("2.5.1", "0.20.1")
    assert notes == {companion.replace("==", " "): "conda-forge's CPU build of 0.20.1"}


def test_conda_lock_under_another_name_is_recorded_as_the_lock_file(choose):
    files = ["noarch/six-1.13.0-py_0.tar.bz2", "linux-64/python-3.12.3-hab00c5b_0_cpython.conda"]
    lock, versions, notes = choose({"locked.yaml": conda_lock(files, {"toml": ("0.10.2", None)})})
    assert (lock.lock_file, versions["six"], versions["toml"]) == ("locked.yaml", "1.13.0", "0.10.2")
    assert "six" not in notes


def test_python_and_its_own_modules_are_not_looked_for_on_pypi(choose):
    lock, versions, notes = choose({"requirements.txt": "python==3.11\nos\ndataclasses==0.8\nsix==1.16.0"})
    assert (lock.python, versions["six"]) == ("3.11", "1.16.0")
    assert notes == {"python==3.11": "conda-forge's Python", "os": None, "dataclasses==0.8": None}


@pytest.mark.parametrize("files", [conda_file("python=3.6.9"), {"r.txt": "six", ".python-version": "2.7.18"}])
def test_python_that_is_too_old_is_refused_before_anything_is_fetched(choose, files):
    with pytest.raises(CheckError, match=r"ask for Python [23]\.[67].* only 3\.7 or later"):
        choose(files)


def read(folder, files):
    return read_environment(SpecRequest(write(folder, files) / next(iter(files)))).specs["linux-64"]


def test_tables_of_pip_and_conda_give_their_versions(tmp_path):
    pip = "Package    Version Location\r\n---------- ------- --------\r\nsix        1.16.0\r\nPyYAML     6.0\r\n"
    assert read(tmp_path, {"pip.txt": pip}).pypi == ("six==1.16.0", "PyYAML==6.0")
    conda = """\
        # packages in environment at /envs/paper:
        #
        # Name      Version    Build  Channel
        python      3.9.12     h12debd9_0
        six         1.16.0     pyh6c4a22f_0    conda-forge
        toml        0.10.2     pypi_0    pypi
    """
    spec = read(tmp_path, {"conda.txt": conda})
    assert spec.conda[:2] == ("python=3.9.12=h12debd9_0", "six=1.16.0=pyh6c4a22f_0")
    assert spec.pypi == ("toml==0.10.2",)


def test_lines_that_older_instructions_gave_are_read(tmp_path):
    lines = f"torch==1.7.1 -f {HOST}/torch.html\n-e git+git@example.org:lab/tool.git@v1#egg=tool"
    conda = "channel_priority: strict\ndependencies: [python=3.9, pip: ['-r file:pip.txt']]"
    spec = read(tmp_path, {"environment.yml": conda, "pip.txt": lines})
    assert spec.pypi == ("torch==1.7.1",)
    assert list(spec.sources) == ["git+ssh://git@example.org/lab/tool.git@v1"]
    assert [note.asked for note in spec.substitutions] == ["-f"]


def test_python_version_file_that_names_a_virtual_environment_leaves_python_open(tmp_path):
    spec = read(tmp_path, {"requirements.txt": "six", ".python-version": "paper-env\n"})
    assert (spec.pythons, [note.asked for note in spec.substitutions]) == (PYTHONS, [".python-version"])


@pytest.mark.slow
def test_graph_extension_for_a_gpu_becomes_the_build_for_the_locks_torch(choose):
    _, versions, notes = choose(
        conda_file("python=3.11", pip=["torch==2.5.1+cu121", "torch-scatter==2.1.2+pt25cu121"])
    )
    assert (versions["pytorch"], versions["pytorch_scatter"]) == ("2.5.1", "2.1.2")
    assert notes["torch-scatter==2.1.2+pt25cu121"] == "conda-forge's build of 2.1.2"
