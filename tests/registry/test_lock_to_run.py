"""Each kind of dependency file, from `lock` to a run. Most ask for one small environment, which they share."""

import json
import re
import subprocess
import sys

import pytest
from uv import find_uv_bin

from mlperf_harness.formats.lock import Lock, Spec
from mlperf_harness.host.files import read_model
from mlperf_harness.registry.resolve.conda import solve_conda
from mlperf_harness.registry.resolve.pypi import Target, solve_pypi
from registry.authors_files import conda_lock, pipfile_lock, pixi_lock, poetry_lock, registry, write
from support import mlperf, run_folder

pytestmark = pytest.mark.slow

MAIN = {"main.py": "import six, sys; print(six.__version__, *sys.version_info[:2])"}
PROJECT = '[project]\nname = "paper"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["six"]\n'
POETRY = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3.10"\nsix = "{}"\n'


@pytest.fixture
def printed(tmp_path):
    """Lock a registry and run it. Gives what the run printed."""

    def printed(folder, *options, lock=True):
        if lock:
            mlperf("lock", "--registry", folder, *options).ok()
        run = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
        return (run / "logs/run.stdout.log").read_text().strip()

    return printed


@pytest.fixture(scope="module")
def six():
    [found] = solve_pypi(Spec(pypi=("six==1.15.0",)), {}, (), Target("3.12.0", "linux-64"))
    return {"six": (found.version, found.sha256)}


@pytest.fixture(scope="module")
def python():
    return [f"{package.subdir}/{package.file}" for package in solve_conda(["python=3.12"], "linux-64")]


def uv(folder, *arguments):
    options = [
        "--no-config",
        "--no-python-downloads",
        "--system-certs",
        "--no-cache",
        f"--python={sys.executable}",
    ]
    subprocess.run([find_uv_bin(), *arguments, *options], cwd=folder, check=True, capture_output=True)


def lock_of(folder):
    [path] = folder.glob("lockfiles/*.linux-64.json")
    assert "://" not in path.read_text()
    assert str(folder.parent) not in path.read_text()
    return read_model(Lock, path)


SPECS = {
    "utf-16": {"requirements.txt": "six==1.15.0\r\n".encode("utf-16")},
    "pip-freeze": {
        "requirements.txt": "pkg-resources==0.0.0\nsix @ file:///tmp/build/1/six_1605205327372/work"
    },
    "conda-list": {"requirements.txt": "python=3.12=h5148396_1\nsix=1.15.0=pypi_0"},
    "conda-env-export": {
        "environment.yml": "channels: [defaults]\ndependencies: [python=3.12, vc=14.2=h21ff451_1, pip: [six==1.15.0]]"
    },
    "Pipfile": {"Pipfile": '[packages]\nsix = "<1.16"'},
    "Poetry": {"pyproject.toml": POETRY.format("~1.15")},
}


@pytest.mark.parametrize("kind", SPECS)
def test_spec(tmp_path, printed, kind):
    folder = registry(tmp_path / "paper", SPECS[kind] | MAIN)
    assert printed(folder) == "1.15.0 3 12"
    assert bool(lock_of(folder).substitutions) == kind.startswith(("pip-", "conda-"))


@pytest.mark.parametrize(
    "name", ["uv.lock", "pylock.toml", "poetry.lock", "Pipfile.lock", "conda-lock.yml", "pixi.lock"]
)
def test_lock_file_beside_a_loose_spec(tmp_path, printed, six, python, name):
    conda = {"environment.yml": "dependencies: [python, pip: [six]]"}
    files = {
        "poetry.lock": {"pyproject.toml": POETRY.format("*"), name: poetry_lock(six)},
        "Pipfile.lock": {"Pipfile": '[packages]\nsix = "*"', name: pipfile_lock(six)},
        "conda-lock.yml": conda | {name: conda_lock(python, six)},
        "pixi.lock": conda | {name: pixi_lock(python, six)},
    }.get(name, {"pyproject.toml": PROJECT})
    folder = registry(tmp_path / "paper", files | MAIN)
    if name not in files:
        uv(folder, "lock", "--upgrade-package=six==1.15.0")
    if name == "pylock.toml":
        uv(folder, "export", "--frozen", "--output-file=pylock.toml")
        (folder / "uv.lock").unlink()
    assert printed(folder) == "1.15.0 3 12"
    lock = lock_of(folder)
    assert (lock.lock_file, lock.substitutions) == (name, ())
    if "environment.yml" in files:
        assert set(python) <= {f"{package.subdir}/{package.file}" for package in lock.packages}


