import os

import pytest

from support import mlperf, run_folder, small_registry


@pytest.mark.slow
def test_a_worker_is_sent_a_pinned_download_that_only_the_submitters_mirror_has(cluster, tmp_path):
    script = 'import urllib.request; urllib.request.urlretrieve("https://data.invalid/a", "saved")'
    (tmp_path / "mirror/data.invalid").mkdir(parents=True)
    (tmp_path / "mirror/data.invalid/a").write_bytes(rows := os.urandom(1000))
    options = ["--registry", small_registry(tmp_path / "project", script), "--mirror", tmp_path / "mirror"]
    options += ["--output-dir", tmp_path / "results"]
    refused = mlperf("run", *options, "--scheduler", cluster.address)
    assert (refused.code, "https://data.invalid/a: it is not pinned" in refused.err) == (1, True)
    run_folder(*options, "--allow-downloads")
    assert (run_folder(*options, "--scheduler", cluster.address) / "outputs/saved").read_bytes() == rows
