from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.reproduction import Comparison, MetricComparison, OutputComparison, Speed
from mlperf_harness.trust.caveats import caveats
from mlperf_harness.trust.pairs import RunPair, other_changes
from mlperf_harness.trust.registered import RegistryMatch
from mlperf_harness.trust.runs import Pages
from mlperf_harness.trust.verdicts import Gate, decide, failed_runs
from trust.values import (
    ACCURACY,
    CHECKPOINT,
    ENTRY,
    LAYERS,
    LOSS,
    OUTPUTS,
    RATE,
    RECIPE,
    code,
    digest,
    edited,
    image,
    run,
    scored,
    sha,
    span,
    with_files,
    with_metrics,
)

IDENTICAL = ("identical", "reproduce.bits")
WITHIN = ("within-tolerance", "reproduce.something")
RUN = run()
OTHER_BITS = OUTPUTS | {"weights.bin": "other weights", "predictions.npy": "other predictions"}
NO_QUALITY = RECIPE.replace(metrics={"rate": RATE}, quality_target=None)
BOUNDED = with_metrics(rate=RATE.replace(at_least=50))
UNREGISTERED, REGISTERED = RegistryMatch(), RegistryMatch((ENTRY,))
OTHER_IMAGE = image(layers=(digest("other packages"), *LAYERS[1:]))


def outside(rule):
    return "outside-tolerance", f"reproduce.{rule}"


def not_comparable(rule):
    return "not-comparable", f"reproduce.{rule}"


def rerun(recipe=RECIPE, **changes):
    return run(recipe, seconds=11.0, **changes)


def pair(original=RUN, again=None, registry=UNREGISTERED, rescored=None):
    return RunPair(original, again or rerun(original.recipe), registry, rescored)


def twice(recipe=RECIPE, **changes):
    return pair(run(recipe, **changes), rerun(recipe, **changes))


def verdict(pair):
    found, rule, _ = decide(pair)
    return found, rule.id


def reason(pair):
    return decide(pair)[2]


def test_an_output_that_is_unlike_its_untimed_copy_is_refuted():
    assert verdict(replace(pair(), unlike_its_copy="table.csv")) == outside("claims")


def test_an_honest_rerun_is_identical_with_nothing_to_add():
    honest = pair(again=rerun(rate=50), registry=REGISTERED, rescored=scored())
    weights = sha("trained weights")
    assert verdict(honest) == IDENTICAL
    assert reason(honest) == "The same bit for bit: weights.bin. The quality metrics are equal."
    assert honest.outputs == (OutputComparison(name="weights.bin", original=weights, rerun=weights),)
    assert [*caveats(honest), *failed_runs(honest)] == []


def test_equal_bits_are_identical_without_a_quality_metric_and_other_bits_are_not_comparable():
    assert verdict(twice(NO_QUALITY)) == IDENTICAL
    assert reason(twice(NO_QUALITY)) == "The same bit for bit: weights.bin."
    other = pair(run(NO_QUALITY), rerun(NO_QUALITY, outputs=OTHER_BITS))
    assert (verdict(other), reason(other)) == (
        not_comparable("something"),
        "It has no quality metric to compare.",
    )


@pytest.mark.parametrize("content", ["", "the script", "the data digits.csv", "source weights"])
def test_an_empty_output_or_a_copy_of_what_the_run_was_given_is_no_evidence(content):
    for recipe, expected in ((RECIPE, WITHIN), (NO_QUALITY, not_comparable("something"))):
        idle = twice(recipe.replace(checkpoint=CHECKPOINT), outputs={"weights.bin": content})
        assert verdict(idle) == expected
        assert "shows nothing" in reason(idle)
        assert any(note.startswith("Not counted as evidence: weights.bin is") for note in caveats(idle))


def test_an_output_that_either_run_was_given_is_no_evidence():
    holding = RECIPE.replace(code=RECIPE.code | code({"old.txt": "trained weights"}))
    assert verdict(pair(run(holding), rerun())) == verdict(pair(RUN, rerun(holding))) == WITHIN


def test_one_output_that_is_evidence_is_enough_but_all_must_be_equal():
    recipe, outputs = RECIPE.replace(deterministic=("weights.bin", "done")), OUTPUTS | {"done": ""}
    assert reason(twice(recipe, outputs=outputs)).startswith("The same bit for bit: weights.bin.")
    assert (
        verdict(pair(run(recipe, outputs=OUTPUTS | {"done": "yes"}), rerun(recipe, outputs=outputs)))
        == WITHIN
    )


