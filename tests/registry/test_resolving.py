"""Resolving against the real indexes, and checking locks without them."""

import socket

import pytest

from mlperf_harness.cli.main import invoke
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import Lock, Source, Spec
from mlperf_harness.host.files import read_model
from mlperf_harness.registry.readers.request import SpecRequest
from mlperf_harness.registry.resolve.pypi import Target, solve_pypi
from mlperf_harness.registry.resolve.sources import WheelBuilder
from support import SMALL_ENVIRONMENT, mlperf, read_json, run_folder, small_registry

PYTHON = read_model(Lock, SMALL_ENVIRONMENT / "lockfiles/environment.linux-64.json")


def solve(*requirements, provided=(), **more):
    packages = solve_pypi(Spec(pypi=requirements, **more), {}, provided, Target("3.12.1", "linux-64"))
    return {package.name: package for package in packages}


def test_extras_markers_and_constraints_decide_what_is_locked():
    found = solve(
        "urllib3[socks]",
        'pywin32; sys_platform == "win32"',
        'six; python_version == "3.12"',
        constraints=("six==1.15.0", "idna==3.0"),
    )
    assert found.keys() == {"urllib3", "pysocks", "six"}
    assert found["six"].version == "1.15.0"


def test_wheel_must_have_one_of_the_required_hashes():
    six = solve("six==1.16.0")["six"]
    assert solve("six==1.16.0", hashes={"six": ("0" * 64, six.sha256)})["six"] == six
    with pytest.raises(CheckError, match="hashes that --hash gives"):
        solve("six==1.16.0", hashes={"six": ("0" * 64,)})


def test_what_conda_provides_is_not_installed_twice():
    assert solve("python-dateutil==2.8.2", provided=["six"]).keys() == {"python-dateutil"}


def test_project_that_does_not_exist_in_that_version_is_named():
    with pytest.raises(CheckError, match=r"six==1\.16\.0\+cpu.*MLPERF_PYPI_EXTRA_INDEX"):
        solve("six==1.16.0+cpu")


def test_old_pin_names_the_pythons_that_have_a_wheel_and_compiles_nothing(tmp_path):
    folder = small_registry(tmp_path, "", environment="requirements.txt")
    (folder / "requirements.txt").write_text("numpy==1.23.5")
    (folder / ".python-version").write_text("3.12")
    answer = mlperf("lock", "--registry", folder)
    assert answer.code == 1
    assert "numpy==1.23.5 has wheels for Python 3.8, 3.9, 3.10, 3.11" in answer.err


def test_conda_export_with_a_pip_section_locks_those_very_builds(tmp_path):
    builds = [package.file.removesuffix(".conda").removesuffix(".tar.bz2") for package in PYTHON.packages]
    lines = [f"  - {'='.join(build.rsplit('-', 2))}\n" for build in builds]
    folder = small_registry(tmp_path / "paper", "import six; print(six.__version__)")
    export = (
        f"name: a\nchannels:\n  - conda-forge\ndependencies:\n{''.join(lines)}  - pip:\n    - six==1.16.0\n"
    )
    (folder / "environment.yml").write_text(export)
    mlperf("lock", "--registry", folder).ok()
    files = {p["file"] for p in read_json(folder / "lockfiles/environment.linux-64.json")["packages"]}
    added = files - {"six-1.16.0-py2.py3-none-any.whl", *(package.file for package in PYTHON.packages)}
    assert len(files) == len(added) + len(PYTHON.packages) + 1
    assert {file.partition("-")[0] for file in added} == {"diffutils", "perl", "which"}
    run = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
    assert (run / "logs/run.stdout.log").read_text() == "1.16.0\n"


@pytest.mark.parametrize("name", ["requirements.txt", "pyproject.toml"])
def test_pip_files_lock_and_run(tmp_path, name):
    folder = small_registry(tmp_path / "paper", "import six; print(six.__version__)", environment=name)
    six = solve("six==1.16.0")["six"]
    files = {
        "pyproject.toml": '[project]\nname = "paper"\ndependencies = ["six==1.16.0"]\n',
        "requirements.txt": "# Mine\n-r frozen.txt\n-c pins.txt\npywin32==306 ; os_name == 'nt'\n",
        "frozen.txt": f"six \\\n    --hash=sha256:{six.sha256}\n",
        "pins.txt": "six==1.16.0\n",
    }
    for file, text in files.items():
        (folder / file).write_text(text, encoding="utf-8-sig", newline="\r\n")
    mlperf("lock", "--registry", folder).ok()
    run = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
    assert (run / "logs/run.stdout.log").read_text() == "1.16.0\n"


def test_archive_with_another_hash_is_refused_before_it_is_built(tmp_path):
    (tmp_path / "a-1.tar.gz").write_text("replaced")
    builder = WheelBuilder(SpecRequest(tmp_path / "requirements.txt"), pytest.fail, pytest.fail)
    with pytest.raises(CheckError, match="which its requirement does not allow"):
        builder.wheel("a-1.tar.gz", Source(hashes=("0" * 64,)), "3.12")


def test_check_finds_a_stale_or_missing_lock_with_no_network(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    monkeypatch.setattr("subprocess.run", lambda *_, **__: pytest.fail("started a solver"))
    folder = small_registry(tmp_path, "")
    check = ["lock", "--check", "--registry", str(folder)]
    spec = folder / "environment.yml"
    spec.write_text("# Only the layout differs.\nplatforms:\n  linux-64:\n    - python=3.12\n")
    assert invoke(check) == 0
    assert invoke(["lock", "--registry", str(folder)]) == 0
    spec.write_text("platforms: {linux-64: [python=3.12, numpy]}")
    assert invoke(check) == 1
    assert "is stale" in capsys.readouterr().out
    (folder / "lockfiles/environment.linux-64.json").unlink()
    assert invoke(check) == 1
    assert "has no lock for linux-64" in capsys.readouterr().out


def test_locks_of_the_suite_are_fresh():
    assert mlperf("lock", "--check", "--format", "json").ok().json["findings"]
