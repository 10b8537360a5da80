"""Which outputs count as equal, and what the verdict then says."""

import pytest

from mlperf_harness.formats.contents import Place, Reading
from mlperf_harness.formats.measures import Metric
from mlperf_harness.trust.agreement import same_bits
from mlperf_harness.trust.caveats import caveats
from mlperf_harness.trust.grading import recomputed
from mlperf_harness.trust.outputs import compared, described, stated_changes
from mlperf_harness.trust.pairs import RunPair, other_changes, scored_from_withheld
from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.verdicts import decide
from trust.values import RECIPE, run, scored, sha, span, with_metrics

STAMPED = Reading(digests=(sha("content"), sha("content")), metadata=("zip times",))
DATED = RECIPE.replace(deterministic=("runs/*/weights.bin",))
MONDAY, TUESDAY = "runs/2026-01-05_10-11-12", "runs/2026-01-06_13-14-15"


def pair(theirs, ours, recipe=RECIPE, readings=None, **values):
    original, rerun = (
        run(recipe, outputs=theirs),
        run(recipe, outputs=ours, seconds=11, events=span(at=1, seen=2), **values),
    )
    return RunPair(original, rerun, RegistryMatch(), readings=readings or {})


def test_outputs_that_differ_only_in_metadata_are_identical_and_listed():
    found = pair(
        {"weights.bin": "a", "b.zip": "a"},
        {"weights.bin": "b", "b.zip": "b"},
        RECIPE,
        {"weights.bin": STAMPED, "b.zip": STAMPED},
    )
    verdict, _, reason = decide(found)
    assert verdict == "identical"
    assert reason.startswith("The same but for metadata: weights.bin (zip times).")
    assert described(found.outputs[0]) == "It differs only in metadata: zip times."
    assert other_changes(found) == []


@pytest.mark.parametrize(
    "reading",
    [
        Reading(),
        STAMPED.replace(digests=None),
        STAMPED.replace(digests=(sha("a"), sha("b"))),
        STAMPED.replace(metadata=()),
    ],
)
def test_anything_short_of_equal_content_and_named_metadata_is_a_difference(reading):
    found = pair({"weights.bin": "a"}, {"weights.bin": "b"}, RECIPE, {"weights.bin": reading})
    assert (decide(found)[0], found.changed) == ("within-tolerance", ["weights.bin"])


def test_equal_content_must_earn_an_equal_score():
    found = pair({"weights.bin": "a"}, {"weights.bin": "b"}, RECIPE, {"weights.bin": STAMPED}, accuracy=0.89)
    verdict, rule, reason = decide(found)
    assert (verdict, rule.id) == ("outside-tolerance", "reproduce.same-score")
    assert "the same but for metadata, and yet" in reason


def test_a_folder_that_is_named_for_its_time_is_paired():
    theirs, ours = ({f"{day}/weights.bin": "w", f"{day}/log": "l"} for day in (MONDAY, TUESDAY))
    found = pair(theirs, ours, DATED)
    assert (decide(found)[0], other_changes(found)) == ("identical", [])
    assert described(found.outputs[0]) == f"The rerun named it {TUESDAY}/weights.bin."


def test_a_copy_is_no_evidence_under_a_name_with_another_time():
    found = pair({f"{MONDAY}/weights.bin": "the script"}, {f"{TUESDAY}/weights.bin": "the script"}, DATED)
    assert (decide(found)[0], found.evidence) == ("within-tolerance", [])


def test_a_wildcard_does_not_hide_what_a_metric_is_read_from():
    recipe = with_metrics(DATED, loss=Metric(scorer="json", file="runs/*/m.json", key="loss", tolerance=1))
    theirs, ours = ({f"{day}/weights.bin": "w", f"{day}/m.json": "the script"} for day in (MONDAY, TUESDAY))
    verdict, rule, _ = decide(found := pair(theirs, ours, recipe, loss=0.6))
    assert (verdict, rule.id) == ("outside-tolerance", "reproduce.claims")
    assert f"loss is read from {TUESDAY}/m.json, which is a copy of the sealed file train.py." in caveats(
        found
    )
    withheld = run(recipe, outputs=theirs, withheld=[f"{MONDAY}/m.json"])
    assert scored_from_withheld(withheld) == {"loss": [f"{MONDAY}/m.json"]}


def test_a_difference_says_where_it_is_and_what_was_left_unread():
    reading = Reading(
        places=[Place(where="line 2", how="'a', then 'b'")], more_places=2, problem="Too large."
    )
    outputs = compared({"a": "1", "b": "1"}, {"a": "2", "c": "1"}, {"a": reading})
    assert [described(output) for output in outputs] == [
        "Line 2: 'a', then 'b'. It differs in 2 more places. Too large.",
        "Only the original wrote it.",
        "Only the rerun wrote it.",
    ]
    assert not any(output.equal for output in outputs)


def test_reference_runs_are_compared_by_the_content_digests_in_their_reports():
    def report(day, bits, content):
        name = f"{day}/weights.bin"
        return run(DATED, outputs={name: bits}).report.replace(
            content_digests={name: sha(content)} if content else {}
        )

    stored = report(MONDAY, "a", "content")
    assert same_bits(stored, report(TUESDAY, "b", "content"))
    assert same_bits(stored, report(TUESDAY, "a", None))
    assert stated_changes(stored, report(TUESDAY, "b", "other")) == [f"{MONDAY}/weights.bin"]
    assert not same_bits(report(MONDAY, "a", None), report(MONDAY, "b", None))


def test_grading_accepts_a_recomputed_output_that_differs_only_in_metadata():
    def status(readings):
        return recomputed(run(), RECIPE, scored(), scored(), written, True, readings).status

    written = {"weights.bin": sha("stamped later"), "predictions.npy": sha("predictions")}
    assert (status({"weights.bin": STAMPED}), status({})) == ("pass", "fail")