def test_a_recipe_that_declares_no_deterministic_output_is_never_identical():
    for recipe, expected in ((RECIPE, WITHIN), (NO_QUALITY, not_comparable("something"))):
        undeclared = twice(recipe.replace(deterministic=()))
        assert verdict(undeclared) == expected
        assert "names no deterministic output" in reason(undeclared)


@pytest.mark.parametrize(
    ("theirs", "ours"), [({"runs/b": "b"}, {}), ({}, {"runs/b": "b"})], ids=["original", "rerun"]
)
def test_a_deterministic_output_that_only_one_run_wrote_is_a_difference(theirs, ours):
    recipe, both = RECIPE.replace(deterministic=("runs",)), {"runs/a": "a"}
    found = pair(run(recipe, outputs=both | theirs), rerun(recipe, outputs=both | ours))
    assert (verdict(found), found.changed) == (WITHIN, ["runs/b"])
    assert reason(found) == "Every quality metric is within its tolerance."


def test_dropping_a_deterministic_output_from_the_recipe_does_not_hide_that_it_differs():
    narrowed, outputs = RECIPE.replace(deterministic=("predictions.npy",)), OUTPUTS | {"weights.bin": "other"}
    assert verdict(pair(run(narrowed), rerun(narrowed, outputs=outputs))) == IDENTICAL
    assert verdict(pair(run(narrowed), rerun(narrowed, outputs=outputs), REGISTERED)) == WITHIN
    assert verdict(pair(run(narrowed), rerun(outputs=outputs))) == WITHIN
    assert verdict(pair(RUN, rerun(narrowed, outputs=outputs))) == WITHIN


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.9, WITHIN),
        (0.88, WITHIN),
        (0.92, WITHIN),
        *[(v, outside("tolerance")) for v in (0.879, 0.921, None)],
    ],
)
def test_other_bits_need_each_quality_metric_within_its_tolerance_on_either_side(value, expected):
    assert verdict(pair(again=rerun(outputs=OTHER_BITS, accuracy=value))) == expected


def test_a_metric_outside_its_tolerance_is_shown_with_both_values():
    far = pair(again=rerun(outputs=OTHER_BITS, accuracy=0.85))
    assert reason(far) == "accuracy is 0.85 against the claimed 0.9, with a tolerance of 0.02."
    assert "accuracy is missing against" in reason(pair(again=rerun(outputs=OTHER_BITS, accuracy=None)))


def test_a_metric_that_neither_run_could_compute_has_not_been_reproduced():
    assert verdict(twice(accuracy=None)) == outside("tolerance")


@pytest.mark.parametrize(("signed", "applied"), [(0.5, 0.02), (0.02, 0.02), (0.001, 0.001)])
def test_the_tighter_of_the_signed_and_the_registrys_tolerance_applies(signed, applied):
    recipe = with_metrics(accuracy=ACCURACY.replace(tolerance=signed))
    found = pair(run(recipe), rerun(recipe, outputs=OTHER_BITS, accuracy=0.85), REGISTERED)
    assert verdict(found) == outside("tolerance")
    assert found.metrics == (
        MetricComparison(
            name="accuracy",
            original=0.9,
            rerun=0.85,
            tolerance=applied,
            signed_tolerance=signed,
            self_reported=False,
            equal=False,
            within=False,
        ),
    )
    assert any("wider than the registry's 0.02" in note for note in caveats(found)) is (signed > applied)


def test_a_metric_that_the_registry_does_not_know_has_no_tolerance_so_renaming_one_gains_nothing():
    recipe = with_metrics(loss=LOSS)
    runs = run(recipe), rerun(recipe, outputs=OTHER_BITS, loss=0.51)
    assert verdict(pair(*runs)) == WITHIN
    assert verdict(pair(*runs, REGISTERED)) == outside("tolerance")
    assert [metric.self_reported for metric in pair(*runs).metrics] == [False, True]


def test_a_registrys_metric_that_an_older_recipe_lacks_is_not_demanded():
    newer = RegistryMatch((ENTRY.replace(metrics=ENTRY.metrics | {"loss": LOSS}),))
    assert verdict(pair(registry=newer)) == IDENTICAL