@pytest.mark.parametrize(
    "files",
    [
        {
            "setup.py": "from setuptools import setup\nsetup(name='paper', packages=['paper'],"
            " package_dir={'paper': 'src/paper'}, extras_require={'old': ['six' + '==1.15.0']})"
        },
        {
            "setup.cfg": "[metadata]\nname = paper\n[options]\npackages = paper\npackage_dir =\n  = src\n"
            "[options.extras_require]\nold = six==1.15.0"
        },
        {
            "pyproject.toml": PROJECT
            + "optional-dependencies.old = ['six==1.15.0']\n[build-system]\nrequires = ['setuptools']"
        },
    ],
    ids=lambda files: next(iter(files)),
)
def test_own_package_is_imported_from_the_code_so_an_edit_needs_no_lock(tmp_path, printed, files):
    script = "import paper, six, importlib.metadata as m\n"
    script += "print(paper.WORD, six.__version__, m.metadata('paper')['Name'])"
    code = {"src/paper/__init__.py": "WORD = 'first'", "scripts/main.py": script, ".env": "KEY=secret"}
    folder = registry(tmp_path / "paper", files | code, "python scripts/main.py", extras="old")
    assert printed(folder) == "first 1.15.0 paper"
    write(folder, {"src/paper/__init__.py": "WORD = 'second'"})
    assert printed(folder, lock=False) == "second 1.15.0 paper"


def test_cython_extension_is_built_and_found_beside_its_sources(tmp_path, printed):
    files = {
        "requirements.txt": "-e .\n./helper\nnumpy",
        "pyproject.toml": "build-system.requires = ['setuptools', 'numpy<2']",
        "setup.py": "from setuptools import setup\nfrom Cython.Build import cythonize\n"
        "import numpy; setup(name='paper', packages=['paper'], ext_modules=cythonize('paper/fast.pyx'),"
        " include_dirs=[numpy.get_include()])",
        "paper/__init__.py": "from paper.fast import answer",
        "paper/fast.pyx": "cimport numpy\nnumpy.import_array()\n"
        "def answer():\n    cdef int six = 6\n    return six * 7",
        "helper/setup.py": "from setuptools import setup\n"
        "setup(name='tools', packages=['tools'], package_dir={'tools': 'lib'})",
        "helper/lib/__init__.py": "from tools.words import WORD",
        "helper/lib/words.py": "WORD = 'renamed'",
        "main.py": "import paper, tools; print(paper.answer(), tools.WORD, paper.__file__)",
    }
    folder = registry(tmp_path / "paper", files)
    assert printed(folder) == "42 renamed /out/paper/__init__.py"
    assert not list(folder.rglob("*.c")), "the build wrote into the author's folder"
    assert [note.used for note in lock_of(folder).substitutions] == ["numpy<2"]
    write(folder, {"paper/fast.pyx": "def answer(): return 1"})
    assert "is stale" in mlperf("lock", "--check", "--registry", folder).out


def test_project_that_cannot_be_built_is_left_out_and_listed(tmp_path, printed):
    project = PROJECT.replace('"six"', '"six==1.15.0"') + "[build-system]\nrequires = ['setuptools']"
    folder = registry(tmp_path / "paper", {"pyproject.toml": project, "a/x.py": "", "b/x.py": "", **MAIN})
    assert printed(folder) == "1.15.0 3 12"
    assert [note.asked for note in lock_of(folder).substitutions] == ["the project itself"]


