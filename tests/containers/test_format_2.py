"""Layer format 2: an ordinary Linux, made of packages that are stored once."""

import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import docker
import pytest

import mlperf_harness
from mlperf_harness.containers.docker import DockerEngine
from mlperf_harness.containers.engine import Container
from mlperf_harness.containers.packages import with_layer
from mlperf_harness.containers.parts import listing, parts_dir
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.containers.unpacked import unpacked
from mlperf_harness.execution.build import build_plan
from mlperf_harness.execution.cluster.incoming import Inspector
from mlperf_harness.formats.lock import Lock, Package
from mlperf_harness.formats.report import Observation
from mlperf_harness.formats.workloads import Limits
from mlperf_harness.host.files import read_model
from mlperf_harness.host.hashing import copy_file
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import remove_tree, scratch
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload
from support import fresh_cache, mlperf, open_run, read_json, run_folder, small_registry

LOCK = "lockfiles/environment.linux-64.json"
PROBE = """
    import codecs, grp, json, locale, os, pwd, socket, subprocess, tempfile, time

    def shell(command):
        return subprocess.check_output(command, shell=True, text=True).strip()

    def in_locale(name):
        locale.setlocale(locale.LC_ALL, name)
        number = locale.format_string("%.1f", 1234.5, grouping=True)
        return [time.strftime("%A", time.gmtime(0)), number, "".join(sorted("bAaB", key=locale.strxfrm))]

    seen = {
        "hour": time.localtime(1719835200).tm_hour,
        "hour in Tokyo": shell("TZ=Asia/Tokyo date -d @1719835200 +%H"),
        "encoding": shell("locale charmap"),
        "locales": [in_locale(name) for name in ("en_US.UTF-8", "de_DE.utf8", "C.UTF-8")],
        "latin-1": shell("printf é | iconv -f utf-8 -t latin1 | wc -c"),
        "temporary": [tempfile.mkstemp(dir=folder)[0] > 0 for folder in ("/tmp", "/var/tmp", "/dev/shm")],
        "user": [pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(os.getgid()).gr_name, shell("whoami")],
        "host": socket.gethostbyname(socket.gethostname()),
        "machine": shell("hostname; hostname -i; arch").split(),
        "compiled": os.path.exists(socket.__cached__),
        "variables": [os.environ.get(name) for name in ("TOOL_HOME", "TOOL_MODE", "TOOL_NOTE", "TOOL_RAN_ON")],
    }
    json.dump(seen, open("seen.json", "w"))
"""
ORDINARY = {
    "hour": 14,
    "hour in Tokyo": "21",
    "encoding": "UTF-8",
    "locales": [
        ["Thursday", "1,234.5", "aAbB"],
        ["Donnerstag", "1.234,5", "aAbB"],
        ["Thursday", "1234.5", "ABab"],
    ],
    "latin-1": "1",
    "temporary": [True] * 3,
    "user": ["mlperf"] * 3,
    "host": "127.0.0.1",
    "machine": ["mlperf", "127.0.0.1", "x86_64"],
    "compiled": True,
    "variables": ["/opt/env/tool", "the author's", "it's $HOME", "mlperf"],
}
ENTRY = {"env": {"TZ": "Europe/Berlin", "TOOL_MODE": "the author's"}, "deterministic": ["seen.json"]}
TOOL = {
    "tool.py": "ANSWER = 42\n",
    "tool-1.data/data/etc/conda/env_vars.d/tool.json": json.dumps({"TOOL_NOTE": "it's $HOME"}),
    "tool-1.data/data/etc/conda/activate.d/tool.sh": (
        "echo activating\nexport TOOL_HOME=$CONDA_PREFIX/tool TOOL_MODE=default TOOL_RAN_ON=$(uname -n)\n"
    ),
}


def registry_with(folder, wheels, script=PROBE):
    """The small environment in layer format 2, with a wheel made of each set of files."""
    small_registry(folder, script, **ENTRY)
    lock = read_model(Lock, folder / LOCK)
    (folder / "lockfiles/built").mkdir()
    for number, files in enumerate(wheels):
        path = folder / f"lockfiles/built/tool{number}-1-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for name, text in files.items():
                wheel.writestr(zipfile.ZipInfo(name), text)
        with scratch() as work:
            PACKAGES.add(work / "wheel", digest := copy_file(path, work / "wheel"))
        pin = {"file": path.name, "sha256": digest.sha256, "bytes": digest.bytes}
        package = Package(name=f"tool{number}", version="1", origin="built", **pin)
        lock = lock.replace(packages=(*lock.packages, package))
    (folder / LOCK).write_bytes(with_layer(lock.replace(layers={}), 2).to_json())
    return folder


def built(registry, *options, **more):
    return mlperf("build", "--registry", registry, *options, "--format", "json", **more).ok()


