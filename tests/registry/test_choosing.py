"""Which versions and builds `lock` chooses. These are dry runs against the real indexes, which fetch nothing."""

import functools
import hashlib
import http.server
import socket
import struct
import threading
import zipfile
from datetime import date

import pytest

import mlperf_harness
from mlperf_harness.containers.indexes import index_files
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.lock import Package
from mlperf_harness.host.hashing import hash_file
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.registry.readers.request import PYTHONS
from mlperf_harness.registry.resolve.contents import system_packages
from mlperf_harness.registry.resolve.releases import pythons_as_of
from registry.authors_files import registry, wheel
from support import mlperf
from web import serving


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """The dry run's lock of linux-64, its versions by name, and its substitutions by what was asked."""
    monkeypatch.setattr("mlperf_harness.registry.resolve.registry.host_platform", lambda: "linux-64")

    def choose(conda, pip=(), as_of=None, **workload):
        text = f"dependencies: {[*conda, {'pip': list(pip)}]}\nplatforms: [linux-64]"
        registry(tmp_path, {"environment.yml": text}, **workload)
        [lock] = mlperf_harness.lock(registry=tmp_path, dry_run=True, as_of=as_of).locks
        assert not (tmp_path / "lockfiles").exists()
        versions = {package.name: package.version for package in lock.packages}
        return lock, versions, {note.asked: note.used for note in lock.substitutions}

    return choose


def test_cuda_wheel_of_torch_becomes_the_cpu_build_and_the_other_pins_stay(choose):
    frozen = [
        "torch==2.5.1+cu121",
        "torchvision==0.20.1+cu121",
        "nvidia-cublas-cu12==12.1.3.1",
        "numpy==1.26.4",
    ]
    lock, versions, notes = choose([], frozen)
    assert (versions["pytorch"], versions["torchvision"], versions["numpy"]) == ("2.5.1", "0.20.1", "1.26.4")
    assert len(versions) == len(lock.packages), "a project is there both from conda-forge and as a wheel"
    assert not [name for name in versions if name.startswith(("nvidia", "cuda", "triton")) or name == "torch"]
    assert notes["torch==2.5.1+cu121"] == "conda-forge's CPU build of 2.5.1"
    assert notes["nvidia-cublas-cu12"] is None


def test_hashes_of_cuda_wheels_do_not_matter_to_a_cpu_build(choose):
    versions = choose([], ["torch==2.4.1", f"nvidia-nvjitlink-cu12==12.6.85 --hash=sha256:{'0' * 64}"])[1]
    assert versions["pytorch"] == "2.4.1"


def test_authors_own_torch_wheel_can_be_kept_and_a_dry_run_gives_its_size(choose):
    lock, versions, notes = choose([], ["torch==2.5.1"], torch_build="original")
    assert (versions["torch"], notes) == ("2.5.1", {})
    assert sum(package.bytes for package in lock.packages) > 2 * 2**30


def test_gpu_gets_a_second_lock_with_the_wheel_of_torch(tmp_path):
    registry(tmp_path, {"environment.yml": "platforms: {linux-64: [pip: [torch==2.5.1]]}"})
    locks = mlperf_harness.lock(registry=tmp_path, dry_run=True, device="cuda").locks
    found = {lock.path.name: {p.name for p in lock.packages} & {"torch", "pytorch"} for lock in locks}
    assert found == {"environment.linux-64.json": {"pytorch"}, "environment.gpu.linux-64.json": {"torch"}}


def test_torch_without_a_cpu_build_says_its_size(choose):
    _, versions, notes = choose([], ["torch==2.2.2+cu118"])
    assert versions["torch"] == "2.2.2"
    assert notes["torch==2.2.2+cu118"] == "PyPI's torch 2.2.2, which with CUDA is a download of 2.5 GiB"


