"""Dependencies that have no wheel on an index, and images that are not ours."""

import re
import subprocess
import tarfile
from pathlib import Path

import docker

from mlperf_harness.containers.builders import builder_key
from mlperf_harness.containers.parts import listing, parts_dir
from mlperf_harness.formats.lock import Lock
from mlperf_harness.host.files import read_model
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import discard
from mlperf_harness.host.store import PACKAGES
from support import environment, mlperf, read_json, run_folder, small_registry

C_PROJECT = {
    "setup.py": "from setuptools import Extension, setup\n"
    "setup(name='answer', version='1.0', ext_modules=[Extension('answer', ['answer.c'])])",
    "answer.c": """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "answer"};
PyMODINIT_FUNC PyInit_answer(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "value", 6 * 7);
    return made;
}""",
}
GIT_SETUP = """import os, setuptools
assert not os.path.exists({host_file!r}), "the build can see the host"
setuptools.setup(name="greeter", version="1.0", py_modules=["greeter"], extras_require={{"old": ["six==1.16.0"]}})
"""
SCRIPT = """
import answer, docopt, greeter, six
print(answer.value, docopt.__version__, greeter.WORD, six.__version__, file=open("used.txt", "w"))
"""


def write_files(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def commit(repository, files):
    write_files(repository, files)
    author = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    variables = environment(GIT_CONFIG_GLOBAL="/dev/null", **author)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Change"], ["rev-parse", "HEAD"]):
        answer = subprocess.check_output(["git", *arguments], cwd=repository, env=variables, text=True)
    return answer.strip()


def test_source_archives_and_commits_are_built_in_a_container_and_sealed(tmp_path, tool, seal, verdict):
    tool("git")
    repository = tmp_path / "greeter"
    setup = GIT_SETUP.format(host_file=str(repository))
    pinned = commit(repository, {"setup.py": setup, "greeter.py": "WORD = 'pinned'"})
    commit(repository, {"greeter.py": "WORD = 'later'"})
    requirements = f"""
        docopt==0.6.2  # has only a source distribution
        ./answer-1.0.tar.gz
        greeter[old] @ git+{repository.as_uri()}@{pinned}
        windows-only @ git+{tmp_path.as_uri()}/absent ; sys_platform == "win32"
    """
    folder = small_registry(
        tmp_path / "paper", SCRIPT, environment="requirements.txt", deterministic="used.txt"
    )
    (folder / "requirements.txt").write_text(requirements)
    with tarfile.open(folder / "answer-1.0.tar.gz", "w:gz") as archive:
        archive.add(write_files(tmp_path / "answer", C_PROJECT), "answer-1.0")

    path = Path(mlperf("lock", "--registry", folder, "--format", "json").ok().json["locks"][0]["path"])
    lock = read_model(Lock, path)
    built = {package.name: package for package in lock.packages if package.origin == "built"}
    assert built.keys() == {"answer", "docopt", "greeter"}
    assert built["greeter"].built_from == f"git commit {pinned}"
    assert "://" not in path.read_text()
    package = seal(folder).ok().json["path"]
    assert next(tmp_path.glob("results/*/outputs/used.txt")).read_text() == "42 0.6.2 pinned 1.16.0\n"

    for wheel in built.values():
        PACKAGES.remove(wheel.sha256)
        (folder / "lockfiles/built" / wheel.file).unlink()
    (cache_dir() / "derived" / f"{builder_key(2)}-{lock.digest.replace(':', '-')}").unlink()
    for entry in listing(lock.layer):
        if re.search(r"/(answer|docopt|greeter)-[^/]+/METADATA$", entry.path):
            discard(parts_dir() / entry.part)
    assert verdict(package) == "identical"
    assert all(PACKAGES.has(wheel.sha256) for wheel in built.values())
    assert "which is missing" in mlperf("lock", "--check", "--registry", folder).out


def test_existing_image_runs_by_digest_and_is_marked_so(tmp_path, need_engine, verdict, monkeypatch):
    monkeypatch.setenv("MLPERF_ENGINE", need_engine("docker"))
    script = "open('model.txt', 'w').write('weights')"
    base = small_registry(tmp_path / "base", script)
    [built] = mlperf("build", "--registry", base, "--format", "json").ok().json["images"]
    digest = docker.from_env().images.get(built["tag"]).id
    folder = small_registry(
        tmp_path / "paper", script, environment=None, image=digest, deterministic="model.txt"
    )
    mlperf("lock", "--check", "--registry", folder).ok()

    run = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
    image = read_json(run / "report.json")["image"]
    assert (image["origin"], image["digest"]) == ("existing", digest)
    package = ("package", run, "-o", tmp_path / "paper.zip")
    assert f"could not obtain {digest}" in mlperf(*package).err
    mlperf(*package, "--accept-unobtainable").ok()
    assert verdict(tmp_path / "paper.zip") == "identical"