def test_the_formats_bytes_never_change(tmp_path):
    [image] = built(registry_with(tmp_path, [TOOL], script="")).json["images"]
    assert image["digest"] == "sha256:891351dc2cf8ee9674afb2921c291658c5e8a436294b969de10f4e8d4098e1a9"


def test_a_changed_builder_takes_nothing_from_the_cache(tmp_path, monkeypatch):
    """Whoever changes the builder must see the digest that an empty cache would give to others."""
    lock = read_model(Lock, registry_with(tmp_path / "r", [TOOL]) / LOCK)
    lock = lock.replace(packages=lock.packages[-1:], layers={})
    before = with_layer(lock, 2).layer
    shutil.copytree(Path(mlperf_harness.__file__).parent, tmp_path / "harness/mlperf_harness")
    (tmp_path / "images").symlink_to(bundled_dir() / "images")
    source = tmp_path / "harness/mlperf_harness/containers/package_layer_2.py"
    source.write_text(source.read_text().replace("etc/conda/test-files", "etc/conda/activate.d"))
    script = "import sys; from mlperf_harness.containers.packages import *;"
    script += "print(package_layer(Lock.model_validate_json(sys.argv[1]), None, 2))"
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "harness"))
    after = subprocess.check_output([sys.executable, "-P", "-c", script, lock.to_json()], text=True).strip()
    lost = {entry.path for entry in listing(before)} - {entry.path for entry in listing(after)}
    assert lost == {"opt/env/etc/conda/activate.d/tool.sh"}


@pytest.mark.parametrize("name", ["docker", pytest.param("podman", marks=pytest.mark.slow), "sandbox"])
def test_a_script_finds_an_ordinary_linux_under_every_engine(name, request, need_engine, tmp_path):
    variables = request.getfixturevalue("podman")[1] if name == "podman" else {}
    registry = registry_with(tmp_path / "r", [TOOL])
    engine = "docker" if name == "podman" else need_engine(name)
    run = run_folder(
        "--registry", registry, "--engine", engine, "--output-dir", tmp_path / "out", env=variables
    )
    assert read_json(run / "outputs/seen.json") == ORDINARY

    # Grading and a cluster's submitter each work out the image's digest for themselves.
    opened = open_run(run)
    fields = {name: getattr(opened.report, name) for name in Observation.model_fields if "host" not in name}
    Inspector().check(
        opened.recipe, run / "recipe", Observation(host=opened.report.machine.hosts[0], **fields)
    )
    mlperf("package", run, "-o", tmp_path / "p.zip").ok()
    mlperf("grade", tmp_path / "p.zip", "--registry", registry).ok()


def unique_wheel(tmp_path):
    return {"extra.py": f"ORIGIN = {str(tmp_path)!r}, {os.urandom(8).hex()!r}\n"}


def test_one_more_package_is_all_that_is_unpacked_compiled_or_stored(engine, tmp_path):
    [first] = built(registry_with(tmp_path / "first", [TOOL]), "--engine", engine).json["images"]
    registry = registry_with(tmp_path / "second", [TOOL, unique_wheel(tmp_path)])
    [second] = built(registry, "--engine", engine).json["images"]
    if engine == "docker":
        held = docker.from_env().images.list("localhost/mlperf-edu")
        assert not any(second["layers"][0] in image.attrs["RootFS"]["Layers"] for image in held)

    def files(image, layer):
        root, entries = unpacked(image["layers"][layer]), listing(image["layers"][layer])
        return {(entry.path, (root / entry.path).stat().st_ino) for entry in entries if entry.kind == "file"}

    added = [path for layer in (0, 1) for path, _ in files(second, layer) - files(first, layer)]
    site = "opt/env/lib/python3.12/site-packages"
    assert added == [f"{site}/extra.py", f"opt/bytecode/{site}/extra.cpython-312.pyc"]


@pytest.mark.parametrize("name", [pytest.param("docker", marks=pytest.mark.slow), "sandbox"])
def test_a_shared_file_that_is_edited_in_place_is_replaced_before_use(name, need_engine, tmp_path):
    engine = need_engine(name)
    wheel = unique_wheel(tmp_path)
    script = "import extra; open('seen.json', 'w').write(open(extra.__file__).read())"
    registry = registry_with(tmp_path / "r", [wheel], script)
    [image] = built(registry, "--engine", engine).json["images"]
    [entry] = [entry for entry in listing(image["layers"][0]) if entry.path.endswith("/extra.py")]
    stored = parts_dir() / entry.source
    status = stored.stat()
    stored.write_text(wheel["extra.py"].replace("ORIGIN", "EDITED"))
    os.utime(stored, ns=(status.st_atime_ns, status.st_mtime_ns))

    answer = mlperf("run", "--registry", registry, "--engine", engine, "--output-dir", tmp_path / "out").ok()
    assert "extra.py is damaged" in answer.err
    assert next(tmp_path.glob("out/*/outputs/seen.json")).read_text() == wheel["extra.py"]


