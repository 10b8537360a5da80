"""Numbers that a workload states in a JSON or CSV file, or on standard output."""

import pytest

from mlperf_harness.formats.measures import Metric
from mlperf_harness.results.scoring import reported
from mlperf_harness.results.scoring.judge import measure
from mlperf_harness.results.scoring.raw import RawOutputs, StepLog

JSON = {"scorer": "json", "file": "résultats 1.json", "key": "loss"}
CSV = {"scorer": "csv", "file": "log.csv", "key": "loss"}
SPARSE = CSV | {"options": {"sparse": True}}
STDOUT = {"scorer": "stdout", "pattern": r"loss: (\S+)"}
DIGITS = {"scorer": "stdout", "pattern": r"epoch \d+ loss ([\d.]+)"}


@pytest.fixture
def read(tmp_path):
    def read(metric, content):
        path = tmp_path / metric.get("file", "stdout")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return measure("loss", Metric(**metric), RawOutputs(tmp_path, {}, (StepLog("run", 1, (), path),)))

    return read


@pytest.mark.parametrize(
    ("metric", "content"),
    [
        (JSON, '{"loss": 0.0001}'),
        (JSON, '\ufeff{\r\n  "loss": 1e-4\r\n}\r\n'),
        (JSON, '{"loss": "1E-4", "other": NaN}'),
        (JSON | {"key": "history.-1.loss"}, '{"history": [{"loss": 3}, {"loss": 1e-4}]}'),
        (JSON | {"key": "eval.loss"}, '{"eval.loss": 1e-4}'),
        (JSON | {"file": "log.jsonl", "key": "-1.loss"}, '{"loss": 3}\r\n{"loss": 1e-4}\r\n\r\n'),
        (CSV, "epoch,loss\n1,3\n2,0.0001"),
        (CSV, '\ufeffloss, epoch\r\n3, 1\r\n"1e-4", 2\r\n\r\n  \r\n'),
        (CSV | {"options": {"delimiter": "\t"}}, "epoch\tloss\n1\t1.00E-04\n"),
        (CSV, "epoch\tloss\n1\t1e-4\n\t\n\t\n"),
        (CSV, '"epoch";"loss"\r\n1;0,0001\r\n;\r\n;\r\n'),
        (CSV, "epoch;loss, train;loss\n1;2;1,00E-04\n"),
        (CSV, 'epoch,loss\n1,"0,0001"\n,\n'),
        (CSV, "loss,accuracy\r\n0.0001,0.5\r\n,\r\n"),
        (SPARSE, "loss,accuracy\n0.0001,0.5\n,\n"),
        (SPARSE, "loss,accuracy\n1e-4,\n,0.9\n"),
        (STDOUT, b"loss: 3\n\xff\nloss: 1e-4\r\n"),
        (STDOUT | {"pattern": r"^loss=(\S+)$"}, "loss=3\rloss=1e-4\r\n"),
        (DIGITS, "epoch 1 loss nan\nepoch 2 loss 0.0001, lr 3\nloss information saved\n"),
    ],
)
def test_number_is_read_as_it_was_saved(read, metric, content):
    measured = read(metric, content)
    assert (measured.value, measured.passed, measured.self_reported) == (1e-4, True, True)


@pytest.mark.parametrize(
    ("metric", "content", "cause"),
    [
        (JSON, '{"loss": NaN}', "nan"),
        (JSON, '{"loss": -Infinity}', "-inf"),
        (JSON, '{"loss": 1e999}', "inf"),
        (JSON, '{"loss": null}', "not a plain number"),
        (CSV, "loss\n3\nnan\n", "nan"),
        (CSV, "epoch,loss\n1,3\n2,\n", "pandas writes NaN as an empty cell"),
        (CSV, 'loss\n3\n""\n', "pandas writes NaN as an empty cell"),
        (CSV, "loss,accuracy\n0.3,0.9\n,\n", "how pandas writes a row of NaN"),
        (CSV, 'loss,accuracy\n1e-05,\n"",""\n"",""\n\n', "how pandas writes a row of NaN"),
        (SPARSE, "loss,accuracy\n3,\ninf,\n,0.9\n", "inf"),
        (STDOUT, "loss: 3\nloss: inf\n", "inf"),
        (DIGITS, "epoch 1 loss 3\nepoch 2 loss NaN\n", "loss NaN"),
    ],
)
def test_nan_and_infinity_fail_even_after_a_good_number(read, metric, content, cause):
    measured = read(metric, content)
    assert (measured.value, measured.passed) == (None, False)
    assert cause in measured.problem


