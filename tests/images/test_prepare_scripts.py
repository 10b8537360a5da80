"""The scripts that split datasets. They need only numpy, so they run here on files that the test writes."""

import io
import json
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SHARD = ROOT / "registry/data/fashion-mnist-micro"


@pytest.fixture
def prepare(tmp_path_factory):
    def prepare(script, raw, **params):
        out, job = tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("job") / "job.json"
        settings = {"seed": 0, "threads": 1, "device": "cpu", "params": params, "enforced_memory_bytes": None}
        folders = {
            "datasets": {"data": str(raw)},
            "output": str(out),
            "earlier_outputs": "",
            "checkpoint": "",
        }
        job.write_text(json.dumps(settings | folders))
        variables = {"MLPERF_JOB": str(job), "PYTHONPATH": str(ROOT / "images")}
        subprocess.run([sys.executable, "-B", ROOT / "images/prepare" / script], env=variables, check=True)
        return {f"{path.parent.name}/{path.stem}": np.load(path) for path in out.glob("*/*")}

    return prepare


def test_idx_images_keep_their_labels_and_the_held_out_part_has_none(prepare):
    parts = prepare("idx_images.py", SHARD)
    assert set(parts) == {"train/images", "train/labels", "heldout/images", "labels/labels"}
    assert parts["train/images"].shape == (1536, 1, 28, 28)
    assert parts["heldout/images"].tobytes() == (SHARD / "t10k-images-idx3-ubyte").read_bytes()[16:]
    assert parts["labels/labels"].tobytes() == (SHARD / "t10k-labels-idx1-ubyte").read_bytes()[8:]


def test_anomaly_training_sees_only_the_normal_class(prepare):
    whole = prepare("idx_images.py", SHARD)
    parts = prepare("idx_images.py", SHARD, normal=5, anomalies=[0, 8])
    assert np.array_equal(parts["train/images"], whole["train/images"][whole["train/labels"] == 5])
    assert set(parts["labels/labels"]) == {0, 1, 2}
    for label, original in enumerate([5, 0, 8]):
        assert np.array_equal(
            parts["heldout/images"][parts["labels/labels"] == label],
            whole["heldout/images"][whole["labels/labels"] == original],
        )


def python2_pickle(images, fine_labels):
    """Opcode by opcode, since Python 3 cannot write the byte strings that Python 2's cPickle did."""

    def string(data):
        return b"T" + struct.pack("<i", len(data)) + data

    def integers(*values):
        return b"".join(b"J" + struct.pack("<i", value) for value in values)

    dtype = b"cnumpy\ndtype\n" + string(b"u1") + integers(0, 1) + b"\x87R"
    dtype += b"(" + integers(3) + string(b"|") + b"NNN" + integers(-1, -1, 0) + b"tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n"
    array += integers(0) + b"\x85" + string(b"b") + b"\x87R"
    array += (
        b"(" + integers(1, len(images), 3072) + b"\x86" + dtype + b"\x89" + string(images.tobytes()) + b"tb"
    )
    entries = {
        b"coarse_labels": b"](" + integers(*[19] * len(images)) + b"e",
        b"fine_labels": b"](" + integers(*fine_labels) + b"e",
        b"data": array,
    }
    return b"\x80\x02}(" + b"".join(string(key) + value for key, value in entries.items()) + b"u."


def test_cifar100_is_read_from_an_archive_in_upstreams_format(prepare, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(5, 3, 32, 32), dtype=np.uint8)
    members = {"train": python2_pickle(images[:3], [0, 99, 42]), "test": python2_pickle(images[3:], [7, 98])}
    with tarfile.open(tmp_path / "cifar-100-python.tar.gz", "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(f"cifar-100-python/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))

    parts = prepare("cifar100.py", tmp_path)
    assert np.array_equal(parts.pop("train/images"), images[:3])
    assert np.array_equal(parts.pop("heldout/images"), images[3:])
    assert {name: part.tolist() for name, part in parts.items()} == {
        "train/labels": [0, 99, 42],
        "labels/labels": [7, 98],
    }


def test_no_feature_depends_on_a_held_out_rating(prepare, tmp_path):
    rows = np.loadtxt(ROOT / "registry/data/ratings-synthetic/ratings.tsv", dtype=int)

    def split():
        np.savetxt(tmp_path / "u.data", rows, fmt="%d", delimiter="\t")
        return prepare("ratings.py", tmp_path)

    def changed(before, after):
        return {name for name in before if not np.array_equal(before[name], after[name])}

    original = split()
    assert np.array_equal(original["labels/labels"], rows[:500, 2] >= 4)
    rows[:500, 2] = 6 - rows[:500, 2]
    other_stars = split()
    assert changed(original, other_stars) == {"labels/labels"}
    rows[:500, 0] = 900  # a user whom training has never seen
    other_user = split()
    assert changed(other_stars, other_user) == {"heldout/ids", "heldout/counts"}
    assert not other_user["heldout/counts"][:, 0].any()


def test_the_bundled_ratings_are_what_their_script_prints():
    printed = subprocess.check_output([sys.executable, ROOT / "registry/data/ratings-synthetic.py"])
    assert printed == (ROOT / "registry/data/ratings-synthetic/ratings.tsv").read_bytes()
