"""A time to the target through `reference`, `grade` and `reproduce`, in a suite that comes to keep checkpoints."""

import json
import shutil
import textwrap
from pathlib import Path

import pytest

from commands.grade.forging import forge
from commands.reference.quick_suite import REMOVE, call, change, copy_suite, public_suite
from support import copy_run, open_run

PROGRAM = """
    import glob, json, os, random, time

    def predict(model, path):
        threshold = int(open(model).read())
        numbers = open("/inputs/numbers/heldout/numbers.txt").read().split()
        header = str({"descr": "|u1", "fortran_order": False, "shape": (1000,)}).ljust(117) + "\\n"
        values = bytes(int(number) >= threshold for number in numbers)
        open(path, "wb").write(b"\\x93NUMPY\\x01\\x00\\x76\\x00" + header.encode() + values)

    job = json.load(open(os.environ["MLPERF_JOB"]))
    os.mkdir("/out/checkpoints")
    if job["step"] == "train":
        threshold = 500 + job["params"]["error"] + random.Random(job["seed"]).randrange(4)
        for name, excess in (("checkpoints/1", 300), ("checkpoints/2", 0), ("model", 0)):
            print(json.dumps({"mlperf": "begin", "span": "train"}))
            started = time.perf_counter()
            open(f"/out/{name}.txt", "w").write(str(threshold + excess))
            print(json.dumps({"mlperf": "end", "span": "train", "seconds": time.perf_counter() - started, "items": 1}))
    else:
        predict("/inputs/outputs/model.txt", "/out/predictions.npy")
        for model in glob.glob("/inputs/outputs/checkpoints/*.txt"):
            predict(model, "/out/checkpoints/" + os.path.basename(model).replace(".txt", ".npy"))
"""
TIME = {"scorer": "time_to_target", "key": "train", "file": "checkpoints/*.npy"}


def command(registry, *arguments):
    return call(*arguments, "--registry", registry, "--output-dir", registry.parent / "out", "--format=json")


def run(registry, profile="max"):
    return Path(
        command(registry, "run", "-w", "probe", "--profile", profile, "--seed", 7).json["runs"][0]["path"]
    )


def reference(registry, *options):
    return command(registry, "reference", "-w", "probe", *options).ok().json["references"][0]["action"]


def span_times(folder):
    return [event.seconds for event in open_run(folder).raw({}).steps[0].events if event.mlperf == "end"]


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """The registry, a run from when it timed the whole training, and a run of today."""
    registry = copy_suite(public_suite(tmp_path_factory)[0], tmp_path_factory.mktemp("timed"))
    change(registry, {"probe.metrics.time": {"scorer": "seconds", "key": "train"}})
    before = run(registry)
    (registry / "main.py").write_text(textwrap.dedent(PROGRAM))
    change(registry, {"probe.metrics.time": TIME, "probe.deterministic": ["*.txt", "*.npy"]})
    assert reference(registry, "--stale") == "carry-over"
    return registry, before, run(registry)


@pytest.fixture
def registry(suite, tmp_path):
    return copy_suite(suite[0], tmp_path)


@pytest.fixture
def submitted(suite, tmp_path):
    return copy_run(suite[2], tmp_path)


def claim_the_first_checkpoint(folder):
    place = [metric.name for metric in open_run(folder).report.metrics].index("time")
    return dict.fromkeys([f"metrics.{place}.value", "performance.metrics.time"], span_times(folder)[0])


def test_an_honest_run_is_timed_to_its_second_checkpoint(registry, submitted):
    assert open_run(submitted).report.performance.metrics["time"] == sum(span_times(submitted)[:2])
    command(registry, "grade", submitted, "--recompute").ok()
    command(registry, "reproduce", submitted, "--require", "identical").ok()


def test_a_run_from_before_the_checkpoints_still_passes(suite, registry):
    command(registry, "grade", suite[1], "--recompute").ok()
    command(registry, "reproduce", suite[1], "--require", "identical").ok()


def test_a_time_that_the_predictions_do_not_earn_fails(registry, submitted):
    forge(submitted, claim_the_first_checkpoint(submitted))
    assert command(registry, "grade", submitted).failures == {"grade.score"}


@pytest.mark.parametrize("weights", ["kept", "deleted"])
def test_forged_early_predictions_fail_when_they_are_recomputed(registry, submitted, weights):
    changes, outputs = claim_the_first_checkpoint(submitted), submitted / "outputs"
    if weights == "deleted":
        listed = dict(open_run(submitted).report.deterministic_outputs)
        del listed["checkpoints/1.txt"]
        changes["deterministic_outputs"] = listed
        (outputs / "checkpoints/1.txt").unlink()
    shutil.copyfile(outputs / "predictions.npy", outputs / "checkpoints/1.npy")
    answer = command(registry, "grade", forge(submitted, changes), "--recompute")
    assert answer.failures == {"grade.recompute"}
    assert "checkpoints/1.npy scores" in answer.out