@pytest.mark.parametrize(
    ("metric", "content", "cause"),
    [
        (JSON, '{"loss": true}', "not a plain number"),
        (JSON, '{"loss": 1, "loss": 2}', "one key twice"),
        (JSON, '{"accuracy": 1}', "has no key 'loss'"),
        (JSON, "{'loss': 1}", "not valid JSON"),
        (JSON, "[" * 10**5, "not valid JSON"),
        (JSON, '{"loss": 1}'.encode("utf-16"), "not UTF-8"),
        (CSV, "epoch:loss\n1:0.5\n", "`options.delimiter`"),
        (CSV, "epoch;loss\n1;1,234\n", "may mean thousands or a fraction"),
        (CSV, "epoch;loss\n1;1.234,5\n", "not a plain number"),
        (CSV | {"options": {"decimal": "."}}, "epoch;loss\n1;0,5\n", "`options.decimal` is '.'"),
        (CSV, "epoch,loss\n1,0,5\n", "log.csv:2 has 3 cells"),
        (CSV, 'epoch,loss\n1,"1,234"\n', "log.csv:2 is '1,234'"),
        (CSV, "loss,loss\n1,2\n", "exactly one column"),
        (STDOUT, "loss: 93%\n", "'93%', not a plain number"),
        (STDOUT, "done\n", "nothing on standard output or standard error matches"),
        (DIGITS, "epoch 1 loss 1e-4\n", "takes '1' out of the number '1e-4'"),
        (STDOUT | {"pattern": r"loss (\d+)"}, "loss 0.5\n", "takes '0' out of the number '0.5'"),
        (STDOUT | {"pattern": "(?:(a{1000}){1000}){1000}"}, "a", "too large"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_doubtful_number_fails_with_its_cause(read, tmp_path, metric, content, cause):
    measured = read(metric, content)
    assert not measured.passed
    assert cause in measured.problem
    assert str(tmp_path) not in measured.problem


@pytest.mark.parametrize(
    ("cell", "decimal", "value"), [("1,234", ",", 1.234), ("1,234", ".", 1234), ("1.234,5", ",", 1234.5)]
)
def test_the_stated_decimal_mark_settles_a_doubtful_number(read, cell, decimal, value):
    assert read(CSV | {"options": {"decimal": decimal}}, f"epoch;loss\n1;{cell}\n").value == value


def test_pattern_that_never_finishes_is_given_up(read, monkeypatch):
    monkeypatch.setattr(reported, "_PATTERN_SECONDS", 0.05)
    assert "took more than" in read(STDOUT | {"pattern": "(a|aa)+$"}, "a" * 80 + "!").problem


@pytest.mark.parametrize(
    "final",
    [
        "tensor(nan)",
        "[nan]",
        "NA",
        "None",
        "-0.3",
        "\x1b[32m0.1\x1b[0m",
        "N/A",
        "tf.Tensor(nan",
        "tensor(0.1)",
        "1,234.5",
        "0,85",
    ],
)
def test_an_early_value_never_stands_in_for_a_final_one_that_the_pattern_misses(read, final):
    measured = read(DIGITS | {"pattern": r"loss ([\d.]+)"}, f"loss 0.9\nloss {final}\n")
    assert (measured.value, final.strip()[:4].replace("\x1b", "\\x1b") in measured.problem) == (None, True)


@pytest.mark.parametrize("pattern", [r"^loss ([\d.]+)", r"loss ([\d.]+) on test", r"epoch 1 loss ([\d.]+)"])
def test_a_later_line_that_the_pattern_means_to_pass_over_is_no_miss(read, pattern):
    first = "epoch 1 loss 0.9" if "epoch" in pattern else "loss 0.9 on test"
    assert read(DIGITS | {"pattern": pattern}, f"{first}\nepoch 2 loss -0.3 on train\n").value == 0.9


def test_other_values_behind_a_short_label_are_no_miss(read):
    assert read(DIGITS | {"pattern": r"f1: ([\d.]+)"}, "f1: 0.9, gain: -3\nresume: None\n").value == 0.9


def test_tables_and_settings_that_repeat_the_label_are_no_miss(read):
    later = "    loss      0.91  450\nloss (95% CI): 3\naux_loss null\n"
    assert read(DIGITS | {"pattern": r"loss ([\d.]+)"}, f"loss 0.9\n{later}").value == 0.9
    assert read(DIGITS | {"pattern": r"final,(\d+)"}, "final,913,1000\n").value == 913


@pytest.mark.parametrize(
    ("metric", "out", "err", "expected"),
    [
        (STDOUT, "starting\n", "INFO:root:loss: 3\nINFO:root:loss: 0.5\n", 0.5),
        (STDOUT, "loss: 0.5\n", "50%|## | loss: 3\r", 0.5),
        (STDOUT | {"options": {"stream": "stderr"}}, "loss: 3\n", "loss: 0.5\n", 0.5),
        (STDOUT | {"options": {"stream": "stdout"}}, "", "loss: 0.5\n", "nothing on standard output matches"),
        (STDOUT | {"options": {"stream": "both"}}, "loss: 3\n", "", "must be 'stdout' or 'stderr'"),
        (DIGITS, "", "epoch 1 loss 3\nepoch 2 loss nan\n", "standard error says 'loss nan'"),
        (DIGITS, "epoch 2 loss nan\n", "epoch 1 loss 3\n", "standard output has no number"),
    ],
)
def test_standard_error_is_read_if_standard_output_has_no_match(tmp_path, metric, out, err, expected):
    (tmp_path / "run.stdout.log").write_text(out)
    (tmp_path / "run.stderr.log").write_text(err)
    raw = RawOutputs(tmp_path, {}, (StepLog("run", 1, (), tmp_path / "run.stdout.log"),))
    found = measure("loss", Metric(**metric), raw)
    assert expected in found.problem if isinstance(expected, str) else found.value == expected


def test_a_wildcard_must_match_exactly_one_file(tmp_path):
    metric, raw = Metric(scorer="json", file="runs/*/m.json", key="loss"), RawOutputs(tmp_path, {}, ())
    found = []
    for day in "123":
        found.append(measure("loss", metric, raw))
        (tmp_path / "runs" / day).mkdir(parents=True)
        (tmp_path / "runs" / day / "m.json").write_text('{"loss": 0.5}')
    assert [(one.value, one.problem) for one in found] == [
        (None, "no output matches runs/*/m.json"),
        (0.5, ""),
        (
            None,
            "runs/*/m.json matches 2 outputs, and a metric is read from one: runs/1/m.json, runs/2/m.json",
        ),
    ]
