"""Careless or edited results that once got a yes. Each is a real run, and is really rerun."""

import json
from pathlib import Path

import pytest

from commands.grade.forging import forge, score
from commands.reference.quick_suite import call
from mlperf_harness.commands.reproduction import limits
from support import copy_run, open_run, read_json, small_registry

ACCURACY = {"accuracy": {"scorer": "json", "file": "metrics.json", "key": "accuracy", "tolerance": 0.02}}
TRAIN = """
import json, time
open("weights.txt", "w").write("0.25 0.5")
json.dump({"accuracy": 0.924, "speed": 100}, open("metrics.json", "w"))
open("log.txt", "w").write(str(time.time()))
print(json.dumps({"mlperf": "begin", "span": "train"}))
print(json.dumps({"mlperf": "end", "span": "train", "seconds": 0.001, "items": 10}))
"""
SPEEDS = {
    "speed": {"scorer": "json", "file": "metrics.json", "key": "speed", "kind": "performance"},
    "rate": {"scorer": "rate", "key": "train", "kind": "performance"},
}


def run(folder, script, files=(), **entry):
    """The run's folder, whether or not it passed."""
    registry = small_registry(folder / "paper", script, **entry)
    for name, content in dict(files).items():
        (registry / name).write_text(content)
    if (registry / "datasets.yaml").exists():
        call("lock", "--registry", registry).ok()
    answer = call("run", "--registry", registry, "--output-dir", folder / "runs", "--format=json")
    (folder / "said.txt").write_text(answer.err)
    return Path(answer.json["runs"][0]["path"] or pytest.fail(answer.err))


@pytest.fixture
def reproduce(tmp_path):
    def reproduce(path, *options):
        answer = call("reproduce", path, *options, "--output-dir", tmp_path / "reruns", "--format=json")
        (answer.result,) = answer.json["results"]
        answer.outcome = (answer.result["verdict"], answer.result["rule"], answer.code)
        answer.notes = " ".join(answer.result["notes"])
        return answer

    return reproduce


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    return run(
        tmp_path_factory.mktemp("honest"), TRAIN, metrics=ACCURACY | SPEEDS, deterministic="weights.txt"
    )


@pytest.fixture
def copy(honest, tmp_path):
    return copy_run(honest, tmp_path)


def restate(folder, **values):
    path = folder / "outputs/metrics.json"
    path.write_text(json.dumps(read_json(path) | values))


def test_an_identical_verdict_counts_the_other_outputs_that_differ(reproduce, honest):
    answer = reproduce(honest)
    assert (answer.outcome, answer.result["other_outputs_differing"]) == (
        ("identical", "reproduce.bits", 0),
        1,
    )
    assert "1 other output differs: log.txt" in answer.notes


def test_outputs_that_are_empty_or_copied_are_no_evidence(reproduce, tmp_path):
    script = """
        import shutil
        open("empty.out", "w")
        shutil.copy("notes.txt", "code.out")
        shutil.copy("old.pt", "data.out")
    """
    data = {"notes.txt": "notes", "old.pt": "weights", "datasets.yaml": "datasets: {old: {path: old.pt}}"}
    folder = run(tmp_path, script, data, datasets="old", deterministic="*.out")
    answer = reproduce(folder, "--registry", tmp_path / "paper")
    assert answer.outcome == ("not-comparable", "reproduce.something", 1)
    assert [output["no_evidence"] for output in answer.result["outputs"]] == [
        "a copy of the sealed file notes.txt",
        "a copy of the data old/old.pt",
        "empty",
    ]
    assert answer.result["stored_models"] == ["old.pt (dataset old)"]
    assert "started from stored models" in answer.notes
    assert (
        "empty.out is empty, so `mlperf reproduce` will not count it" in (tmp_path / "said.txt").read_text()
    )


def test_a_run_is_not_compared_with_its_own_anonymous_package(honest, tmp_path):
    call("package", honest, "--anonymous", "--accept-names", "-o", tmp_path / "blind.zip").ok()
    answer = call("compare", honest, tmp_path / "blind.zip", "--format=json")
    assert (answer.code, answer.json["results"][0]["verdict"]) == (1, "not-comparable")


def test_a_rerun_that_misses_a_performance_bound_fails(reproduce, copy):
    restate(copy, speed=1000)
    claimed = {"metrics.1.value": 1000, "metrics.1.at_least": 500, "performance.metrics.speed": 1000}
    answer = reproduce(forge(copy, claimed, {"metrics.speed.at_least": 500}))
    assert answer.outcome == ("outside-tolerance", "reproduce.checks", 1)
    assert "100 is below the bound of 500" in answer.result["reason"]


def test_repeating_a_run_that_never_passed_is_no_yes(reproduce, tmp_path):
    metrics = {"accuracy": ACCURACY["accuracy"] | {"at_least": 0.99}}
    answer = reproduce(run(tmp_path, TRAIN, metrics=metrics, deterministic="weights.txt"))
    assert (answer.code, answer.result["passed"]) == (1, False)
    assert "The original did not pass its own checks" in answer.result["unmet"][0]


def test_an_output_that_was_never_written_fails_even_if_the_report_says_passed(reproduce, tmp_path):
    folder = run(tmp_path, TRAIN, metrics=ACCURACY, deterministic=["weights.txt", "figure.png"])
    assert reproduce(folder).outcome == ("not-comparable", "reproduce.outputs", 1)
    assert reproduce(forge(folder, {"passed": True, "problems": []})).code == 1


def test_short_spans_do_not_each_get_a_second_of_slack(tmp_path):
    script = """
        import json, time
        for _ in range(3):
            print(json.dumps({"mlperf": "begin", "span": "train"}))
            time.sleep(0.7)
            print(json.dumps({"mlperf": "end", "span": "train", "seconds": 0.001, "items": 10}))
    """
    report = open_run(run(tmp_path, script, metrics={"rate": SPEEDS["rate"]})).report
    assert not report.passed
    assert "claim 0.003 s, but the host saw" in report.problems[0]


