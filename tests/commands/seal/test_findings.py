"""Which outputs and numbers `seal` takes for results, logs and timings."""

import json
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest
import regex

from mlperf_harness.commands.sealing.first_run import Sealer
from mlperf_harness.commands.sealing.metrics import find_metrics
from mlperf_harness.commands.sealing.outputs import is_log, patterns_for
from mlperf_harness.commands.sealing.timings import Timings, text_pattern
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.environment import pass_over_unused
from mlperf_harness.registry.inference.scan import Needs, scan
from mlperf_harness.results.derived import without_timings
from mlperf_harness.results.scoring.judge import measure
from mlperf_harness.results.scoring.raw import RawOutputs, StepLog

STARTED = datetime(2026, 3, 4, tzinfo=UTC)
REPORT = SimpleNamespace(started=STARTED, performance=SimpleNamespace(seconds=10))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(
            (name, True)
            for name in ("train.log", "log.txt", "runs/events.out.tfevents.1.x", "wandb/a/summary.json")
        ),
        *(
            (name, False)
            for name in ("logs/last.ckpt", "logs/a.csv", "wandb/a/curve.png", "logits.txt", "catalog.txt")
        ),
    ],
)
def test_a_result_is_no_log_wherever_it_lies(name, expected):
    assert is_log(name) == expected


@pytest.mark.parametrize(
    ("name", "text", "rest"),
    [
        (
            "m.json",
            '{"acc": 0.5, "fit_time": [1.25], "at": {"timestamp": 1772582405}}',
            '{"acc":0.5,"at":{}}',
        ),
        ("log.csv", "epoch;loss;time\n1;0.5;0.31\n", "epoch,loss1,0.5"),
        ("comma.csv", "epoch;loss;time\n1;5;0,31\n", "epoch,loss1,5"),
        ("pairs.csv", "name,value\nacc,0.5\nsamples/s,8123\n", "name,valueacc,0.5"),
        ("notes.txt", "acc 0.5, took 1.23 s\n", "acc0.5,s"),
        ("movies.csv", "title,runtime,date\nUp,96,2009-05-29\n", None),
        ("ratings.csv", "user,timestamp\n1,881250949\n", None),
        ("params.json", '{"eta": 0.1}', None),
        ("story.txt", "It took 5 minutes.", None),
    ],
)
def test_only_what_could_be_a_timing_of_this_run_is_taken_out(tmp_path, name, text, rest):
    (tmp_path / name).write_text(text)
    pattern = Timings(REPORT, reads_clock=True).pattern_for(tmp_path / name)
    assert ("".join(without_timings(name, text, pattern).split()) if pattern else None) == rest


@pytest.mark.parametrize(
    "name",
    [
        *("log_probs.json", "log_likelihood.txt", "log_reg.model", "log_model.json", "logits.out"),
        *("logs/predictions.txt", "results.log", "accuracy.log"),
    ],
)
def test_a_file_that_is_named_for_a_result_is_no_log(name):
    assert not is_log(name)


def test_logs_with_settings_in_their_names_are_still_logs():
    assert all(
        map(is_log, ["log_lr0.1.txt", "train_log", "logs/resnet.txt", "log2.out", "wandb/a/metrics.json"])
    )


def test_a_result_that_speaks_of_time_is_not_taken_for_a_timing(tmp_path):
    results = [
        "survival_time",
        "time_series_mse",
        "runtime_r2",
        "latency_error",
        "test_time_accuracy",
        "mae_ms",
    ]
    timings = ["svm_time", "loss_time", "score_time", "time_to_accuracy", "time_cost", "cost_ms", "elapsed"]
    values = dict.fromkeys([*results, *timings], 0.5) | {"duration": 431.5, "step_time": 431.5}
    (tmp_path / "m.json").write_text(json.dumps(values))
    assert Timings(REPORT, reads_clock=True).names_in(tmp_path / "m.json") == [*timings, "step_time"]


