"""A checkpoint that holds the path of its run's folder."""

import pickle
import zipfile

import pytest

from results.contents.files import compare_written


@pytest.mark.parametrize(
    ("folder", "epoch", "is_equal"),
    [
        ("/out/logs/2026-03-04_10-07-59/checkpoints", 1, True),
        ("/out/logs/2026-03-04_10-07-59/checkpoints", 2, False),
        ("/out/best/2026-03-04_10-00-01/checkpoints", 1, False),
    ],
)
def test_only_the_time_in_that_path_is_metadata(tmp_path, folder, epoch, is_equal):
    states = {"a": ("/out/logs/2026-03-04_10-00-01/checkpoints", 1), "b": (folder, epoch)}
    for name, state in states.items():
        with zipfile.ZipFile(tmp_path / name, "w") as file:
            file.writestr(zipfile.ZipInfo("archive/data.pkl"), pickle.dumps(state, 2))
    [output] = compare_written(tmp_path, *({"last.ckpt": (tmp_path / name).read_bytes()} for name in states))
    assert output.equal == is_equal
