"""Requirements files, conda files and pyproject.toml, as tools and people write them."""

import re

import pytest

from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.registry.readers.request import SHELL, SpecRequest
from mlperf_harness.registry.specs import read_environment

A, B = "a" * 64, "b" * 64


@pytest.fixture
def read(tmp_path):
    def read(name, text, **others):
        for file, content in ({name: text} | others).items():
            (tmp_path / file).parent.mkdir(exist_ok=True)
            (tmp_path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_environment(SpecRequest(tmp_path / name)).specs["linux-64"]

    return read


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffnumpy==2.1\r\nrich[jupyter]>=13; python_version>"3"\r\n',
        "# Mine\n\n  rich [jupyter] >= 13 ; python_version > '3'  # nice\nnumpy == 2.1",
        '--prefer-binary\nnumpy\\\n  ==2.1\n## added by pip freeze:\nrich[jupyter]>=13;python_version>"3" \\',
    ],
)
def test_layout_of_a_requirements_file_changes_nothing(read, text):
    clean = read("clean.txt", 'numpy==2.1\nrich[jupyter]>=13; python_version > "3"\n')
    assert clean.pypi == ("numpy==2.1", 'rich[jupyter]>=13; python_version > "3"')
    assert read("requirements.txt", text).digest == clean.digest


def test_includes_are_relative_to_their_file_and_read_once(read):
    others = {"más/base file.txt": "numpy\n-c pins.txt\n-r base file.txt", "más/pins.txt": "numpy<3\nscipy<2"}
    spec = read("requirements.txt", '--requirement="más/base file.txt"\nrich', **others)
    assert (spec.pypi, spec.constraints) == (("numpy", "rich"), ("numpy<3", "scipy<2"))


def test_hashes_are_kept_and_make_a_lock_stale(read):
    spec = read(
        "requirements.txt", f"Foo_Bar==1 \\\n  --hash=sha256:{B} \\\n  --hash=sha256:{A}\n  # via x\n"
    )
    assert (spec.pypi, spec.hashes) == (("Foo_Bar==1",), {"foo-bar": (A, B)})
    assert spec.digest != read("requirements.txt", "Foo_Bar==1").digest


def test_commits_and_archives_are_sources(read, tmp_path):
    archive = tmp_path / "my tool-1.tar.gz"
    text = f"""-e git+https://example.org/a.git@v1#egg=a&subdirectory=python
b[fast] @ https://example.org/b.zip#sha256={A} ; os_name == "nt"
c @ {archive.as_uri()}
"""
    a, b, c = read("requirements.txt", text, **{archive.name: "bytes"}).sources.items()
    assert (a[0], a[1].subfolder) == ("git+https://example.org/a.git@v1", "python")
    assert (b[1].extras, b[1].hashes, b[1].marker) == (("fast",), (A,), 'os_name == "nt"')
    assert (c[0], c[1].content) == (str(archive), sha256_file(archive))


def test_conda_export_with_a_pip_section(read):
    text = """name: 2024
channels: [conda-forge, defaults]
dependencies:
  - python=3.11.9=hb806964_0_cpython
  - conda-forge::numpy
  - pip:
      - -r more.txt
      - rich==13.0
prefix: /somewhere
"""
    spec = read("environment.yml", text, **{"more.txt": "six"})
    assert spec.conda == ("python=3.11.9=hb806964_0_cpython", "numpy", *SHELL)
    assert spec.pypi == ("six", "rich==13.0")


def test_platforms_add_packages_and_the_shell_can_be_left_out(read, tmp_path):
    text = (
        "shell: false\ndependencies: [numpy]\nplatforms:\n  linux-64: [mkl]\n  linux-aarch64: [{pip: [six]}]"
    )
    assert read("environment.yml", text).conda == ("numpy", "mkl", "python=3.12")
    assert read_environment(SpecRequest(tmp_path / "environment.yml")).specs["linux-aarch64"].pypi == ("six",)
    read("environment.yml", "platforms: [osx-arm64, linux-64]")
    assert read_environment(SpecRequest(tmp_path / "environment.yml")).required == ("linux-64",)


def test_python_comes_from_the_project_or_its_version_file(read):
    text = '[project]\nrequires-python = ">=3.10,<3.12"\ndependencies = ["six"]\n[tool.uv]\npackage = false'
    spec = read("pyproject.toml", text)
    assert (spec.conda[0], spec.pypi) == ("python=3.11", ("six",))
    assert read("requirements.txt", "", **{".python-version": "3.10.4\r\n"}).conda[0] == "python=3.10"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.txt", "six\nnumpy=2.1", "r.txt:2: 'numpy=2.1' is not a requirement"),
        ("r.txt", "\n-r gone.txt", "r.txt:2: there is no file 'gone.txt'"),
        ("r.txt", "--no-index", "the option --no-index is not supported"),
        ("r.txt", "-e .", "the folder '.' has no pyproject.toml, setup.py or setup.cfg"),
        (
            "r.txt",
            "mine @ file:///home/me/mine",
            "'/home/me/mine' is not a wheel, a source archive or a folder",
        ),
        ("r.txt", "six==1 --hash=md5:12", "--hash takes `sha256:`"),
        ("r.txt", "six # café".encode("latin-1"), "Save it as UTF-8"),
        ("Dockerfile", "FROM python", "write `image: NAME@sha256:...`"),
        ("e.yml", "dependencies:\n- numpy\n- a[channel=b]", "e.yml:3: 'a[channel=b]' is not a conda package"),
        ("e.yml", "dependencies:\n- pip:\n  - six\n  - a b", "e.yml:4: 'a b' is not a requirement"),
        ("e.yml", "variables: {A: 1}", "Move them to `env`"),
        ("p.toml", "[tool.ruff]", "lists no dependencies"),
        ("p.toml", "[project]\ndependencies = 'six'", "project.dependencies: Input should be a valid list"),
        ("p.toml", "[project]\nrequires-python = '<3'", "only 3.7 to 3.14 can be used"),
        ("p.toml", "[tool.poetry.dependencies]\nsix = '^^1'", "Poetry's entry for six is not valid"),
        ("p.toml", "project.dependencies = ['A_b']\ntool.uv.sources.a-b.workspace = true", "Run `uv lock`"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_cause(read, name, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(name, text)
