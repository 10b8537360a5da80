import pytest

from commands.sweep.trainer import call, variant
from mlperf_harness.commands.reproduction.repetitions import counterparts

STEADY = (1.00, 1.01, 1.02, 1.03, 1.04)


@pytest.fixture
def speed(swept, tmp_path):
    def speed(first, second):
        """Each side is a list of times, or of times with a machine class."""
        for name, side in (("a", first), ("b", second)):
            (tmp_path / name).mkdir()
            for entry in side:
                seconds, machine = entry if isinstance(entry, tuple) else (entry, "ours")
                variant(swept.runs[0], tmp_path / name, seconds, host={"machine_class": machine})
        results = call("compare", tmp_path / "a", tmp_path / "b", "--format", "json").ok().json["results"]
        assert len(results) == len(first)
        return results[0]["speed"]

    return speed


def test_a_slowdown_outside_the_interval_is_real(speed):
    found = speed(STEADY, [1.2 * seconds for seconds in STEADY])
    assert found["real"]
    assert 1 < found["interval"][0] < found["slowdown"] == pytest.approx(1.2)


def test_the_same_slowdown_among_scattered_times_is_not(speed):
    found = speed(STEADY, [0.9, 0.99, 1.224, 1.4, 1.5])
    assert (found["real"], found["slowdown"]) == (False, pytest.approx(1.2))


def test_runs_of_another_machine_class_do_not_make_up_the_numbers(speed):
    found = speed(STEADY, [9, 9.1, *[(9.2, "theirs")] * 5])
    assert (found["real"], found["runs"]) == (False, [5, 2])
    assert "Too few" in found["remark"]


def test_speeds_of_two_machine_classes_are_not_judged(speed):
    found = speed(STEADY, [(9, "theirs")] * 5)
    assert (found["real"], found["slowdown"]) == (False, None)


def test_after_a_change_of_code_each_point_meets_its_own(swept, tmp_path):
    changed = [variant(run, tmp_path, 1, recipe={"env": {"FASTER": "1"}}) for run in swept.runs]
    changed.sort(key=lambda run: -run.recipe.params["width"])
    found = counterparts(swept.runs, changed)
    assert [run.report.sweep.axes for run in found] == [run.report.sweep.axes for run in swept.runs]
    assert len({run.path for run in found}) == 4


def test_a_point_that_the_other_side_lacks_has_no_counterpart(swept):
    narrow, wide = ([run for run in swept.runs if run.recipe.params["width"] == width] for width in (2, 4))
    assert counterparts(narrow, wide) == [None, None]