@pytest.mark.parametrize("witness", ["recipe", "report", "registry"])
def test_calling_a_quality_metric_one_of_performance_does_not_excuse_it(witness):
    relabelled = with_metrics(accuracy=ACCURACY.replace(kind="performance"))
    original, honest = run(relabelled, accuracy=0.99), run(accuracy=0.99)
    if witness != "registry":
        original = replace(original, **{witness: getattr(honest, witness)})
    registry = REGISTERED if witness == "registry" else UNREGISTERED
    assert verdict(pair(original, rerun(relabelled), registry)) == outside("tolerance")


@pytest.mark.parametrize(
    "forged",
    [
        edited(RUN, quality=RUN.report.quality.replace(value=0.99)),
        edited(RUN, quality=RUN.report.quality.replace(value=0.81)),
        edited(RUN, quality=RUN.report.quality.replace(value=None)),
        edited(RUN, metrics=run(accuracy=0.99).report.metrics),
        edited(RUN, performance={"seconds": 10, "metrics": {"accuracy": 0.99}}),
        edited(RUN, performance={"seconds": 10, "metrics": {"invented": 1}}),
        edited(RUN, metrics=(), quality={}),
    ],
)
def test_every_place_where_the_original_states_a_metric_is_held_to_the_rerun(forged):
    assert verdict(pair(forged)) == outside("tolerance")


def test_a_claim_raised_inside_the_tolerance_fails_where_equal_bits_are_promised():
    raised = pair(run(accuracy=0.943), rerun(accuracy=0.924))
    assert verdict(raised) == outside("same-score")
    assert reason(raised).startswith(
        "The deterministic outputs are the same bit for bit, and yet accuracy is 0.924 against the claimed 0.943."
    )


@pytest.mark.parametrize(("claim", "expected"), [(0.943, WITHIN), (0.99, outside("tolerance"))])
def test_where_they_are_not_promised_the_verdict_still_says_so_first(claim, expected):
    native = RECIPE.replace(numerics="native")
    raised = pair(run(native, accuracy=claim), rerun(native, accuracy=0.924))
    assert verdict(raised) == expected
    assert reason(raised).startswith("The deterministic outputs are the same bit for bit, and yet accuracy")


@pytest.mark.parametrize("values", [{"accuracy": 0.91}, {"rate": 101}])
def test_a_claim_that_the_originals_own_outputs_refute_has_no_tolerance(values):
    forged = pair(run(outputs=OTHER_BITS, **values), rescored=scored())
    [(name, claim)] = values.items()
    actual = {"accuracy": 0.9, "rate": 100}[name]
    assert verdict(forged) == outside("claims")
    assert f"{name} is claimed as {claim}, but the original's own outputs give {actual}." in reason(forged)


@pytest.mark.parametrize(
    ("recipe", "changes", "problem"),
    [
        (RECIPE, {"accuracy": 0.79}, "accuracy misses its target."),
        (BOUNDED, {"rate": 49}, "rate: 49 is below the bound of 50."),
        (RECIPE, {"rate": None}, "rate: it was not written."),
        (RECIPE, {"events": span(seen=9, claims=1)}, "`grep` without --line-buffered."),
        (RECIPE, {"events": span(claims=10.5)}, "in a step of 10.000 s."),
    ],
)
def test_an_original_that_claims_a_pass_which_it_did_not_earn_is_refuted(recipe, changes, problem):
    rescored = scored(recipe, **{name: value for name, value in changes.items() if name != "events"})
    original, again = run(recipe, **changes), rerun(recipe, **changes)
    forged = pair(edited(original, passed=True, problems=()), again, rescored=rescored)
    assert verdict(forged) == outside("claims")
    assert reason(forged).endswith(problem)
    assert verdict(pair(edited(original, passed=False), again, rescored=rescored)) == IDENTICAL


def test_a_step_without_events_has_no_timings_to_refute():
    found = pair(replace(RUN, events={}), replace(rerun(), events={}), rescored=scored())
    assert verdict(found) == IDENTICAL


@pytest.mark.parametrize("field", ["file", "against"])
@pytest.mark.parametrize(
    ("claim", "private", "expected"),
    [(0.9, "rows", WITHIN), (0.91, "rows", outside("claims")), (0.91, "other rows", WITHIN)],
)
def test_a_claim_on_a_withheld_output_is_held_to_a_rerun_that_wrote_the_same(field, claim, private, expected):
    recipe = with_metrics(accuracy=ACCURACY.replace(**{field: "private.npy"}))
    original = run(
        recipe, outputs=OUTPUTS | {"private.npy": "rows"}, withheld=["private.npy"], accuracy=claim
    )
    again = rerun(recipe, outputs=OUTPUTS | {"private.npy": private, "weights.bin": "other"}, rate=70)
    found = pair(original, again, rescored=scored(recipe, accuracy=None))
    assert verdict(found) == expected
    assert "The package has only the digests of: private.npy." in caveats(found)


