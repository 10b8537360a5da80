import csv
import datetime
import io

import pytest

from commands.sweep.trainer import SCRIPT, call, runs_in, trainer, variant
from mlperf_harness.commands.sweeps.axes import select_points
from mlperf_harness.commands.sweeps.export import sweep_csv, sweep_page
from mlperf_harness.commands.sweeps.summary import sweep_report
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.sweep import TIME


@pytest.fixture
def run(swept):
    return swept.runs[0]


def only(runs):
    (sweep,) = sweep_report(runs).sweeps
    return sweep


@pytest.mark.parametrize(
    ("times", "noisy"), [((0.96, 1, 1.04), False), ((0.94, 1, 1.06), True), ((9,), False)]
)
def test_a_point_is_noisy_when_its_time_varies_by_more_than_five_percent(run, tmp_path, times, noisy):
    (point,) = only([variant(run, tmp_path, seconds) for seconds in times]).points
    assert point.noisy is noisy


def test_seven_repetitions_give_their_range_as_the_interval_with_its_true_confidence(run, tmp_path):
    for seconds in range(1, 8):
        variant(run, tmp_path, seconds)
    time = call("report", tmp_path, "--format", "json").ok().json["sweeps"][0]["points"][0]["summaries"][TIME]
    assert (time["low"], time["high"], time["confidence"]) == (1, 7, 1 - 2 / 2**7)


def test_machine_classes_are_never_pooled(run, tmp_path):
    runs = [variant(run, tmp_path, 1), variant(run, tmp_path, 9, host={"id": "b", "machine_class": "slow"})]
    points = only(runs).points
    assert sorted((p.number, p.summaries[TIME].median, p.summaries[TIME].n) for p in points) == [
        (1, 1, 1),
        (1, 9, 1),
    ]


def test_a_rerun_with_other_threads_is_a_point_of_its_own(run, tmp_path):
    sweep = only([variant(run, tmp_path, 1), variant(run, tmp_path, 9, recipe={"threads": 8})])
    assert [(point.axes["threads"], point.summaries[TIME].median) for point in sweep.points] == [
        (1, 1),
        (8, 9),
    ]


def test_repeating_a_seed_adds_timings_but_no_evidence_on_quality(run, tmp_path):
    runs = [
        variant(run, tmp_path, 1, recipe={"seed": seed}, weights=f"of seed {seed}") for seed in (0, 1) * 3
    ]
    summaries = only(runs).points[0].summaries
    assert (summaries[TIME].n, summaries["accuracy"].n, summaries["accuracy"].low) == (6, 2, None)


@pytest.mark.parametrize(
    ("second", "hosts"),
    [((30, {}), 2), ((60, {}), 1), ((60, {"machine_class": "another"}), 2)],
    ids=["at the same time", "resumed", "resumed elsewhere"],
)
def test_two_host_ids_are_two_machines_only_if_they_cannot_be_one(run, tmp_path, second, hosts):
    later = run.report.started + datetime.timedelta(seconds=second[0])
    runs = [
        variant(run, tmp_path, 60.5),
        variant(run, tmp_path, 60, host={"id": "b", **second[1]}, started=later),
    ]
    totals = only(runs).machine.totals
    assert (totals.hosts, totals.memory_bytes) == (hosts, hosts * run.report.machine.totals.memory_bytes)


@pytest.mark.parametrize(("killed", "resumed"), ["ab", "ba"])
def test_a_sweep_resumed_in_the_second_that_it_began_had_one_machine(run, tmp_path, killed, resumed):
    runs = [
        variant(run, tmp_path, 0.2, host={"id": killed}),
        variant(run, tmp_path, 5, host={"id": resumed}),
    ]
    assert only(runs).machine.totals.hosts == 1


def test_a_gap_in_the_grid_is_reported(swept):
    assert only(swept.runs).absent_runs == 0
    assert only(swept.runs[1:]).absent_runs == 1
    assert "Incomplete" in sweep_page(sweep_report(swept.runs[1:]))


def test_the_csv_has_a_row_for_each_run_and_measure_and_keeps_other_runs(swept, tmp_path):
    outsider = variant(swept.runs[0], tmp_path, 7, sweep=None)
    rows = list(csv.DictReader(io.StringIO(sweep_csv(sweep_report([*swept.runs, outsider])))))
    times = {row["path"]: (row["width"], float(row["value"])) for row in rows if row["metric"] == TIME}
    expected = {
        run.path: (str(run.recipe.params["width"]), run.report.performance.seconds) for run in swept.runs
    }
    assert (len(rows), times) == (10, expected | {outsider.path: ("", 7)})


def test_the_page_has_a_trade_off_with_error_bars(swept, tmp_path):
    page = sweep_page(sweep_report([*swept.runs, *(variant(run, tmp_path, 1) for run in swept.runs)]))
    assert "Trade-off: run time against accuracy" in page
    assert page.count('class="error"') == 4  # two points, in the trade-off and along the width


def test_an_axis_value_stays_text_in_the_page_and_the_spreadsheet(run, tmp_path):
    texts = ["=1+1", "<script>alert(1)</script>"]
    points = [run.report.sweep.replace(axes={"value": text}) for text in texts]
    runs = [variant(run, tmp_path, 1, sweep=p, recipe={"params": p.axes}) for p in points]
    assert "<script>" not in sweep_page(sweep_report(runs))
    rows = csv.DictReader(io.StringIO(sweep_csv(sweep_report(runs))))
    assert {row["axis.value"] for row in rows} == {"'=1+1", texts[1]}


def test_points_are_selected_by_all_keys_and_any_of_their_values(swept):
    assert len(select_points(swept.runs, ["width=2", "width=4"])) == 4
    (chosen,) = select_points(swept.runs, ["width=4", "repetition=2", "rate=1e-1"])
    assert (chosen.recipe.params["width"], chosen.report.sweep.repetition) == (4, 2)
    for wrong in ("fused=1", "depth=2"):
        with pytest.raises(InputError, match="No run there has"):
            select_points(swept.runs, [wrong])


@pytest.mark.parametrize("declared", [["weights.bin"], []])
def test_seeds_that_change_nothing_are_said_to_and_give_quality_no_interval(declared, tmp_path):
    ignoring = SCRIPT.replace("params = job", 'job["seed"] *= job["params"]["fused"]; params = job')
    registry = trainer(tmp_path / "registry", script=ignoring, deterministic=declared)
    options = ["--registry", registry, "--output-dir", tmp_path / "out", "--seeds", "0,1,2"]
    said = call("run", *options, "--sweep", "fused=false,true").ok().out
    fixed, seeded = only(runs_in(tmp_path / "out")).points
    assert (fixed.seeds_changed_nothing, seeded.seeds_changed_nothing) == (True, False)
    quality = fixed.summaries["accuracy"]
    assert (quality.n, quality.median, quality.low, quality.variation) == (1, 0.5, None, None)
    assert (fixed.summaries["run time"].n, seeded.summaries["accuracy"].low) == (3, 0.48)
    for text in (said, next(tmp_path.glob("out/sweep-*/sweep.html")).read_text()):
        assert "The seeds changed nothing at point 1:" in text