def test_an_early_checkpoint_that_knows_the_labels_fails_although_it_gives_its_predictions(
    registry, submitted
):
    changes, early = claim_the_first_checkpoint(submitted), submitted / "outputs/checkpoints"
    (early / "1.txt").write_text("500")
    (early / "1.npy").write_bytes((early / "1.npy").read_bytes()[:-1000] + bytes(500) + b"\x01" * 500)
    forge(submitted, changes)
    for options in ((), ("--recompute",)):
        assert command(registry, "grade", submitted, *options).failures == {"grade.plausible"}


def test_later_weights_under_an_earlier_name_do_not_reproduce(registry, submitted):
    changes, early = claim_the_first_checkpoint(submitted), submitted / "outputs/checkpoints"
    for kind in ("txt", "npy"):
        shutil.copyfile(early / f"2.{kind}", early / f"1.{kind}")
    answer = command(registry, "reproduce", forge(submitted, changes))
    assert (answer.code, answer.json["results"][0]["rule"]) == (1, "reproduce.known-bits")


def test_later_weights_under_an_earlier_name_do_not_reproduce_if_only_the_last_are_deterministic(submitted):
    changes, early = claim_the_first_checkpoint(submitted), submitted / "outputs/checkpoints"
    for kind in ("txt", "npy"):
        shutil.copyfile(early / f"2.{kind}", early / f"1.{kind}")
    forge(submitted, changes | {"deterministic_outputs": {"model.txt": ""}}, {"deterministic": ["model.txt"]})
    answer = call("reproduce", submitted, "--output-dir", submitted.parent / "out", "--format=json")
    assert (answer.code, answer.json["results"][0]["rule"]) == (1, "reproduce.counts")
    assert (
        "after span 1 (1 items), and the rerun met the target after span 2"
        in answer.json["results"][0]["reason"]
    )


def test_items_that_are_moved_to_an_earlier_span_do_not_reproduce(registry):
    """With one checkpoint to score, the first span can claim all the items before it, and the sums stay."""
    change(registry, {"probe.metrics.time.file": "checkpoints/2*.npy"})
    folder = run(registry)
    changes, log = claim_the_first_checkpoint(folder), folder / "logs/train.events.jsonl"
    events = [json.loads(line) for line in log.read_text().splitlines()]
    for end, items in zip(events[1::2], (2, 0.5, 0.5), strict=True):
        end["items"] = items
    log.write_text("".join(json.dumps(event) + "\n" for event in events))
    answer = command(registry, "reproduce", forge(folder, changes))
    assert (answer.code, answer.json["results"][0]["rule"]) == (1, "reproduce.counts")


def test_a_wildcard_that_matches_no_checkpoint_fails_the_run(registry):
    change(registry, {"probe.metrics.time.file": "ckpt/*.npy"})
    (problem,) = open_run(run(registry)).report.problems
    assert problem.startswith("time: no output matches ckpt/*.npy")


def test_an_eased_target_keeps_the_evidence_and_the_earlier_runs(registry, submitted):
    change(registry, {"probe.quality_target.value": 0.61})
    assert reference(registry, "--stale") == "keep"
    command(registry, "grade", submitted).ok()


def test_an_eased_bound_that_serves_as_the_target_keeps_the_earlier_runs(registry):
    change(registry, {"probe.profiles.min.params.error": 50, "probe.metrics.top1.at_least": 0.9})
    earlier = run(registry, "min")
    change(registry, {"probe.metrics.top1.at_least": 0.6})
    command(registry, "grade", earlier).ok()


def test_reference_runs_are_kept_although_none_meets_the_target(registry):
    change(registry, {"probe.quality_target.value": 0.99})
    assert reference(registry) == "measure"


def test_there_is_no_time_to_a_target_until_there_is_one(registry):
    change(registry, {"probe.quality_target.value": REMOVE, "probe.metrics.top1.at_least": REMOVE})
    report = open_run(run(registry, "min")).report
    assert report.passed
    assert "time" not in report.performance.metrics


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"probe.metrics.time.file": "predictions.npy"}, "a wildcard for its checkpoints"),
        ({"probe.quality_target.metric": "speed"}, "a headline quality metric"),
        ({"probe.metrics.top1.scorer": "mean_loss"}, "needs `better: lower`"),
        ({"probe.metrics.time.unit": "ms"}, "it is in seconds"),
    ],
)
def test_a_time_that_could_never_be_computed_is_refused_before_the_run(registry, changes, problem):
    change(registry, changes)
    answer = command(registry, "run", "-w", "probe")
    assert answer.code == 2
    assert problem in " ".join((answer.out + answer.err).split())