@pytest.mark.parametrize(
    ("withheld", "claims"), [("weights.bin", {"accuracy": 0.91}), ("predictions.npy", {"rate": 999})]
)
def test_withholding_one_output_does_not_excuse_a_claim_on_another(withheld, claims):
    original = run(outputs=OUTPUTS | {"weights.bin": "other"}, withheld=[withheld], **claims)
    assert verdict(pair(original, rescored=scored())) == outside("claims")


def test_a_rerun_that_misses_the_target_fails_even_within_the_tolerance():
    found = pair(run(accuracy=0.8), rerun(outputs=OTHER_BITS, accuracy=0.79))
    assert verdict(found) == outside("checks")
    assert reason(found).endswith("accuracy is 0.79, which misses the target of 0.8.")


@pytest.mark.parametrize("accuracy", [0.9, 0.5], ids=["the original passed", "it missed only its target"])
def test_a_rerun_that_misses_a_performance_bound_fails_even_with_equal_bits(accuracy):
    found = pair(run(BOUNDED, accuracy=accuracy), rerun(BOUNDED, accuracy=accuracy, rate=49))
    assert verdict(found) == outside("checks")
    assert reason(found).endswith("rate: 49 is below the bound of 50.")


@pytest.mark.parametrize(("values", "mentioned"), [({"rate": 49}, True), ({"accuracy": 0.89}, False)])
def test_another_machine_class_is_mentioned_only_beside_a_missed_performance_bound(values, mentioned):
    recipe = with_metrics(BOUNDED, accuracy=ACCURACY.replace(at_least=0.9))
    original = edited(run(recipe), machine=RUN.report.machine.replace(machine_class="server"))
    found = pair(original, rerun(recipe, outputs=OTHER_BITS, **values))
    assert verdict(found) == outside("checks")
    assert reason(found).endswith("of another class: server.") is mentioned


def test_repeating_a_run_that_failed_gives_a_verdict_but_no_yes():
    failed = twice(BOUNDED, rate=49)
    assert verdict(failed) == IDENTICAL
    assert list(failed_runs(failed)) == [
        "The original did not pass its own checks. rate: 49 is below the bound of 50."
    ]


TIME_BOXED = with_metrics(rate=RATE.replace(time_boxed=True))
BOXED_ENTRY = RegistryMatch((ENTRY.replace(metrics=TIME_BOXED.metrics),))


@pytest.mark.parametrize(
    ("recipe", "registry", "outputs", "expected", "noted"),
    [
        pytest.param(RECIPE, UNREGISTERED, OUTPUTS, outside("counts"), False, id="fixed"),
        pytest.param(TIME_BOXED, UNREGISTERED, OUTPUTS, IDENTICAL, False, id="time-boxed"),
        pytest.param(RECIPE, UNREGISTERED, OTHER_BITS, WITHIN, True, id="it may have stopped early"),
        pytest.param(RECIPE.as_version(1), UNREGISTERED, OUTPUTS, IDENTICAL, True, id="version 1 cannot say"),
        pytest.param(RECIPE.as_version(1), REGISTERED, OTHER_BITS, outside("counts"), False, id="registered"),
        pytest.param(TIME_BOXED, REGISTERED, OUTPUTS, outside("counts"), False, id="falsely time-boxed"),
        pytest.param(
            RECIPE.as_version(1), BOXED_ENTRY, OUTPUTS, IDENTICAL, False, id="boxed by the registry"
        ),
    ],
)
def test_an_inflated_count_fails_where_the_recipe_fixes_it(recipe, registry, outputs, expected, noted):
    found = pair(run(recipe, events=span(items=1000)), rerun(recipe, outputs=outputs), registry)
    counts = "rate rests on 1000 items in 1 spans named 'epoch', and the rerun counted 100 in 1."
    assert verdict(found) == expected
    assert (counts in reason(found)) is (expected == outside("counts"))
    assert (counts in caveats(found)) is noted