@pytest.mark.parametrize("time_boxed", [False, True])
def test_items_must_be_those_that_the_rerun_counts_unless_the_work_is_time_boxed(reproduce, copy, time_boxed):
    log = copy / "logs/run.events.jsonl"
    log.write_text(log.read_text().replace('"items":10.0', '"items":12.0'))
    claimed = {"metrics.2.value": 12000, "performance.metrics.rate": 12000}
    answer = reproduce(forge(copy, claimed, {"metrics.rate.time_boxed": time_boxed}))
    passes, fails = ("identical", "reproduce.bits", 0), ("outside-tolerance", "reproduce.counts", 1)
    assert answer.outcome == (passes if time_boxed else fails)


def test_each_performance_metric_is_flagged_and_gated(reproduce, copy):
    restate(copy, speed=400)
    forge(
        copy,
        {
            "metrics.1.value": 400,
            "performance.metrics.speed": 400,
            "steps.0.seconds": 60,
            "performance.seconds": 60,
            "machine.machine_class": "another",
        },
    )
    answer = reproduce(copy, "--max-slowdown", 2)
    assert (answer.result["speed"]["far"], answer.code) == (["speed"], 1)
    assert answer.result["unmet"] == ["speed is 4.000 times worse in the rerun, and 2 is allowed."]
    assert "FAR APART" in Path(answer.json["page"]).read_text()


def test_a_claim_raised_inside_the_tolerance_fails_on_equal_weights(reproduce, copy):
    restate(copy, accuracy=0.943)
    answer = reproduce(forge(copy, score(0.943)))
    assert answer.outcome == ("outside-tolerance", "reproduce.same-score", 1)
    first = "The deterministic outputs are the same bit for bit, and yet accuracy is 0.924 against the claimed 0.943"
    assert answer.result["reason"].startswith(first)
    native = {"numerics": "native"}
    unpromised = reproduce(forge(copy, native, native))
    assert (unpromised.result["verdict"], unpromised.code) == ("within-tolerance", 0)
    assert unpromised.result["reason"].startswith(first)


def test_writable_code_does_not_lift_a_registrys_tolerance(reproduce, tmp_path):
    steps = [{"name": "train", "command": "bash -c 'cd /out && python /opt/code/main.py'"}]
    folder = run(tmp_path, TRAIN, steps=steps, metrics=ACCURACY, profiles={"min": {}})
    restate(folder, accuracy=0.999)
    forge(folder, score(0.999), {"writable_code": True, "metrics.accuracy.tolerance": 1})
    answer = reproduce(folder, "--registry", tmp_path / "paper")
    assert answer.outcome == ("outside-tolerance", "reproduce.tolerance", 1)


def test_a_derived_limit_is_the_reviewers_obstacle_and_can_be_raised(reproduce, tmp_path, monkeypatch):
    folder = run(tmp_path, f"{TRAIN}\ntime.sleep(1)", deterministic="weights.txt")
    planned = call("reproduce", folder, "--dry-run", "--format=json").ok().json["planned"][0]["limits"]
    assert (planned["seconds"], planned["memory"]) == (600, 4 * 2**30)
    monkeypatch.setattr(limits, "_LEAST_SECONDS", 0.3)
    forge(folder, {"steps.0.seconds": 0.002, "performance.seconds": 0.002})  # as on a far faster machine
    stopped = call("reproduce", folder, "--output-dir", tmp_path / "stopped")
    assert (stopped.code, stopped.out, "--time-limit" in stopped.err) == (3, "", True)
    assert reproduce(folder, "--time-limit", 60).code == 0


@pytest.mark.parametrize(
    "option", [("--time-limit", "0"), ("--memory-limit", "lots"), ("--memory-limit", "8")]
)
def test_an_unusable_limit_is_bad_usage(honest, option):
    assert call("reproduce", honest, *option).code == 2


def test_reviewers_and_graders_see_each_seed_and_those_that_a_package_lacks(tmp_path):
    registry = small_registry(tmp_path / "paper", TRAIN, deterministic="weights.txt")
    options = ("--registry", registry, "--output-dir", tmp_path / "runs")
    call("run", "--seeds", "0,1,2", *options).ok()
    call("package", tmp_path / "runs", "--point", "seed=1", "-o", tmp_path / "best.zip", *options).ok()
    rerun = call("reproduce", tmp_path / "best.zip", "--format=json", *options).ok().json
    graded = call("grade", tmp_path / "best.zip", "--format=json", *options).ok().json
    (warning,) = (found["message"] for found in graded["findings"] if found["rule"] == "grade.sweep")
    assert (rerun["results"][0]["seed"], rerun["notes"]) == (1, [warning])
    assert ("seed=0" in warning, "seed=1" in warning, "seed=2" in warning) == (True, False, True)


@pytest.mark.parametrize(
    "entry",
    [{"quality_target": {"value": 0.9}}, {"profiles": {"min": {"target": 0.99}}}],
)
def test_a_target_that_nothing_would_be_held_to_is_refused(tmp_path, entry):
    answer = call("run", "--registry", small_registry(tmp_path, TRAIN, **entry), "--dry-run")
    assert (answer.code, "has a target that nothing would be held to" in answer.err) == (2, True)


def test_a_profiles_target_holds_the_first_quality_metric_without_a_quality_target(tmp_path):
    report = open_run(run(tmp_path, TRAIN, metrics=ACCURACY, profiles={"min": {"target": 0.99}})).report
    assert report.problems == ("accuracy is 0.924, which misses the target of 0.99.",)