@pytest.fixture
def extra_index(tmp_path, monkeypatch):
    """Serve wheels of our own making as an extra index."""
    root = tmp_path / "index"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)

    def serve(name, version):
        file = wheel(root / name, name, version)
        link = f"{file.name.replace('+', '%2B')}#sha256={hashlib.sha256(file.read_bytes()).hexdigest()}"
        (root / name / "index.html").write_text(f'<a href="{link}">{file.name}</a>')

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLPERF_PYPI_EXTRA_INDEX", f"http://127.0.0.1:{server.server_port}/")
        yield serve
        server.shutdown()


def test_cpu_wheel_comes_from_a_configured_index_when_conda_forge_has_none(choose, extra_index):
    extra_index("torch", "2.2.2+cpu")
    _, versions, _ = choose([], ["torch==2.2.2+cu118"])
    assert versions["torch"] == "2.2.2+cpu"
    assert not [name for name in versions if name.startswith("nvidia")]


@pytest.mark.slow
def test_wheel_of_an_extra_index_runs_and_the_lock_holds_no_address(tmp_path, extra_index):
    extra_index("lab-tool", "1.0")
    project = "project.dependencies = ['lab-tool', 'six==1.15.0']\ntool.uv.sources.lab-tool.index = 'lab'"
    folder = registry(tmp_path / "paper", {"pyproject.toml": project, "main.py": "import lab_tool"})
    refused = mlperf("lock", "--registry", folder, env={"MLPERF_PYPI_EXTRA_INDEX": None})
    assert "takes lab-tool from another index" in refused.err
    assert "A reviewer needs that index" in mlperf("lock", "--registry", folder).ok().err
    assert "127.0.0.1" not in (folder / "lockfiles/pyproject.linux-64.json").read_text()
    mlperf("run", "--registry", folder, "--output-dir", tmp_path / "results").ok()


def test_date_gives_the_packages_and_the_python_of_that_day(choose):
    lock, versions, _ = choose(["six"], ["numpy"], as_of="2023-06-01")
    assert (lock.python, versions["six"], versions["numpy"]) == ("3.11", "1.16.0", "1.24.3")
    assert lock.as_of == date(2023, 6, 1)


@pytest.mark.parametrize(
    ("day", "python"),
    [("2015-01-01", "3.7"), ("2020-01-01", "3.7"), ("2022-05-01", "3.10"), ("2026-06-01", "3.14")],
)
def test_python_of_a_day_has_been_out_for_half_a_year(day, python):
    assert pythons_as_of(PYTHONS, date.fromisoformat(day))[0] == python


@pytest.mark.parametrize(
    ("day", "cause"), [("06/01/2023", "is not a date"), ("2999-01-01", "is in the future")]
)
def test_day_that_cannot_be_meant_is_refused(tmp_path, day, cause):
    with pytest.raises(InputError, match=cause):
        mlperf_harness.lock(registry=registry(tmp_path, {"r.txt": ""}), as_of=day)


def test_open_python_moves_to_one_that_has_the_wheels(choose):
    lock, _, notes = choose([], ["numpy==1.17.4"])
    assert (lock.python, notes) == ("3.8", {"the default Python": "Python 3.8"})


def test_export_of_another_channel_and_system_keeps_its_versions(choose):
    export = ["libcxx=14.0.6=h848a8c0_0", "numpy=1.26.4=py311he598dae_0", "numpy-base=1.26.4=py311hfbfe69c_0"]
    export += ["python=3.11.9=hb885b13_0", "six=1.13.0=pyhd3eb1b0_1", "libffi=3.2.1=hd88cf55_4"]
    _, versions, notes = choose(export)
    assert [versions[name] for name in ("python", "numpy", "six")] == ["3.11.9", "1.26.4", "1.13.0"]
    assert notes["libcxx 14.0.6 h848a8c0_0"] is notes["numpy-base 1.26.4 py311hfbfe69c_0"] is None
    assert notes["libffi 3.2.1 hd88cf55_4"] == f"libffi {versions['libffi']}"