def test_date_is_kept_until_an_upgrade_and_python_3_7_takes_its_wheels(tmp_path, printed):
    folder = registry(tmp_path / "paper", {"requirements.txt": "six", **MAIN})
    mlperf("lock", "--registry", folder, "--as-of", "2020-01-01").ok()
    write(folder, {"requirements.txt": "six\nmarkupsafe"})
    assert printed(folder) == "1.13.0 3 7"
    assert lock_of(folder).packages[-2].file == "MarkupSafe-1.1.1-cp37-cp37m-manylinux1_x86_64.whl"


def test_a_shell_script_finds_the_tools_of_a_plain_debian(tmp_path, printed):
    script = """
        printf 'b 2\\na 1\\n' > a; sort a | awk '{print $1}' | xargs > b
        tar czf b.tgz b; tar xzOf b.tgz | cmp - b && gzip -k b && zdiff b.gz b
        diff a b | grep -c '^[<>]' || true
        perl -MList::Util=sum -MPOSIX -e 'print sum(1..floor(4.5)), "\\n"'
        find . -name b.tgz | sed s,./,,; which hostname
    """
    folder = registry(
        tmp_path / "paper", {"requirements.txt": "six==1.15.0", "main.sh": script}, "sh main.sh"
    )
    assert printed(folder).split() == ["3", "10", "b.tgz", "/opt/env/bin/hostname"]


def test_newest_python(tmp_path, printed):
    folder = registry(
        tmp_path / "paper", {"requirements.txt": "six==1.17.0\nmarkupsafe", ".python-version": "3.14", **MAIN}
    )
    assert printed(folder) == "1.17.0 3 14"


def test_conflict_between_conda_and_pip_names_both_sides(tmp_path):
    text = "dependencies: [python=3.12, attrs=21.4, pip: [nbformat==5.9.2]]"
    answer = mlperf("lock", "--registry", registry(tmp_path, {"environment.yml": text}))
    assert answer.code == 1
    assert re.search(
        r"jsonschema [\d.]+, which nbformat requires, needs attrs>=.*conda dependency attrs=21\.4 gives 21\.4\.0",
        answer.err,
    )


def test_pip_replaces_a_package_of_a_conda_lock_file(tmp_path, printed):
    locked = [f"{p.subdir}/{p.file}" for p in solve_conda(["python=3.12", "attrs=21.4"], "linux-64")]
    files = {
        "environment.yml": "dependencies: [python=3.12]",
        "conda-lock.yml": conda_lock(locked, {}),
        "main.py": "import importlib.metadata as m; print(*(d.version for d in m.distributions(name='attrs')))",
    }
    folder = registry(tmp_path / "paper", files, add={"pip": ["referencing==0.35.1", "attrs<23"]})
    assert printed(folder) == "22.2.0"
    [note] = (note for note in lock_of(folder).substitutions if note.asked == "attrs 21.4.0")
    assert note.used == "PyPI's attrs 22.2.0"
    assert note.reason.startswith("referencing 0.35.1 needs attrs>=22.2.0")


R_FILES = {
    "DESCRIPTION": "Package: paper\nDepends: R (>= 4.4), R (< 4.5)\nImports: R6 (== 2.5.1)\n",
    "install.R": 'remotes::install_version("R6", "2.5.1")',
    "renv.lock": json.dumps(
        {"R": {"Version": "4.4.3"}, "Packages": {"R6": {"Version": "2.5.1", "Source": "Repository"}}}
    ),
}


@pytest.mark.parametrize("name", R_FILES)
def test_r(tmp_path, printed, name):
    script = 'cat(format(packageVersion("R6")), R.version$minor, stats::median(1:3))'
    if name == "renv.lock":  # what stops renv's own start-up script from downloading
        script = f'stopifnot(Sys.getenv("RENV_ACTIVATE_PROJECT") == "FALSE"); {script}'
    files = {name: R_FILES[name], "runtime.txt": "r-4.4-2025-01-01", "main.R": script}
    assert printed(registry(tmp_path / "paper", files, "Rscript main.R")) == "2.5.1 4.3 2"