@pytest.mark.slow
def test_a_daemon_that_cannot_mount_the_cache_loads_the_same_image(need_engine, tmp_path):
    need_engine("docker")
    engine = DockerEngine()
    engine.mounts_packages = False  # as under Docker Desktop
    image = build_plan(
        plan_workload(load_registry(registry_with(tmp_path, [TOOL])), "probe", "min"), engine
    ).image
    try:
        with scratch() as folder:
            lay_out(folder, {})
            command = ("python", "/opt/code/main.py")
            run_container(
                engine, Container(image, command, ENTRY["env"], "/out", folder, Limits()), "", folder, "x"
            )
            assert read_json(folder / "out/seen.json") == ORDINARY
    finally:
        tags = [replace(image, layers=image.layers[:count]).tag for count in (3, 2, 1)]
        subprocess.run(["docker", "rmi", *tags], capture_output=True)


@pytest.mark.slow
def test_an_exported_image_runs_by_itself_with_its_activation(need_engine, tool, tmp_path):
    need_engine("docker")
    registry = registry_with(tmp_path / "r", [TOOL])
    [image] = built(registry, "--export", tmp_path / "image.tar").json["images"]
    subprocess.run([tool("docker"), "load", "--quiet", "--input", tmp_path / "image.tar"], check=True)
    script = "import os, tool; print(tool.ANSWER, os.environ['TOOL_HOME'])"
    command = ["docker", "run", "--rm", "--network=none", image["tag"], "python", "-c", script]
    try:
        assert subprocess.check_output(command, text=True) == "42 /opt/env/tool\n"
    finally:
        subprocess.run(["docker", "rmi", image["tag"]], check=True)


@pytest.mark.slow
def test_a_packaged_image_reproduces_where_its_packages_cannot_be_fetched(engine, tmp_path):
    run = run_folder("--registry", registry_with(tmp_path / "r", [TOOL]), "--output-dir", tmp_path / "out")
    mlperf("package", run, "--with-image", "-o", tmp_path / "p.zip").ok()
    options = ("reproduce", tmp_path / "p.zip", "--engine", engine, "--format", "json")
    empty = partial(SimpleHTTPRequestHandler, directory=tmp_path / "no packages")
    with ThreadingHTTPServer(("127.0.0.1", 0), empty) as channel:
        threading.Thread(target=channel.serve_forever, args=[0.05], daemon=True).start()
        address = f"http://127.0.0.1:{channel.server_port}"
        variables = fresh_cache(tmp_path / "cache") | {"MLPERF_CONDA_CHANNEL": address}
        refused = mlperf(*options, env=variables, cwd=tmp_path)
        trusted = mlperf(*options, "--trust-image", env=variables, cwd=tmp_path)
        channel.shutdown()
    assert (refused.code, "--trust-image" in refused.err) == (3, True)
    [result] = trusted.ok().json["results"]
    assert result["verdict"] == "identical"
    assert "the author's own copy" in " ".join(result["notes"])
    mlperf("cache", "verify", env=variables).ok()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("packages", "command", "printed"),
    [
        (["python=3.8"], "python -c 'print(6 * 7)'", "42"),
        (
            ["python=3.10", {"pip": ["scipy"]}],
            "python -c 'import scipy.stats as s; print(s.norm.cdf(0))'",
            "0.5",
        ),
        (["python=3.12"], "bash -c 'which python'", "/opt/env/bin/python"),
        (["r-base"], "Rscript -e 'cat(stats::median(1:3))'", "2"),
    ],
    ids=["3.8", "3.10 with scipy", "3.12", "R"],
)
def test_two_builds_from_empty_caches_give_one_digest(need_engine, tmp_path, packages, command, printed):
    (tmp_path / "r").mkdir()
    (tmp_path / "r/environment.yml").write_text(
        json.dumps({"dependencies": packages, "platforms": ["linux-64"]})
    )
    workload = {"environment": "environment.yml", "command": command}
    (tmp_path / "r/workloads.yaml").write_text(json.dumps({"workloads": {"probe": workload}}))
    first = fresh_cache(tmp_path / "first")
    mlperf("lock", "--registry", tmp_path / "r", env=first).ok()
    assert list(read_json(tmp_path / "r" / LOCK)["layers"]) == ["2"]
    options = ("--registry", tmp_path / "r", "--output-dir", tmp_path / "out")
    runs = [run_folder(*options, "--engine", need_engine("docker"), env=first)]
    second = fresh_cache(tmp_path / "sécond") | {"TZ": "Pacific/Kiritimati", "LC_ALL": "C"}
    runs.append(run_folder(*options, "--engine", need_engine("sandbox"), env=second, umask=0o077))

    assert len({read_json(run / "report.json")["image"]["digest"] for run in runs}) == 1
    assert [(run / "logs/run.stdout.log").read_text().strip() for run in runs] == [printed] * 2
    for cache in ("first", "sécond"):
        remove_tree(tmp_path / cache)