def test_the_number_of_spans_counts_too_and_a_time_boxed_metric_excuses_no_other():
    recipe = RECIPE.replace(metrics={"boxed": RATE.replace(time_boxed=True)} | RECIPE.metrics)
    original = run(recipe, events=span(items=50) * 2, boxed=1)
    found = pair(original, rerun(recipe, boxed=1), REGISTERED)
    assert verdict(found) == outside("counts")
    assert "time_boxed: true" in reason(found)


def test_runs_of_two_recipes_may_count_differently():
    longer = rerun(RECIPE.replace(params={"epochs": 2}), events=span() * 2)
    assert verdict(pair(again=longer, registry=REGISTERED)) == IDENTICAL


@pytest.mark.parametrize(
    ("again", "said"),
    [
        (RUN, "They are one run"),
        (replace(RUN, signer="SHA256:anonymous", statement=digest("signed again")), "They are one run"),
        (run(accuracy=0.5), "They are one run"),
        (rerun(RECIPE.replace(workload="other")), "One is digits-train at max, and the other other at max."),
        (
            rerun(RECIPE.replace(profile="min"), accuracy=0.5),
            "One is digits-train at max, and the other digits-train at min.",
        ),
    ],
)
def test_two_copies_of_one_run_or_runs_of_two_workloads_are_no_pair_whatever_else_holds(again, said):
    assert verdict(pair(again=again)) == not_comparable("pair")
    assert reason(pair(again=again)).startswith(said)


@pytest.mark.parametrize("side", ["original", "rerun"])
@pytest.mark.parametrize(
    ("forge", "said"),
    [
        (lambda honest: edited(honest, seed=1), "the report's seed is 1"),
        (lambda honest: replace(honest, pages=Pages(False, True, True)), "report.csv states other scores"),
    ],
)
def test_a_run_that_contradicts_itself_is_not_comparable(side, forge, said):
    found = replace(pair(), **{side: forge(getattr(pair(), side))})
    assert verdict(found) == not_comparable("consistent")
    assert reason(found).startswith(f"The {side} contradicts itself: {said}")


def test_a_reason_gives_no_more_than_three_faults():
    extra = with_files(RUN, {f"recipe/code/{n}.py": sha("extra") for n in range(5)})
    assert reason(pair(extra)).count("recipe/code/") == 3
    assert reason(twice(RECIPE.replace(deterministic=tuple("abcde")))).count("was not written") == 3


def test_an_original_that_never_wrote_a_declared_output_is_not_comparable():
    recipe = RECIPE.replace(deterministic=("weights.bin", "plot.png"))
    found = pair(run(recipe), rerun(recipe, outputs=OUTPUTS | {"plot.png": "a plot"}))
    assert verdict(found) == verdict(twice(recipe)) == not_comparable("outputs")
    assert "plot.png was not written" in reason(found)


def test_a_registrys_objection_stands_against_equal_bits():
    found = pair(registry=RegistryMatch((ENTRY,), ("A note.",), "It is scored in another way."))
    assert (verdict(found), reason(found)) == (not_comparable("registry"), "It is scored in another way.")
    assert list(caveats(found)) == ["A note."]


@pytest.mark.parametrize("changes", [{}, {"seed": 1}])
def test_an_original_that_names_an_image_which_its_sources_do_not_build_is_not_comparable(changes):
    found = pair(edited(RUN, image=OTHER_IMAGE), rerun(RECIPE.replace(**changes)))
    assert verdict(found) == not_comparable("image")
    assert OTHER_IMAGE.digest in reason(found)


@pytest.mark.parametrize(
    ("changes", "built"),
    [
        ({}, image("linux-aarch64")),
        ({"code": code({"train.py": "edited"})}, OTHER_IMAGE),
        ({"locks": {"linux-64": digest("a newer lock")}}, OTHER_IMAGE),
        ({"layer_format": 2}, OTHER_IMAGE),
    ],
)
def test_another_platform_or_other_sources_may_build_another_image(changes, built):
    assert verdict(pair(again=edited(rerun(RECIPE.replace(**changes)), image=built))) == IDENTICAL


def test_a_refuted_claim_is_outside_tolerance_even_if_the_run_also_contradicts_itself():
    assert verdict(pair(edited(run(accuracy=0.99), seed=1))) == outside("tolerance")


