"""Outputs are paired across the times in their names, and never across any other number."""

from datetime import datetime

import pytest

from mlperf_harness.formats.measures import Metric
from mlperf_harness.trust.names import files_named, is_wildcard, pair_names, scored_files, wildcard_for


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("outputs/2026-01-02/10-11-12/model.pt", "outputs/2026-03-04/23-59-59/model.pt"),
        ("runs/2026-01-02_10-11-12/m.bin", "runs/2027-12-31_00-00-00/m.bin"),
        ("model-20260102-101112.pt", "model-20260304-090807.pt"),
        ("model_20260102101112.pt", "model_20260304090807.pt"),
        ("2026-01-02T10:11:12.123456.json", "2026-01-02T10:11:13.json"),
        ("2026-01-02 10:11:12.123456/a", "2026-01-03 11:11:12.654321/a"),
        ("run_20260102_101112_123456/a", "run_20260102_101113_654321/a"),
        ("run-2026-01-02-1011/a", "run-2026-01-02-1012/a"),
        ("2026/01/02/a", "2026/02/03/a"),
        ("02-01-2026.csv", "13-02-2026.csv"),
        ("at-10:11:12.log", "at-10:11:13.log"),
        ("runs/Jan02_10-11-12_host/a", "runs/Feb03_11-12-13_host/a"),
        ("events.out.tfevents.1767349872.host.7.0", "events.out.tfevents.1767349999.host.7.0"),
        ("m-1767349872123.pt", "m-1767349999456.pt"),
        ("m-1767349872123456.pt", "m-1767349999456789.pt"),
        ("m-1767349872123456789.pt", "m-1767349999456789123.pt"),
        ("m-1767349872.1234567.pt", "m-1767349999.98765.pt"),
        ("seed3/2026-01-02_10-11-12.pt", "seed3/2026-01-02_10-11-13.pt"),
        ("samples_2026-01-02.txt", "samples_2026-01-03.txt"),
    ],
)
def test_names_that_differ_only_in_time_are_paired(first, second):
    assert pair_names([first], [second]) == {first: second}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("model-100.pt", "model-200.pt"),
        ("model-100000.pt", "model-200000.pt"),
        ("model-20000000.pt", "model-20100000.pt"),
        ("model-1500000000.pt", "model-2000000000.pt"),
        ("model-1234567890.pt", "model-1234567891.pt"),
        ("seed-1/m.pt", "seed-2/m.pt"),
        ("seed-2023.pt", "seed-2024.pt"),
        ("seed_1767349872.pt", "seed_1767349873.pt"),
        ("seed=20260102/m.pt", "seed=20260103/m.pt"),
        ("global_step1767349872/m.pt", "global_step1767349873/m.pt"),
        ("layers-16-32-16.pt", "layers-16-32-32.pt"),
        ("loss-0.1767349872.pt", "loss-0.1767349873.pt"),
        ("2026-01-02_10-11-12/model-100.pt", "2026-01-02_10-11-13/model-200.pt"),
        ("2026-01-02_10-11-12_100.pt", "2026-01-02_10-11-12_200.pt"),
        ("2026-01-02_10-11-12_100000.pt", "2026-01-02_10-11-12_200000.pt"),
        ("2026-01-02_1.pt", "2026-01-02_2.pt"),
        ("2026-01-02/1000.pt", "2026-01-02/2000.pt"),
        ("2026-13-02.pt", "2026-14-02.pt"),
        ("a-2026-01-02.pt", "b-2026-01-02.pt"),
        ("a-2026-01-02.pt", "a-.pt"),
        ("version_0/m.pt", "version_1/m.pt"),
        ("mlp-1024_1024.pt", "mlp-1024_2048.pt"),
        ("mlp-1024_100000.pt", "mlp-1024_200000.pt"),
        ("m-260102.pt", "m-260103.pt"),
        ("m-260102_1000.pt", "m-260102_2000.pt"),
        ("seed_260102_101112.pt", "seed_260102_101113.pt"),
        ("2026-01-02_10-11-12_AMP.pt", "2026-01-02_10-11-12_PMP.pt"),
    ],
)
def test_names_that_differ_in_another_number_are_not(first, second):
    assert pair_names([first], [second]) == {}


@pytest.mark.parametrize(
    "form",
    [
        *(
            "%y%m%d_%H%M%S",
            "%y%m%d-%H%M%S",
            "%y%m%d%H%M%S",
            "%y%m%d_%H%M",
            "%y-%m-%d_%H-%M-%S",
            "%y-%m-%d-%H-%M",
        ),
        *(
            "%m%d_%H%M%S",
            "%m-%d_%H-%M",
            "%m-%d-%H-%M-%S",
            "%m_%d_%H_%M_%S",
            "%m-%d-%H:%M:%S",
            "%Y-%m%d-%H%M%S",
        ),
        *(
            "%d%m%Y_%H%M%S",
            "%m%d%Y_%H%M%S",
            "%a %b %e %H:%M:%S %Y",
            "%a_%b_%d_%H_%M_%S_%Y",
            "%B-%d-%Y_%H-%M-%S",
        ),
        *("%d-%B-%Y", "%Y-%m-%d-%I:%M:%S_%p", "%A_%d_%B_%Y_%Hh_%Mm_%Ss", "%y%m%d_%H%M%S_%f"),
    ],
)
def test_the_forms_that_scripts_give_to_strftime_are_paired(form):
    times = map(datetime.fromisoformat, ["2027-01-01T01:45:22.123456", "2028-11-23T14:05:09.654321"])
    assert {wildcard_for(f"exp_{time.strftime(form)}_3/m.pt") for time in times} == {"exp_*_3/m.pt"}


def test_a_twelve_hour_clock_is_put_in_order_of_time():
    theirs = [f"2026-01-02_{time}" for time in ("11-59-00_AM", "12-30-00_PM", "01-00-00_PM")]
    ours = [f"2026-01-03_0{hour}-00-00_AM" for hour in (1, 2, 3)]
    assert pair_names(theirs, ours) == dict(zip(theirs, ours, strict=True))


def test_equal_names_are_paired_first_and_the_rest_in_order_of_time():
    assert pair_names(["Feb01", "Jan31", "Mar05"], ["Mar05", "Apr01", "Mar31"]) == {
        "Mar05": "Mar05",
        "Jan31": "Mar31",
        "Feb01": "Apr01",
    }
    assert (
        pair_names(["01-01-2026", "31-12-2025"], ["03-02-2026", "04-02-2026"])["31-12-2025"] == "03-02-2026"
    )


def test_two_files_are_not_paired_with_one():
    assert pair_names(["2026-01-02.pt", "2026-01-03.pt"], ["2026-01-04.pt"]) == {}


def test_a_wildcard_stands_for_the_times_in_a_name():
    assert wildcard_for("outputs/2026-01-02/10-11-12/model-100.pt") == "outputs/*/model-100.pt"


def test_a_metric_names_a_file_itself_before_it_is_taken_as_a_wildcard():
    names = ["lr[1].json", "lr1.json", "runs/a/m.json", "runs/b/m.json"]
    assert files_named("lr[1].json", names) == ["lr[1].json"]
    assert files_named("runs", names) == files_named(None, names) == []
    assert scored_files([Metric(scorer="json", file="runs/*/m.json", against="lr1.json")], names) == [
        "runs/a/m.json",
        "runs/b/m.json",
        "lr1.json",
    ]
    assert [is_wildcard(name) for name in ("m.json", "*.json")] == [False, True]
