"""Bounds, scenarios and budgets that say one thing and mean another."""

from dataclasses import replace

import pytest

from commands.reference.quick_suite import make_suite
from mlperf_harness.commands.audits import bounds, scenario, status
from mlperf_harness.commands.audits.model import Subject
from mlperf_harness.formats.workloads import Workload
from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.scoring.judge import all_scorers


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    """What one rule holds against a workload that has these fields."""
    registry = load_registry(make_suite(tmp_path_factory.mktemp("checks") / "registry"))
    requirements = {r.rule.id: r for module in (bounds, scenario, status) for r in module.REQUIREMENTS}

    def said(rule, **fields):
        entry = {"environment": "environment.yml", "public": {"status": "performance-bearing"}}
        workload = Workload(**entry, **fields, command=None if "stages" in fields else "python main.py")
        subject = Subject(replace(registry, workloads={"probe": workload}), "probe", "development")
        findings = [f for f in requirements[rule].findings(subject) if f.status != "pass"]
        assert all(finding.blocking and finding.remedy for finding in findings)
        return " ".join(finding.message for finding in findings)

    return said


def metric(scorer, **fields):
    return {"scorer": scorer, "file": "found.npy", **fields}


MISS, MEET, OUTSIDE, ZEROS = "could miss", "could meet", "outside the scorer's range", "output of zeros"


@pytest.mark.parametrize(
    ("declared", "flaw"),
    [
        (metric("top1", at_least=0), MISS),
        (metric("agreement", at_most=1), MISS),
        (metric("agreement", at_least=-1, at_most=2), MISS),
        (metric("auroc_gain", at_least=-1), MISS),
        (metric("relative_error", at_least=0), MISS),
        (metric("relative_error", at_most=1e308), MISS),
        (metric("json", at_least=-1e99), MISS),
        (metric("perplexity", at_least=1), MISS),
        (metric("distinct", at_least=1), MISS),
        (metric("file_bytes", at_least=1), MISS),
        (metric("server_rate", at_least=0), MISS),
        (metric("seconds", at_least=0), MISS),
        (metric("agreement", against="found.npy", at_least=1), MISS),
        (metric("relative_error", against="found.npy", at_most=1e-6), MISS),
        (metric("speedup", key="a", options={"over": "a"}, at_least=0.9), MISS),
        (metric("top1", tolerance=1), MISS),
        (metric("top1", at_least=90), MEET),
        (metric("perplexity", at_most=0.5), MEET),
        (metric("mean_loss", at_most=0), MEET),
        (metric("json", at_least=2, at_most=1), MEET),
        (metric("top1", at_least=0.9, at_most=100), OUTSIDE),
        (metric("mean_loss", at_least=-1, at_most=2), OUTSIDE),
        (metric("auroc", at_least=0.5), ZEROS),
        (metric("relative_error", at_most=1), ZEROS),
        (metric("auroc", at_least=0.5, at_most=1), ZEROS),
        (metric("relative_error", at_least=0, at_most=1), ZEROS),
    ],
)
def test_a_check_that_checks_nothing_is_found_and_is_no_functional_check(said, declared, flaw):
    assert flaw in said("audit.bounds", metrics={"it": declared})
    assert flaw in said("audit.bounds", stages={"a": {"command": "a", "metrics": {"it": declared}}})
    assert said("audit.functional-check", metrics={"it": declared})


@pytest.mark.parametrize(
    "declared",
    [
        metric("top1", at_least=0.9, at_most=1),
        metric("agreement", at_least=1),
        metric("auroc", at_least=0.4, at_most=0.6),
        metric("relative_error", at_most=0),
        metric("mean_loss", at_least=0, at_most=2),
        metric("loss_drop", at_least=-0.01),
        metric("file_bytes", against="other.npy", at_least=1),
        metric("ranks", at_least=1),
        metric("json", at_most=0),
        metric("json", at_least=0),
    ],
)
def test_a_sound_bound_is_left_alone(said, declared):
    assert not said("audit.bounds", metrics={"it": declared})
    assert not said("audit.functional-check", metrics={"it": declared})


@pytest.mark.parametrize("declared", [metric("top1", at_most=0.99), metric("perplexity", at_least=5)])
def test_a_bound_on_the_good_side_alone_keeps_no_bad_run_out(said, declared):
    assert not said("audit.bounds", metrics={"it": declared})
    assert said("audit.functional-check", metrics={"it": declared})