@given(
    claim=st.sampled_from([0.9, 0.91, 0.95, None]),
    weights=st.tuples(*[st.sampled_from(["first", "second", "", "the script"])] * 2),
    numerics=st.sampled_from(["portable", "native"]),
)
def test_any_mix_of_bits_claims_and_numerics_gets_the_verdict_that_the_list_gives(claim, weights, numerics):
    recipe = RECIPE.replace(numerics=numerics)
    theirs, ours = ({"weights.bin": content} for content in weights)
    evidence = weights in (("first", "first"), ("second", "second"))
    if claim in (0.95, None) or (claim == 0.91 and evidence and numerics == "portable"):
        expected = "outside-tolerance"
    else:
        expected = "identical" if claim == 0.9 and evidence else "within-tolerance"
    assert (
        verdict(pair(run(recipe, outputs=theirs, accuracy=claim), rerun(recipe, outputs=ours)))[0] == expected
    )


@pytest.mark.parametrize(
    ("found", "caveat"),
    [
        (twice(RECIPE.replace(checkpoint=CHECKPOINT)), "did not train: model.safetensors (from source)."),
        (twice(RECIPE.replace(writable_code=True).as_version(1)), "version 1"),
        (
            twice(outputs=OUTPUTS | {"predictions.npy": "the data digits.csv"}),
            "accuracy is read from predictions.npy, which is a copy of the data digits/digits.csv.",
        ),
        (twice(with_metrics(loss=LOSS.replace(kind="performance"))), "calls them performance: loss."),
    ],
)
def test_what_bounds_an_identical_verdict_is_said_beside_it(found, caveat):
    [said] = caveats(found)
    assert verdict(found) == IDENTICAL
    assert caveat in said


@pytest.mark.parametrize("recipe", [with_metrics(loss=LOSS), RECIPE.replace(writable_code=True)])
def test_an_ordinary_run_has_no_caveat(recipe):
    assert list(caveats(twice(recipe))) == []


@pytest.mark.parametrize(
    ("names", "said"),
    [
        ("a", "1 other output differs: a."),
        ("ab", "2 other outputs differ: a, b."),
        ("abcde", "5 other outputs differ: a, b, c, d, e."),
        ("abcdef", "6 other outputs differ: a, b, c, d, e and 1 more."),
    ],
)
def test_a_verdict_says_how_many_other_outputs_differ(names, said):
    found = pair(again=rerun(outputs=OUTPUTS | {"weights.bin": "other"} | dict.fromkeys(names, "new")))
    assert (other_changes(found), list(caveats(found))) == (list(names), [said])


def result(verdict="identical", slowdown=1.0, unmet=(), **ratios):
    speed = Speed(
        original_seconds=1,
        rerun_seconds=1,
        slowdown=slowdown,
        remark="The machine classes differ.",
        metrics={},
        metric_slowdowns=ratios,
    )
    return Comparison(workload="digits-train", verdict=verdict, reason="", speed=speed, unmet=unmet)


@pytest.mark.parametrize(
    ("found", "by_default", "if_identical_is_required"),
    [
        (result("identical", slowdown=9), True, True),
        (result("within-tolerance"), True, False),
        (result("outside-tolerance"), False, False),
        (result("not-comparable").replace(speed=None), False, False),
        (result("identical", unmet=["The original did not pass."]), False, False),
    ],
)
def test_only_two_verdicts_are_a_yes_and_a_gate_can_only_take_one_away(
    found, by_default, if_identical_is_required
):
    assert Gate().applied(found).passed is Gate(max_slowdown=10).applied(found).passed is by_default
    assert Gate(identical=True).applied(found).passed is if_identical_is_required


@pytest.mark.parametrize(
    ("found", "unmet"),
    [
        (result(slowdown=2, rate=2), []),
        (result(slowdown=2.01), ["It took 2.010 times as long, and 2 is allowed."]),
        (result(slowdown=None), ["--max-slowdown cannot be checked. The machine classes differ."]),
        (result(rate=1, latency=900), ["latency is 900.000 times worse in the rerun, and 2 is allowed."]),
        (result(rate=None), ["rate is missing, or worse by no ratio, in the rerun, and 2 is allowed."]),
    ],
)
def test_max_slowdown_gates_the_time_and_each_performance_metric(found, unmet):
    assert list(Gate(max_slowdown=2).applied(found).unmet) == unmet


def test_every_condition_that_is_not_met_is_listed():
    found = result("within-tolerance", slowdown=3, unmet=["The original did not pass."])
    assert len(Gate(identical=True, max_slowdown=2).applied(found).unmet) == 3
