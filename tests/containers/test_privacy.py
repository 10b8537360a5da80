"""A container learns nothing of the host's network, and no log holds the cache's path."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.containers.privacy import STAND_IN, Redactor, visible_names
from mlperf_harness.host.home import cache_dir
from support import run_folder, small_registry

NOSY = """
    import glob, json, os, sys, time

    def content(path):
        try:
            return open(path, errors="replace").read()
        except OSError:
            return ""

    for name in ("hosts", "resolv.conf"):
        open(name, "w").write(content(f"/etc/{name}"))
    for part in ("mountinfo", "mounts", "cgroup", "cmdline", "environ", "maps"):
        for path in glob.glob(f"/proc/[0-9]*/{part}"):
            print(content(path), json.dumps(content(path)), sep="\\n")
    [mount] = [line for line in open("/proc/self/mountinfo") if line.split()[4] == "/job"]
    for letter in mount:
        os.write(2, letter.encode())
        time.sleep(0.002)
"""


@pytest.mark.parametrize("name", ["docker", pytest.param("podman", marks=pytest.mark.slow), "sandbox"])
def test_no_engine_gives_away_the_hosts_network_files_or_the_caches_path(
    name, request, need_engine, tmp_path
):
    variables = request.getfixturevalue("podman")[1] if name == "podman" else {}
    engine = "docker" if name == "podman" else need_engine(name)
    options = ("--registry", small_registry(tmp_path / "r", NOSY), "--output-dir", tmp_path / "results")
    # The kernel shows where a link leads, which is then not the path that the user gave.
    (tmp_path / "link").symlink_to(cache_dir().parent)
    run = run_folder(*options, "--engine", engine, env=variables | {"XDG_CACHE_HOME": tmp_path / "link"})

    assert (run / "outputs/resolv.conf").read_text() == ""
    assert (run / "outputs/hosts").read_text() == "127.0.0.1 localhost mlperf\n::1 localhost\n"
    for log in ("run.stdout.log", "run.stderr.log"):
        text = (run / "logs" / log).read_text()
        assert " /host/scratch/" in text
        assert f"{cache_dir().resolve().parent.name}/mlperf-edu" not in text
        assert str(tmp_path) not in text
        assert (
            not variables
            or str(Path(variables["DOCKER_HOST"].removeprefix("unix://")).parent / "root") not in text
        )


@pytest.mark.parametrize(
    ("mount", "others"),
    [
        ("", set()),
        ("2 1 8:2 / /users rw - ext4 /dev/sda2 rw", {"/ann lee/.cache"}),
        ("2 1 8:2 /@home /users rw shared:1 - btrfs /dev/sda2 rw", {"/@home/ann lee/.cache"}),
        (r"2 1 0:9 / /users/ann\040lee rw - nfs4 files:/export/ann rw", {"files:/export/ann"}),
    ],
)
def test_the_path_is_known_as_a_container_sees_it_on_a_home_disk_or_server(mount, others):
    table = f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}".strip()
    assert visible_names(Path("/users/ann lee/.cache"), table) == {"/users/ann lee/.cache", *others}


SECRETS = [b"/home/ann/.cache", b"/ann/.cache", b"/home/ann/.cache/more"]


@given(st.lists(st.sampled_from([*SECRETS, b"/home", b"/ann", b"/mo", b"/", b"\n", b"x"])), st.data())
def test_where_a_stream_is_cut_makes_no_difference(words, data):
    text = expected = b"".join(words)
    for secret in sorted(SECRETS, key=len, reverse=True):
        expected = expected.replace(secret, STAND_IN)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    written = []
    redactor = Redactor(SECRETS, written.append)
    for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        redactor.write(text[start:end])
    redactor.flush()
    assert b"".join(written) == expected