@pytest.mark.parametrize(
    ("text", "reads_clock", "numbers"),
    [
        ("time series mse: 0.31, time: 0.2", True, ["0.31"]),
        ("Median survival 4.5 s, done in 0.2 s", True, ["4.5"]),
        ("Test time accuracy: 0.9\nTime to train the model: 0.2", True, ["0.9"]),
        ("eta=0.1 speed: 3.5\nelapsed 0.2\nWall time: 3 ms", False, ["0.1", "3.5"]),
        ("".join(f"survival in group {'x' * n}: 1.5 s\n" for n in range(1, 30)), True, ["1.5"] * 29),
    ],
    ids=range(5),
)
def test_printed_results_that_look_like_timings_are_still_compared(text, reads_clock, numbers):
    rest = without_timings("printed.txt", text, text_pattern(text, reads_clock=reads_clock))
    assert regex.findall(r"\d[\d.]*", rest) == numbers


@pytest.mark.parametrize(
    ("name", "text", "reads_clock", "expected"),
    [
        ("timings.csv", "model,fit_time,score_time\nsvm,0.1,0.2\n", False, True),
        ("timings.csv", "model,seconds,accuracy\nsvm,0.1,0.9\n", True, False),
        ("arrival_times.txt", "0.1\n", True, False),
        ("times.txt", "0.1\n", True, True),
        ("times.txt", "0.1\n", False, False),
    ],
)
def test_a_whole_file_is_left_out_only_if_it_holds_timings_alone(tmp_path, name, text, reads_clock, expected):
    (tmp_path / name).write_text(text)
    assert Timings(REPORT, reads_clock).is_timing_file(tmp_path / name) == expected


def test_a_simulations_time_is_a_result_if_the_code_never_reads_the_clock(tmp_path):
    (tmp_path / "orbit.csv").write_text("time,x\n0.1,3\n")
    assert not Timings(REPORT, reads_clock=False).pattern_for(tmp_path / "orbit.csv")


def test_a_notebook_keeps_its_figures_and_numbers_without_its_timings():
    def notebook(pieces, address):
        outputs = [{"output_type": "stream", "name": "stdout", "text": [piece]} for piece in pieces]
        shown = {"image/png": "AAAA", "text/plain": [f"<Line2D at {address}>"]}
        cell = {"outputs": [*outputs, {"output_type": "display_data", "data": shown}]}
        return json.dumps({"cells": [cell], "metadata": {}})

    pattern = text_pattern("loss 0.5, dt 1.20s <a at 0x7f>", reads_clock=True)
    first, same, other = (
        without_timings("a.ipynb", text, pattern)
        for text in (
            notebook(["loss 0.5, ", "dt 1.20s\n"], "0x7f01"),
            notebook(["loss 0.5, dt 11.7s\n"], "0x55aa"),
            notebook(["loss 0.6, dt 1.20s\n"], "0x7f01"),
        )
    )
    assert first == same != other
    assert "AAAA" in first


def test_the_pattern_for_timings_leaves_every_other_number():
    text = "2026-03-04 10:00:01 step 3 | loss 0.25 | step time 12.50ms | 31 it/s\n 1%\r100% acc=0.9 [00:03<00:00]\n"
    rest = regex.sub(text_pattern(text, reads_clock=True), "", text, flags=regex.MULTILINE)
    assert regex.findall(r"\d[\d.]*", rest) == ["3", "0.25", "100", "0.9"]


def test_the_day_of_the_run_is_taken_out_and_other_dates_stay():
    def text(day):
        return f"updated: {day:%F}\n{day:%c}\n{day:%m/%d/%Y %T} go\npeak on 2020-04-01, 10/20 right\n"

    pattern = text_pattern(text(STARTED), reads_clock=True, today=STARTED.date())
    first, later = (without_timings("a.txt", text(day), pattern) for day in (STARTED, datetime(2027, 5, 18)))  # noqa: DTZ001
    assert first == later
    assert "2020-04-01, 10/20" in first


