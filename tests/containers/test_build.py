"""An image is a pure function of its lock and code."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile

import pytest

from mlperf_harness.containers.builders import builder
from mlperf_harness.containers.engine import open_engine
from mlperf_harness.containers.layers import unpack_layer
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.image import Image
from mlperf_harness.formats.lock import Lock
from support import ROOT, copy_registry, edit_json, fresh_cache, mlperf, small_registry

RESNET = ("-w", "resnet-fashion-train")


def build(*arguments, **options):
    return mlperf("build", *arguments, "--format", "json", **options).ok().json["images"][0]


def test_a_build_from_an_empty_cache_gives_the_same_digest_in_any_folder_umask_and_zone(
    need_engine, tmp_path
):
    here = build(*RESNET, "--engine", need_engine("docker"))
    elsewhere = copy_registry(tmp_path / "anöther folder")
    variables = fresh_cache(tmp_path / "cache") | {"TZ": "Pacific/Kiritimati", "LC_ALL": "C"}
    there = build(
        *RESNET, "--registry", elsewhere, "--engine", need_engine("sandbox"), env=variables, umask=0o077
    )
    assert there["digest"] == here["digest"]
    assert (
        mlperf("cache", "prune", "--images", "--format", "json", env=variables).ok().json["freed_bytes"]
        > 2**30
    )


def test_editing_one_workload_changes_only_its_top_layer(tmp_path):
    registry = copy_registry(tmp_path)
    selection = ("--registry", registry, *RESNET, "-w", "anomaly-ae-train", "--format", "json")
    before = mlperf("build", *selection).ok().json["images"]
    with (tmp_path / "images/resnet_fashion_train/train.py").open("a") as file:
        file.write("# edited\n")
    after = mlperf("build", *selection).ok().json["images"]
    assert after[1] == before[1]
    assert after[0]["layers"][:2] == before[0]["layers"][:2] == before[1]["layers"][:2]
    assert after[0]["layers"][2] != before[0]["layers"][2]


def test_a_lock_that_expects_another_layer_is_refused(tmp_path):
    registry = small_registry(tmp_path, "")
    edit_json(
        registry / "lockfiles/environment.linux-64.json",
        lambda lock: lock.update(layers={1: "sha256:" + "0" * 64}),
    )
    answer = mlperf("build", "--registry", registry)
    assert (answer.code, "but the lock expects" in answer.err) == (1, True)


def test_a_package_with_other_bytes_than_its_lock_pins_is_refused(tmp_path):
    registry = small_registry(tmp_path, "")
    edit_json(
        registry / "lockfiles/environment.linux-64.json",
        lambda lock: lock["packages"][0].update(sha256="0" * 64),
    )
    answer = mlperf("build", "--registry", registry)
    assert (answer.code, f"should be {'0' * 64}" in answer.err) == (1, True)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    registry = small_registry(folder / "registry", f"print('hello from {folder.parent.name}', 6 * 7)")
    return build("--registry", registry, "--export", folder / "image.tar"), folder / "image.tar"


def test_skopeo_accepts_the_archive_in_both_formats(tool, exported, tmp_path):
    image, archive = exported
    # skopeo 1.9 unpacks an archive with its owners, which are root.
    skopeo = [*(["unshare", "--map-root-user"] if os.getuid() else []), tool("skopeo"), "--insecure-policy"]
    for kind in ("oci-archive", "docker-archive"):
        config = subprocess.check_output([*skopeo, "inspect", "--config", "--raw", f"{kind}:{archive}"])
        assert f"sha256:{hashlib.sha256(config).hexdigest()}" == image["digest"]
    subprocess.run([*skopeo, "copy", "-q", f"oci-archive:{archive}", f"dir:{tmp_path}"], check=True)
    assert len(json.loads((tmp_path / "manifest.json").read_text())["layers"]) == 3


def test_testcontainers_runs_what_docker_load_takes(tool, need_engine, exported, monkeypatch):
    need_engine("docker")
    monkeypatch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")  # its image cannot be pulled offline
    from testcontainers.core.container import DockerContainer

    image, archive = exported
    subprocess.run([tool("docker"), "load", "--quiet", "--input", archive], check=True)
    with DockerContainer(image["tag"], network_mode="none").with_command("python main.py") as container:
        assert container.get_wrapped_container().wait()["StatusCode"] == 0
        assert container.get_logs()[0].endswith(b" 42\n")
    subprocess.run(["docker", "rmi", image["tag"]], check=True)


@pytest.mark.parametrize(
    "entries",
    [
        [("../outside/file", tarfile.REGTYPE, "")],
        [("/outside/file", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, "../outside"), ("link/file", tarfile.REGTYPE, "")],
        [("hard", tarfile.LNKTYPE, "../outside/file")],
        [("device", tarfile.CHRTYPE, "")],
    ],
)
def test_a_strangers_layer_cannot_write_outside_its_root(tmp_path, entries):
    with tarfile.open(tmp_path / "layer", "w") as tar:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, target
            tar.addfile(entry, io.BytesIO())
    for folder in ("root", "outside"):
        (tmp_path / folder).mkdir()
    with pytest.raises(InputError):
        unpack_layer(tmp_path / "layer", tmp_path / "root")
    assert not list((tmp_path / "outside").iterdir())


def test_layer_format_1_still_builds_the_layers_of_a_stored_run():
    stored = ROOT / "tests/fixtures/0.1.0/command.zip"
    with zipfile.ZipFile(stored) as package:
        report = next(name for name in package.namelist() if name.endswith("/report.json"))
        image = json.loads(package.read(report))["image"]
        lock = Lock.model_validate_json(
            package.read(report.replace("report.json", "recipe/locks/linux-64.json"))
        )
    packages = builder(1).write_package_layer(lock, None)
    bytecode = builder(1).write_bytecode_layer(lock, packages, open_engine(os.environ["MLPERF_ENGINE"]))
    assert [packages, bytecode] == image["layers"][:2]
    assert Image("linux-64", tuple(image["layers"]), 1).digest == image["digest"]


def test_an_unknown_layer_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match="layer format 99, which this version cannot build"):
        builder(99)
