"""A folder of too many files to list is pinned by the hash of its tar, and is as safe as any dataset."""

import hashlib
import io
import json
import shutil
import tarfile

import pytest

from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import DataLock
from mlperf_harness.host.files import read_model
from mlperf_harness.host.folders import cached_folder, pin_folder, pin_members, tar_members
from mlperf_harness.host.scratch import discard
from mlperf_harness.host.store import DATA
from support import mlperf, read_json, run_folder, small_registry

COUNT = limits.LISTED_FILES + 1
TOTAL = f"{COUNT} {sum(range(COUNT))}"
READS = """
    import glob
    numbers = [int(open(name).read().split()[-1]) for name in glob.glob("photos/*/*.txt")]
    open("total", "w").write(f"{len(numbers)} {sum(numbers)}")
"""


def experiment(tmp_path, script=READS, outputs=("total",), extra=(), **dataset):
    registry = small_registry(tmp_path / "r", script, datasets=["photos"], deterministic=list(outputs))
    for name in [*(f"class é{n % 3}/{n}.txt" for n in range(COUNT)), *extra, ".hidden"]:
        (registry / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        number = name.rpartition("/")[2].removesuffix(".txt")
        (registry / "photos" / name).write_text(f"a record of {tmp_path} with the number {number}")
    (registry / "datasets.yaml").write_text(
        json.dumps({"datasets": {"photos": {"path": "photos", **dataset}}})
    )
    mlperf("lock", "--registry", registry).ok()
    [pin] = read_model(DataLock, registry / "lockfiles/photos.data.json").files
    return registry, pin


def forget(pin):
    discard(cached_folder(pin).parent)
    DATA.remove(pin.sha256)


def test_the_lock_and_report_hold_one_hash_and_the_step_sees_every_file(engine, tmp_path):
    script = (
        READS
        + "    import os; assert not os.access('photos', os.W_OK) and len(os.listdir('/inputs/photos')) == 3"
    )
    registry, pin = experiment(tmp_path, script, writable=False)
    run = run_folder("--registry", registry, "--engine", engine, "--output-dir", tmp_path / "out")
    assert [path.name for path in (run / "outputs").iterdir()] == ["total"]
    assert (run / "outputs/total").read_text() == TOTAL

    expected = io.BytesIO()
    for path in sorted((registry / "photos").glob("*/*"), key=lambda path: path.parts):
        entry = tarfile.TarInfo(str(path.relative_to(registry / "photos")))
        entry.size = path.stat().st_size
        expected.write(entry.tobuf(tarfile.GNU_FORMAT) + path.read_bytes() + bytes(-entry.size % 512))
    [recorded] = read_json(run / "report.json")["datasets"][0]["files"]
    assert recorded["sha256"] == pin.sha256 == hashlib.sha256(expected.getvalue() + bytes(1024)).hexdigest()
    assert pin.folder.files == COUNT
    forget(pin)


def test_an_edit_of_the_folder_is_refused_and_one_of_the_cache_is_mended(tmp_path):
    registry, pin = experiment(tmp_path)
    options = ("run", "--registry", registry, "--output-dir", tmp_path / "out")
    mlperf(*options).ok()
    cached = cached_folder(pin) / "class é1/1.txt"
    cached.chmod(0o644)
    cached.write_text(cached.read_text()[:-1] + "7")
    assert "The cached copy of photos is damaged" in mlperf(*options).ok().err
    assert [path.read_text() for path in tmp_path.glob("out/*/outputs/total")] == [TOTAL] * 2

    shutil.copyfile(registry / "photos/class é2/2.txt", registry / "photos/class é1/1.txt")
    assert "photos has changed since it was pinned" in mlperf(*options).err
    forget(pin)


@pytest.mark.slow
def test_a_package_carries_it_and_a_copy_or_a_model_in_it_is_still_named(tmp_path):
    script = READS + "    import shutil; shutil.copy('photos/class é1/1.txt', 'copy')"
    registry, pin = experiment(tmp_path, script, ["total", "copy"], ["best.pt"], redistributable=True)
    run = run_folder("--registry", registry, "--output-dir", tmp_path / "out")
    mlperf("package", run, "-o", tmp_path / "p.zip").ok()
    forget(pin)
    [result] = mlperf("reproduce", "p.zip", "--format", "json", cwd=tmp_path).ok().json["results"]
    assert result["verdict"] == "identical"
    assert "copy is a copy of the data photos/class é1/1.txt" in str(result["notes"])
    assert "photos/best.pt (dataset photos)" in str(result["notes"])
    forget(pin)


@pytest.mark.slow
def test_private_data_stays_out_of_a_package_and_a_reviewer_can_bring_the_folder(tmp_path):
    script = READS + "    import shutil; shutil.copy('photos/class é1/1.txt', 'copy')"
    registry, pin = experiment(tmp_path, script, ["total", "copy"])
    run = run_folder("--registry", registry, "--output-dir", tmp_path / "out")
    packaged = mlperf("package", run, "-o", tmp_path / "p.zip", "--accept-unobtainable").ok()
    assert "it is a copy of the dataset photos" in packaged.out + packaged.err
    forget(pin)
    assert "Put a copy at DIR/photos/," in mlperf("reproduce", "p.zip", cwd=tmp_path).err
    answer = mlperf("reproduce", "p.zip", "--mirror", registry, "--format", "json", cwd=tmp_path)
    assert answer.ok().json["results"][0]["verdict"] == "identical"
    forget(pin)


@pytest.mark.parametrize(
    ("name", "kind"), [("../x", tarfile.REGTYPE), ("/x", tarfile.REGTYPE), ("x", tarfile.SYMTYPE)]
)
def test_a_tar_can_write_only_plain_files_inside_its_folder(tmp_path, name, kind):
    with tarfile.open(tmp_path / "tar", "w") as tar:
        entry = tarfile.TarInfo(name)
        entry.type = kind
        tar.addfile(entry)
    with pytest.raises(InputError):
        pin_members(tar_members(tmp_path / "tar"), copy=tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["tar"]


def test_a_folder_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DATASET_FILES", 2)
    for name in "abc":
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="more than the limit of 2 files"):
        pin_folder(tmp_path)