def test_a_notebooks_extensions_count_as_imports(tmp_path):
    cell = {"cell_type": "code", "source": "%load_ext watermark\n%load_ext autoreload\n!ls\nimport numpy"}
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": [cell]}))
    assert {*scan(("a.ipynb",), ".", {"a.ipynb": tmp_path / "a.ipynb"}).modules} == {"watermark", "numpy"}


def test_code_from_before_python_37_gets_early_packages_before_todays(tmp_path):
    draft = Draft(tmp_path, "t", ("python",), ".")
    draft.as_of, days = date(2018, 1, 27), []
    while Sealer(draft, SimpleNamespace(needs=Needs()), tmp_path, None, allow_downloads=False)._loosened(
        CheckError("No wheel.")
    ):
        days.append(draft.as_of)
    assert days == [date(2019, 1, 1), None]


@pytest.mark.parametrize(
    ("code", "pip"), [("import click", ["click==8.1.7"]), ("import click, snakemake", [])]
)
def test_a_file_is_passed_over_only_for_a_package_that_the_code_never_names(tmp_path, code, pip):
    (tmp_path / "environment.yml").write_text("dependencies: [click=8.1.7, snakemake-minimal=8.5.3]")
    (tmp_path / "a.py").write_text(code)
    draft = Draft(tmp_path, "t", ("python", "a.py"), ".")
    draft.environment, needs = "environment.yml", scan(draft.command, ".", {"a.py": tmp_path / "a.py"})
    error = "For linux-64, conda-forge has no snakemake-minimal=8.5.3."
    assert (pass_over_unused(draft, needs, error), draft.pip) == (bool(pip), pip)


def test_patterns_name_a_folder_only_if_it_holds_nothing_else():
    results = [f"{folder}/{index}.png" for folder in ("a", "b") for index in range(4)]
    patterns = patterns_for([*results, "runs/2026-03-04_10-00-01/model.pt"], ["b/plot.py"])
    assert patterns == ["a", *results[4:], "runs/*/model.pt"]


@pytest.mark.parametrize(
    ("files", "printed", "expected"),
    [
        (
            {},
            "loss 9.5\ntrain loss: 0.25 test loss: 1e-3\nlr: 0.1",
            {"test_loss": 1e-3, "loss": 9.5, "train_loss": 0.25},
        ),
        (
            {},
            "Test set results: cost= 1.01 accuracy= 0.81 time= 0.02",
            {"accuracy": 0.81, "cost": 1.01, "time": 0.02},
        ),
        ({}, "memory: 3.5\nRMSE: 0.93\nacc=tensor(0.5)", {"acc": 0.5, "rmse": 0.93}),
        ({}, "Test time accuracy: 0.5", {"test_time_accuracy": 0.5}),
        ({}, "mean: 2.5", {"mean": 2.5}),
        (
            {"h.json": '{"epochs": [{"epoch": 1, "val_acc": 0.5}, {"epoch": 2, "val_acc": 0.7}]}'},
            "",
            {"epochs_val_acc": 0.7},
        ),
        (
            {"log.csv": "step,loss,f1\n1,0.5,0.6\n2,0.4,\n", "people.csv": "name,score\nA,3\n"},
            "",
            {"f1": 0.6, "loss": 0.4},
        ),
    ],
)
def test_metrics_are_found_with_their_last_values_and_the_headline_first(tmp_path, files, printed, expected):
    for name, text in (
        {f"outputs/{n}": t for n, t in files.items()} | {"logs/run.stdout.log": printed}
    ).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    raw = RawOutputs(tmp_path / "outputs", {}, (StepLog("run", 1, (), tmp_path / "logs/run.stdout.log"),))
    run = SimpleNamespace(folder=tmp_path, raw=lambda _: raw)
    metrics, _ = find_metrics(run, files, Timings(REPORT, reads_clock=True))
    assert [(name, measure(name, metric, raw).value) for name, metric in metrics.items()] == list(
        expected.items()
    )
    assert [name for name, metric in metrics.items() if metric.kind == "performance"] == [
        *{"time"} & {*expected}
    ]
