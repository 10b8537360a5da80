"""Numbers that a report or a log can overstate beside its metrics."""

import pytest

from mlperf_harness.formats.events import Point
from mlperf_harness.formats.measures import Series
from mlperf_harness.formats.scores import Line, Plot
from mlperf_harness.formats.workloads import Public
from mlperf_harness.trust import grading
from mlperf_harness.trust.caveats import caveats
from mlperf_harness.trust.pairs import RunPair
from mlperf_harness.trust.registered import Registered, RegistryMatch, entries_for, match
from mlperf_harness.trust.runs import contradictions, false_page
from mlperf_harness.trust.timings import clock_marks, timing_problems
from mlperf_harness.trust.verdicts import decide
from trust.values import ACCURACY, BASELINE, ENTRY, OUTPUTS, RECIPE, edited, run, scored, span, with_metrics

CURVE = Series(title="Curve", x="step", y="loss")
RENAMED = RECIPE.replace(workload="another-name", public=Public(status="score-bearing"))


def rule(original, rescored=None):
    return decide(RunPair(original, run(original.recipe, seconds=11.0), RegistryMatch(), rescored))[1].id


def test_a_timer_that_is_never_reset_claims_more_than_its_step():
    events = [event for index in range(4) for event in span(at=index, claims=index + 1)]
    assert list(timing_problems(4.5, events)) == [
        "The spans named 'epoch' claim 10.000 s, in a step of 4.500 s."
    ]


def test_workers_may_time_spans_of_one_name_side_by_side():
    (first, first_end), (second, second_end) = span(seen=10), span(at=9, seen=2)
    assert list(timing_problems(11.5, [first, second, first_end, second_end])) == []


@pytest.mark.parametrize(
    ("series", "y", "believed"),
    [(CURVE, 2.0, True), (CURVE, 0.001, False), (CURVE.replace(file="q.npy"), 0.001, True)],
)
def test_a_curve_shows_only_points_that_were_logged(series, y, believed):
    honest = run(
        RECIPE.replace(series={"curve": series}), events=[Point(mlperf="point", series="curve", x=1, y=2)]
    )
    plot = Plot(name="curve", series=series, lines=(Line(label="", points=((1, y),)),))
    assert (false_page(edited(honest, plots=(plot,))) == "") is believed


def test_a_total_time_must_be_the_sum_of_the_steps():
    assert (
        rule(edited(run(), performance=run().report.performance.replace(seconds=0.01)))
        == "reproduce.consistent"
    )


def test_a_report_cannot_say_that_it_met_a_target_which_it_missed():
    forged = edited(run(), quality=run().report.quality.replace(target=0.99, passed=True))
    assert list(contradictions(forged)) == ["the report says that 0.9 meets the target of 0.99"]


def test_a_self_reported_number_cannot_pass_for_one_that_the_host_computed():
    earned = scored().replace(
        metrics=tuple(m.replace(self_reported=m.name == "accuracy") for m in scored().metrics)
    )
    forged = edited(run(), metrics=tuple(m.replace(self_reported=False) for m in earned.metrics))
    assert rule(forged, earned) == "reproduce.claims"
    assert "does not mark accuracy as self-reported" in grading.score(forged, forged.recipe, earned).message


@pytest.mark.parametrize("seconds", [0.281, 41.5])
def test_changing_the_peak_memory_does_not_make_a_copy_another_run(seconds):
    original = run(RECIPE.replace(steps=RECIPE.steps[:1]), seconds=seconds, events=())
    copy = edited(original, steps=(original.report.steps[0].replace(peak_memory_bytes=1),))
    assert clock_marks(original) & clock_marks(copy)
    restarted = edited(copy, started="2030-01-01T00:00:00Z")
    assert decide(RunPair(original, restarted, RegistryMatch()))[1].id == "reproduce.pair"


def test_a_new_name_does_not_lift_a_public_workloads_ceiling():
    workloads = {
        "ours": ENTRY.replace(steps=RECIPE.steps),
        "other": ENTRY.replace(steps=(RECIPE.steps[0].replace(name="x"),)),
    }
    assert entries_for(RENAMED, workloads) == ["ours"]
    assert entries_for(RENAMED.replace(public=Public()), workloads) == []
    assert entries_for(RENAMED.replace(workload="other"), workloads) == ["other"]
    assert "it differs in name" in match(RENAMED, [(ENTRY, Registered(RECIPE))]).notes[0]


def test_a_public_status_that_no_registry_grants_is_pointed_out():
    assert "It calls itself score-bearing" in match(RENAMED, []).notes[0]


def test_a_line_that_a_pipe_held_back_cancels_against_the_next():
    held_back = [*span(seen=3, claims=1), *span(at=3, seen=0, claims=1), *span(at=3, seen=0, claims=1)]
    assert list(timing_problems(4, held_back)) == []


@pytest.mark.parametrize("report", [{"public": Public(status="systems-only")}, {"problems": ("It failed.",)}])
def test_a_report_states_the_recipes_status_and_passes_only_without_problems(report):
    assert rule(edited(run(), **report)) == "reproduce.consistent"


def test_easier_bounds_than_the_registrys_are_pointed_out():
    ours = with_metrics(accuracy=ACCURACY.replace(at_least=0.95))
    assert match(RECIPE, [(ENTRY, Registered(ours))]).notes[0].endswith("it differs in bounds.")


def test_other_threads_or_numerics_do_not_escape_the_baseline():
    entry = Registered(RECIPE, baseline=BASELINE, reference=RECIPE)
    assert entry.baseline_for(RECIPE.replace(profile="pro", threads=7, numerics="native")) == BASELINE


@pytest.mark.parametrize(
    ("basis", "baseline", "warned"),
    [("reference_runs", None, 1), ("reference_runs", BASELINE, 0), ("provisional", None, 0)],
)
def test_a_grade_says_when_it_lacked_the_reference_runs(basis, baseline, warned):
    expected = RECIPE.replace(quality_target=RECIPE.quality_target.replace(target_basis=basis))
    assert [found.status for found in grading.without_baseline(run(), expected, baseline)] == [
        "warn"
    ] * warned


def test_a_score_whose_file_no_evaluation_step_writes_is_not_called_recomputed():
    found = grading.recomputed(run(), RECIPE, scored(), scored(), {"other.txt": "0" * 64}, exact=True)
    assert (found.status, "was not computed again" in found.message) == ("warn", True)


@pytest.mark.parametrize(("predictions", "said"), [("predictions", False), ("other predictions", True)])
def test_a_claim_that_rests_on_a_withheld_output_is_said_to_be_unchecked(predictions, said):
    original = run(outputs=OUTPUTS | {"predictions.npy": predictions}, withheld=["predictions.npy"])
    notes = " ".join(caveats(RunPair(original, run(seconds=11.0), RegistryMatch())))
    assert ("The claim for accuracy could not be held" in notes) is said
