"""A reviewer runs only the beginning of a training that has no segments."""

from pathlib import Path

import pytest

from commands.segments.test_replay import outcome
from commands.segments.training import run_training
from support import open_run, sign_afresh, small_registry

SLOW_ON_ONE_THREAD = """
    import json, os, time
    for step in (1, 10, 100):
        if step == 100 and os.environ["MLPERF_THREADS"] == "1":
            time.sleep(600)
        print(json.dumps({"mlperf": "weights", "step": step, "digest": f"after-{step}"}), flush=True)
    open("model.pt", "w").write("weights")
"""


@pytest.mark.slow
def test_a_stopped_rerun_compares_the_weights_so_far(tmp_path, replay):
    folder = small_registry(tmp_path / "plain", SLOW_ON_ONE_THREAD, deterministic=["model.pt"])
    run = Path(run_training(folder).ok().json["runs"][0]["path"])
    assert len(open_run(run).report.weights) == 3
    assert outcome(replay(run, "--first", "5m"))[:2] == (0, "identical")  # it ended in time
    stopped = replay(run, "--first", "8s", "--threads", 1)
    assert outcome(stopped)[:2] == (0, "partial")
    reason = stopped.json["results"][0]["reason"]
    assert "up to training step 10, in 2 of the 3 digests" in reason
    assert "proves nothing of the later steps" in reason
    [events] = run.glob("logs/*.events.jsonl")
    events.write_text(events.read_text().replace('"after-10"', '"other"'))
    sign_afresh(run)
    differing = replay(run, "--first", "8s", "--threads", 1)
    assert (differing.code, differing.json["results"][0]["first_diverging_step"]) == (1, 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["soon"], "such as 90s"),
        (["0s"], "such as 90s"),
        (["5m"], "without stages"),
        (["5m", "--time-limit", 9], "drop"),
    ],
)
def test_a_beginning_that_cannot_be_compared_is_refused(long_run, replay, options, message):
    answer = replay(long_run, "--first", *options)
    assert (answer.code, message in answer.err) == (2, True), answer.err
