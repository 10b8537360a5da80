"""A damaged cache, a full disk, and several commands at once."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import COMMAND, SMALL_ENVIRONMENT, environment, fresh_cache, mlperf, read_json, small_registry

READER = """
    import this, sys
    open("seen", "w").write(open("/inputs/set/train/part").read() + open(this.__file__).read())
"""
SPLIT = (
    "import os; os.mkdir('/out/train'); open('/out/train/part', 'w').write(open('/inputs/set/raw').read())"
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("damage")
    steps = [{"name": "read", "command": "bash -c 'cd /out && python /opt/code/main.py'", "reads": ["train"]}]
    registry = small_registry(home / "registry", READER, steps=steps, datasets=["set"], profiles={"min": {}})
    (home / "raw").write_text("the data")
    (home / "split.py").write_text(SPLIT)
    (registry / "datasets.yaml").write_text("datasets: {set: {path: ../raw, prepare: ../split.py}}")
    mlperf("lock", "--registry", registry).ok()
    fresh_cache(home / "cache", "packages")
    return home


def run(home, **variables):
    options = ("--registry", "registry", "--format", "json")
    return mlperf("run", *options, cwd=home, env={"XDG_CACHE_HOME": home / "cache", **variables})


def result(answer):
    folder = Path(answer.ok().json["runs"][0]["path"])
    return read_json(folder / "report.json")["image"]["digest"], (folder / "outputs/seen").read_text()


@pytest.fixture(scope="module")
def four_at_once(home):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(run, [home] * 4))


def test_four_commands_share_one_cold_cache(home, four_at_once):
    assert len({result(answer) for answer in four_at_once}) == 1
    assert len({answer.json["runs"][0]["path"] for answer in four_at_once}) == 4
    assert sum("Compiling bytecode: done" in answer.err for answer in four_at_once) == 1
    mlperf("verify", home / "results").ok()


def damage(path):
    """The size and the modification time stay. It is a new file, since a package may be a hard link."""
    content, status = path.read_bytes(), path.stat()
    path.unlink()
    path.write_bytes(
        content[: len(content) // 2]
        + bytes([content[len(content) // 2] ^ 1])
        + content[len(content) // 2 + 1 :]
    )
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_everything_damaged_in_the_cache_is_named_and_replaced_before_use(need_engine, home, four_at_once):
    need_engine("sandbox")
    cache, lock = (
        home / "cache/mlperf-edu",
        read_json(SMALL_ENVIRONMENT / "lockfiles/environment.linux-64.json"),
    )
    package = min(lock["packages"], key=lambda package: package["bytes"])["sha256"]
    layer = lock["layers"]["1"].removeprefix("sha256:")
    for pattern in (f"unpacked/{layer}/**/python3.12/this.py", f"layers/{layer}", f"packages/{package}"):
        damage(next(cache.glob(pattern)))
    offline = run(home, MLPERF_CONDA_CHANNEL="http://127.0.0.1:9")
    assert (offline.code, "MLPERF_CONDA_CHANNEL" in offline.json["error"]["remedy"]) == (3, True)
    for cause in (
        "changed on disk",
        f"layers/{layer[:12]} is damaged",
        f"packages/{package[:12]} is damaged",
    ):
        assert cause in offline.err
    for pattern in ("prepared/*/root/train/part", f"data/{'?' * 64}"):
        damage(next(cache.glob(pattern)))
    mended = run(home)
    assert "The prepared copy of set is damaged" in mended.err
    assert "The cached file data/" in mended.err
    assert result(mended) == result(four_at_once[0])


@pytest.mark.parametrize("command", ["run", "package", "build"])
def test_a_full_disk_is_named_and_leaves_nothing_behind(
    need, tool, quick_registry, quick_run, tmp_path, command
):
    private = [tool("unshare"), "--mount", *([] if os.getuid() == 0 else ["--map-root-user"])]
    need(subprocess.run([*private, "true"]).returncode == 0, "a mount namespace, for a small disk")
    arguments = [quick_run] if command == "package" else ["--registry", quick_registry]
    arguments += ["--export", tmp_path / "image.tar"] if command == "build" else ["--output-dir", tmp_path]
    script = 'mount -t tmpfs -o size=16k tmpfs "$0" && "$@"; code=$?; ls -A "$0"; exit $code'
    finished = subprocess.run(
        [*private, "sh", "-c", script, tmp_path, *COMMAND, command, *arguments],
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 3, finished.stderr
    assert ("a result needs at least" if command == "run" else "No space left on device") in finished.stderr
    assert "Traceback" not in finished.stderr
    assert set(finished.stdout.split()) <= {".mlperf-results"}
