"""A serial training, checked in parallel on real workers."""

from pathlib import Path

import pytest

from commands.reference.quick_suite import call
from commands.segments.training import SEGMENTS, make_training, run_training, sign_with_its_files
from mlperf_harness.trust.stages import Chain
from support import open_run


@pytest.mark.slow
def test_workers_replay_all_segments_at_once(cluster, tmp_path):
    run = run_training(make_training(tmp_path / "training")).ok().json["runs"][0]["path"]
    options = ["--scheduler", cluster.address, "--output-dir", tmp_path / "review", "--format=json"]
    [result] = call("reproduce", run, "--require=identical", *options).ok().json["results"]
    assert result["segments"][0]["equal"] == [1, 2, 3, 4, 5]
    rounds = Chain(open_run(Path(result["path"])).recipe).rounds()
    assert [[one.name for one in ready] for ready in rounds] == [["load"], SEGMENTS, ["score"]]


@pytest.mark.slow
def test_workers_name_the_segment_whose_weights_were_swapped(cluster, tmp_path):
    run = open_run(Path(run_training(make_training(tmp_path / "training")).ok().json["runs"][0]["path"]))
    (run.folder / "outputs/segments/train/3/ckpt/epoch-3").write_text("better weights")
    sign_with_its_files(run)
    options = ["--scheduler", cluster.address, "--output-dir", tmp_path / "review", "--format=json"]
    answer = call("reproduce", run.folder, "--segments", "2-3", *options)
    [result] = answer.json["results"]
    assert (answer.code, result["segments"][0]["differing"]) == (1, [3])
    assert "after train/3 (ckpt/epoch-3)" in result["reason"]
