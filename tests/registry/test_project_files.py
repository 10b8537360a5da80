"""Projects, exports and R's files, as tools and people write them. Nothing here uses the network."""

import re
from datetime import date
from pathlib import Path

import pytest

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec
from mlperf_harness.registry.readers.request import SHELL, SpecRequest
from mlperf_harness.registry.resolve.frozen import without_machine_packages
from mlperf_harness.registry.specs import read_environment
from mlperf_harness.registry.wheels import wheel_tags
from registry.authors_files import HOST, write


@pytest.fixture
def read(tmp_path):
    def read(files, **choices):
        request = SpecRequest(write(tmp_path, files) / next(iter(files)), **{"code": (tmp_path,)} | choices)
        return read_environment(request).specs["linux-64"]

    return read


def without_shell(spec):
    return [text for text in spec.conda if text not in SHELL]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "utf-8-sig"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "six==1.16.0\r\n# café\r\n"),
        ("r.txt", "six=1.16.0=py_0\r\n"),
        ("e.yml", "dependencies:\r\n- six\r\n"),
    ],
)
def test_what_powershell_saves_reads_as_the_plain_file(read, name, text, encoding):
    mark = "\ufeff" if encoding.endswith("be") else ""
    assert read({name: (mark + text).encode(encoding)}) == read({name: text.encode()})


def test_conda_list_is_told_from_requirements_by_its_lines(read):
    spec = read(
        {"requirements.txt": "# platform: osx-64\nnumpy=1.26.4=pypi_0\nmine=0.1=dev_0\npython=3.11.9=h9_0\n"}
    )
    assert (without_shell(spec), spec.pypi) == (["python=3.11.9=h9_0"], ("numpy==1.26.4",))
    assert [note.asked for note in spec.substitutions] == ["mine 0.1"]


def test_explicit_list_gives_builds_and_keeps_no_address(read):
    spec = read({"spec.txt": f"@EXPLICIT\n{HOST}/t/SECRET/main/linux-64/python-3.9.1-h1_2.tar.bz2#0123\n"})
    assert (without_shell(spec), spec.complete) == (["python=3.9.1=h1_2"], True)
    assert not re.search("SECRET|example", spec.model_dump_json())


def test_other_channels_become_conda_forge_and_are_listed(read):
    text = f"channels: [pytorch, '{HOST}/t/SECRET/mine/', conda-forge]\ndependencies: [bioconda::samtools=1.9, pip: ]"
    spec = read({"environment.yml": text})
    assert without_shell(spec) == ["samtools=1.9", "python=3.12"]
    assert [note.asked for note in spec.substitutions] == [
        f"the channel {c}" for c in ("bioconda", "mine", "pytorch")
    ]


def test_freeze_of_a_conda_environment_is_read_by_name_and_date(read):
    text = f"""--extra-index-url {HOST}/whl
        certifi @ file:///croot/certifi_1700000000000/work/certifi
        idna @ file:///C:/b/abs_1/croot/idna_1666125576474/work
        six @ file:///home/me/.cache/pypoetry/artifacts/08/9f/six-1.16.0-py2.py3-none-any.whl
    """
    spec = read({"requirements.txt": text})
    assert spec.pypi == ("certifi", "idna", "six==1.16.0")
    assert spec.released_by == {"certifi": date(2023, 11, 14), "idna": date(2022, 10, 18)}
    assert len(spec.substitutions) == 4
    assert not re.search("example|croot|/home", spec.model_dump_json())


def test_what_only_the_authors_machine_had_is_left_out():
    frozen = (
        "pkg_resources==0.0.0",
        "python-apt==2.0",
        "pywin32==306",
        "tensorflow-macos==2.13.0",
        "six==1.16.0",
        "conda",
    )
    spec = without_machine_packages(Spec(pypi=frozen), Path("requirements.txt"))
    assert spec.pypi == ("tensorflow==2.13.0", "six==1.16.0", "conda")
    assert [note.asked for note in spec.substitutions] == list(frozen[:4])


def test_pyproject_has_extras_that_include_others_and_groups(read):
    text = """
        [project]
        name = "My.Paper"
        dependencies = ["six"]
        optional-dependencies = {plots = ["matplotlib"], all = ["my-paper[plots,all]", "idna"]}
        [dependency-groups]
        test = ["pytest"]
        dev = [{include-group = "test"}, "ruff"]
    """
    assert read({"pyproject.toml": text}).pypi == ("six",)
    spec = read({"pyproject.toml": text}, extras=("all",), groups=("dev",))
    assert set(spec.pypi) == {"six", "matplotlib", "idna", "pytest", "ruff"}


def test_uv_sources_redirect_requirements(read):
    text = f"""
        project.dependencies = ["a", "b[x]", "c", "torch"]
        [tool.uv.sources]
        a = {{git = "{HOST}/a", tag = "v1"}}
        b = {{path = "my libs/b"}}
        c = {{index = "lab"}}
        torch = [{{index = "cu", marker = "sys_platform == 'win32'"}}]
    """
    spec = read({"pyproject.toml": text, "my libs/b/setup.py": ""})
    assert (spec.pypi, spec.private) == (("c", "torch"), ("c",))
    assert list(spec.sources) == [f"git+{HOST}/a@v1", "my libs/b"]
    assert spec.sources["my libs/b"].extras == ("x",)


