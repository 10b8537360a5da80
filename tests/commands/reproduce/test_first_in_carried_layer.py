"""A rerun that `--first` stops has no report, and must still say whose layer it ran in."""

import pytest

from support import fresh_cache, mlperf, run_folder, small_registry
from web import serving

SCRIPT = """
    import json, os, time
    print(json.dumps({"mlperf": "weights", "step": 1, "digest": "a"}), flush=True)
    time.sleep(600 * (os.environ["MLPERF_THREADS"] == "1"))
    open("model.pt", "w").write("weights")
"""


@pytest.mark.slow
def test_the_reviewer_is_told_only_if_the_layer_was_the_authors(tmp_path):
    registry = small_registry(tmp_path / "paper", SCRIPT, deterministic=["model.pt"])
    run = run_folder("--registry", registry, "--threads", 2, "--output-dir", tmp_path / "runs")
    mlperf("package", run, "--with-image", "-o", tmp_path / "p.zip").ok()
    command = ("reproduce", "p.zip", "--first", "5s", "--threads", 1, "--trust-image")
    assert "the author's own copy" not in mlperf(*command, cwd=tmp_path).ok().out
    with serving() as empty:
        variables = fresh_cache(tmp_path / "cache") | {"MLPERF_CONDA_CHANNEL": empty.url}
        carried = mlperf(*command, cwd=tmp_path, env=variables).ok().out
    assert ("partial" in carried, "the author's own copy" in carried) == (True, True)
