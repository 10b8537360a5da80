"""What an old notebook's kernel needs of the pinned machine."""

import pytest

from support import mlperf


@pytest.mark.slow
def test_an_old_libsodium_gets_the_device_that_it_insists_on(tmp_path):
    (tmp_path / "requirements.txt").write_text("pyzmq==22.3.0\n")
    (tmp_path / "main.py").write_text("import zmq; zmq.Context(); print('score: 0.5')")
    sealed = mlperf("seal", "--once", "--format", "json", "--", "python", "main.py", cwd=tmp_path).ok()
    assert sealed.json["metrics"][0]["value"] == 0.5