def test_release_that_pypi_has_deleted_comes_from_conda_forge(choose):
    _, versions, notes = choose(["python=3.10"], ["jaxlib==0.4.12"])
    assert (versions["jaxlib"], notes) == ("0.4.12", {"jaxlib==0.4.12": "conda-forge's build of it"})


def test_release_that_no_index_has_becomes_the_next_and_its_twin_follows(choose):
    _, versions, notes = choose(
        ["python=3.10"], ["jaxlib==0.4.17", "jax==0.4.17", "chex==0.1.5"], as_of="2023-10-04"
    )
    assert versions["jaxlib"] == versions["jax"] == "0.4.18"
    assert (notes["jaxlib==0.4.17"], notes["jax==0.4.17"]) == ("jaxlib 0.4.18", "jax 0.4.18")
    assert notes["chex==0.1.5"] == f"chex {versions['chex']}" == "chex 0.1.83"


@pytest.mark.parametrize("pin", ["six==1.14.7", f"jaxlib==0.4.17 --hash=sha256:{'0' * 64}"])
def test_a_slip_in_a_version_or_a_hash_gets_no_stand_in(choose, pin):
    with pytest.raises(CheckError, match="there is no version of"):
        choose(["python=3.10"], [pin])


def test_an_index_that_drops_a_connection_is_asked_again(monkeypatch):
    def page(request):
        if len(index.requests) == 1:
            request.connection.shutdown(socket.SHUT_RDWR)
        return 200, {"Content-Type": "text/html"}, b'<a href="/t-1.tar.gz">t-1.tar.gz</a>'

    with serving({"/simple/t/": page}) as index:
        monkeypatch.setenv("MLPERF_PYPI_INDEX", f"{index.url}/simple")
        assert ([file.version for file in index_files("t")], len(index.requests)) == (["1"], 2)


def test_conda_conflict_names_both_sides(choose):
    with pytest.raises(CheckError, match=r"python=3\.12 and numpy=1\.19 cannot be installed together"):
        choose(["python=3.12", "six", "numpy=1.19"])


def test_builds_for_avx2_are_not_passed_over(choose):
    assert choose(["_x86_64-microarch-level"])[1]["_x86_64-microarch-level"] == "3"


def shared_object(*needed):
    """The least ELF file that names some libraries: a header, two segments, their tags and their strings."""
    strings = b"\0" + b"".join(name.encode() + b"\0" for name in needed)
    tags = [(1, strings.index(name.encode())) for name in needed]
    strings_at = 176 + 16 * (len(tags) + 2)
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in [*tags, (5, strings_at), (0, 0)])
    size = strings_at + len(strings)
    header = (
        b"\x7fELF\2\1\1"
        + bytes(9)
        + struct.pack("<HHIQQQIHHHHHH", 3, 62, 1, 0, 64, 0, 0, 64, 56, 2, 64, 0, 0)
    )
    segments = struct.pack("<IIQQQQQQ", 1, 4, 0, 0, 0, size, size, 8)
    segments += struct.pack("<IIQQQQQQ", 2, 4, 176, 176, 176, len(dynamic), len(dynamic), 8)
    return header + segments + dynamic + strings


def test_system_libraries_are_those_that_a_wheel_links_to_and_does_not_carry(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with zipfile.ZipFile(file := tmp_path / "viewer-1-cp312-cp312-linux_x86_64.whl", "w") as archive:
        archive.writestr("viewer/core.so", shared_object("libGL.so.1", "libxcb.so.1", "libc.so.6"))
        archive.writestr("viewer.libs/libxcb.so.1", shared_object("libglib-2.0.so.0"))
        archive.writestr("viewer/script.so", "INPUT(-lc)")
    digest = hash_file(file)
    PACKAGES.add(file, digest)
    package = Package(
        name="viewer", version="1", origin="built", file=file.name, sha256=digest.sha256, bytes=1
    )
    assert system_packages([package]) == {"libgl": "viewer", "libglib": "viewer"}