@pytest.mark.parametrize(
    ("fields", "flaw"),
    [
        ({"profiles": {"pro": {"bounds": {"it": {"at_least": 0}}}}}, MISS),
        ({"profiles": {"min": {"target": 0}}}, MISS),
        ({"quality_target": {"metric": "it", "value": 0}}, MISS),
        ({"quality_target": {"metric": "it", "value": 91}}, MEET),
        (
            {"quality_target": {"metric": "it", "value": 2}, "metrics": {"it": metric("mean_loss")}},
            "the worst",
        ),
    ],
)
def test_targets_and_the_bounds_of_profiles_are_held_to_the_same(said, fields, flaw):
    assert flaw in said("audit.bounds", **{"metrics": {"it": metric("top1")}} | fields)


def test_a_profile_may_lift_a_bound_openly_but_max_then_has_no_check(said):
    fields = {"metrics": {"it": metric("top1", at_least=0.5)}, "profiles": {"max": {"bounds": {"it": {}}}}}
    assert not said("audit.bounds", **fields)
    assert said("audit.functional-check", **fields)


def test_every_scorer_has_its_range_unless_it_can_give_any_number():
    assert all_scorers().keys() - bounds.SCALES.keys() == {"json", "csv", "stdout", "mean", "median"}


@pytest.mark.parametrize(
    ("label", "scorers", "contradicts"),
    [
        ("server", ["offline_rate"], True),
        ("server", ["rate", "speedup"], True),
        ("server", ["single_stream_latency", "json"], True),
        ("offline", ["single_stream_latency", "rate"], True),
        ("single_stream", ["server_rate"], True),
        ("single_stream", ["rate"], True),
        ("training", ["offline_rate"], True),
        ("server", ["server_rate", "offline_rate"], False),
        ("server", ["json", "rate"], False),
        ("single_stream", ["time_per_item"], False),
        ("offline", ["rate", "seconds"], False),
        ("training", ["rate", "offline_rate"], False),
        ("inference", ["server_rate"], False),
    ],
)
def test_a_scenario_is_one_that_the_scorers_measure(said, label, scorers, contradicts):
    metrics = {scorer: metric(scorer, kind="performance") for scorer in scorers}
    assert bool(said("audit.scenario-measured", scenario=label, metrics=metrics)) == contradicts


@pytest.mark.parametrize(
    ("fits", "too_much", "words"),
    [
        ({"runtime_budget_seconds": 1800}, {"runtime_budget_seconds": 1801}, "1801 s"),
        ({"threads": 8}, {"threads": 9}, "9 threads"),
        ({"limits": {"memory": "8GiB"}}, {"limits": {"memory": "9GiB"}}, "9 GiB of memory"),
        ({"limits": {"shared_memory": "8GiB"}}, {"limits": {"shared_memory": "9GiB"}}, "9 GiB of shared"),
        ({"limits": {"disk": "32GiB"}}, {"limits": {"disk": "1TiB"}}, "1024 GiB of disk"),
    ],
)
def test_max_must_fit_a_laptop_and_pro_need_not(said, fits, too_much, words):
    assert not said("audit.laptop", profiles={"max": fits, "pro": too_much})
    assert words in said("audit.laptop", profiles={"max": too_much})


def test_max_answers_for_the_limits_that_it_takes_from_the_workload(said):
    assert said("audit.laptop", limits={"memory": "64GiB"}, profiles={"max": {}})
    assert not said("audit.laptop", limits={"memory": "64GiB"}, profiles={"max": {"limits": {}}})


def test_the_data_of_max_counts_towards_its_disk(said):
    fields = {"limits": {"disk": "32GiB"}, "datasets": ["numbers"]}
    assert "GiB of disk" in said("audit.laptop", **fields, profiles={"max": {}})
    assert not said("audit.laptop", **fields, profiles={"max": {"datasets": []}})


def test_a_timing_cannot_leave_the_spread_by_calling_itself_quality(said):
    steady = {"size": metric("file_bytes", kind="performance")}
    assert not said("audit.performance", metrics=steady | {"speed": metric("rate")})
    assert "speed is a timing" in said(
        "audit.performance", metrics=steady | {"speed": metric("rate", kind="quality")}
    )