def test_poetry_constraints_groups_and_extras(read):
    text = """
        [tool.poetry.dependencies]
        python = "~3.9"
        six = "^1.15"
        idna = {version = "~3.4", optional = true}
        numpy = [{version = "1.21.*", python = "<3.10"}, {version = ">=2", python = ">=3.10"}]
        helper = {path = "lib", develop = true}
        [tool.poetry.extras]
        web = ["idna"]
        [tool.poetry.dev-dependencies]
        pytest = "*"
        [tool.poetry.group.docs]
        optional = true
        dependencies.sphinx = "7.0"
    """
    files = {"pyproject.toml": text, "lib/setup.py": ""}
    spec = read(files)
    numpy = {'numpy==1.21.*; python_version < "3.10"', 'numpy>=2; python_version >= "3.10"'}
    assert set(spec.pypi) == {"six<2.0,>=1.15", "pytest", *numpy}
    assert (spec.conda[0], set(spec.sources)) == ("python=3.9", {".", "lib"})
    chosen = read(files, extras=("web",), groups=("docs",)).pypi
    assert set(chosen) == {"six<2.0,>=1.15", "idna<3.5,>=3.4", "sphinx==7.0", *numpy}


def test_pipfile_entries(read):
    text = f"""
        [packages]
        six = "*"
        urllib3 = {{version = ">=2", extras = ["socks"]}}
        pywin32 = {{version = "*", sys_platform = "== 'win32'"}}
        tool = {{git = "{HOST}/tool.git", ref = "v1"}}
        mine = {{path = ".", editable = true}}
        [dev-packages]
        pytest = "*"
        [requires]
        python_version = "3.8"
    """
    spec = read({"Pipfile": text, "setup.py": ""})
    assert spec.pypi == ("six", "urllib3[socks]>=2", 'pywin32; sys_platform == "win32"')
    assert (spec.conda[0], list(spec.sources)) == ("python=3.8", [f"git+{HOST}/tool.git@v1", "."])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", "raise SystemExit('never run here')\nsetup(python_requires='>=3.6.*, <3.10')"),
        ("setup.cfg", "[options]\npython_requires = >=3.6, <3.10\n"),
    ],
)
def test_setup_is_not_run_to_be_read(read, name, text):
    spec = read({name: text}, extras=("plots",))
    assert (spec.conda[0], spec.sources["."].extras) == ("python=3.9", ("plots",))


@pytest.mark.parametrize(
    ("changed", "is_in_code", "is_stale"),
    [
        ("lib/a.py", True, False),
        ("lib/README.md", True, False),
        ("lib/.env", False, False),
        ("lib/fast.pyx", True, True),
        ("lib/needs.txt", True, True),
        ("lib/setup.py", True, True),
        ("lib/a.py", False, True),
    ],
)
def test_folder_is_stale_only_when_its_wheel_would_change(read, tmp_path, changed, is_in_code, is_stale):
    files = {
        "r.txt": "-e lib",
        "lib/setup.py": "open('needs.txt'), open('README.md')",
        changed: "open('needs.txt')",
    }
    code = (tmp_path,) if is_in_code else (tmp_path / "scripts",)
    before = read(files, code=code)
    assert before.sources["lib"].in_code == ("lib" if is_in_code else None)
    assert (read(files | {changed: "edited"}, code=code).digest != before.digest) == is_stale


def test_description_lists_packages_and_suggests_is_an_extra(read):
    text = "Package: paper\r\nDepends: R (>= 4.1), stats\r\n"
    text += "Imports:\r\n  data.table (>= 1.14-2),\r\n\tR6,\r\nSuggests: knitr\r\n"
    wanted = ["r-base", "r-base>=4.1", "r-data.table>=1.14_2", "r-r6"]
    assert without_shell(read({"DESCRIPTION": text.encode()})) == [*wanted, "python=3.12"]
    assert "r-knitr" in read({"DESCRIPTION": text.encode()}, extras=("Suggests",)).conda


@pytest.mark.parametrize(
    "script",
    [
        f'install.packages("R6", repos = "{HOST}/#x")\ninstall.packages(pkgs = \'glue\') # install.packages("no")',
        'install.packages(c("R6",\n  "glue", "stats"), dependencies = c("Imports"))',
        'wanted <- c("R6", "glue")\ninstall.packages(setdiff(wanted, rownames(installed.packages())))',
        'wanted = c("R6", "glue")\nfor (p in wanted) if (!require(p)) install.packages(p)',
        'all <- c("R6", "glue")\nnew <- all[!(all %in% installed.packages())]\ninstall.packages(new)',
        "pacman::p_load(R6, glue)",
    ],
)
def test_install_script_is_read_without_running_it(read, script):
    assert without_shell(read({"install.R": script}))[:-1] == ["r-base", "r-recommended", "r-r6", "r-glue"]


def test_install_script_keeps_versions_and_refuses_what_it_cannot_tell(read):
    files = {
        "install.R": 'remotes::install_version("MASS", version = "7.3-60")',
        "runtime.txt": "r-4.3-2024-01-01",
    }
    assert {"r-base=4.3", "r-mass==7.3_60"} <= set(read(files).conda)
    with pytest.raises(InputError, match=r"install\.R:2: which packages install\.packages\(\) installs"):
        read({"install.R": '\ninstall.packages(readLines("list.txt"))'})


@pytest.mark.parametrize(("python", "abi"), [("3.7.12", "cp37m"), ("3.8.1", "cp38"), ("3.14.0rc1", "cp314")])
def test_each_python_takes_the_wheels_of_its_abi(python, abi):
    assert wheel_tags(python, "linux-64")[0].abi == abi


def test_a_folder_is_taken_from_the_projects_top_if_none_lies_beside_the_file(read):
    spec = read({"requirements/base.txt": "-e .\n", "setup.py": "import setuptools"})
    assert {key: source.in_code for key, source in spec.sources.items()} == {"..": "."}
