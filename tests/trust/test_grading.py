from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.datasets import Dossier
from mlperf_harness.formats.image import Image
from mlperf_harness.formats.measures import QualityTarget
from mlperf_harness.formats.report import CheckpointProvenance
from mlperf_harness.formats.workloads import SharedCheckpoint
from mlperf_harness.trust import grading
from mlperf_harness.trust.runs import Pages
from trust.papers import PAPER, paper_run, with_stage
from trust.values import (
    ACCURACY,
    BASELINE,
    CHECKPOINT,
    EVALUATE,
    LAYERS,
    LOSS,
    OUTPUTS,
    PINNED_IMAGE,
    RATE,
    RECIPE,
    TRAIN,
    code,
    dataset,
    digest,
    edited,
    image,
    run,
    scored,
    sha,
    told,
    with_files,
    with_metrics,
)

RUN, SCORE = run(), scored()
PUBLIC = RECIPE.replace(public={"status": "score-bearing"})
BY_LOSS = with_metrics(loss=LOSS).replace(quality_target=QualityTarget(metric="loss", value=0.6))
APPROVAL = {
    "decision": "approved",
    "by": "The maintainers",
    "date": "2026-01-01",
    "link": "https://example.org/1",
}
PROVENANCE = CheckpointProvenance(
    source_workload="source",
    source_run_selector="",
    source_statement_digest=CHECKPOINT.statement,
    source_quality_metric="accuracy",
    source_quality_value=0.9,
    target=None,
    target_basis=None,
    reference_runs=None,
    verified_baseline=BASELINE,
    artifact_policy="",
    files=CHECKPOINT.files,
)


def layers_of(recipe, layer=LAYERS[0]):
    return {recipe.locks["linux-64"]: layer} if recipe.locks else {}


def with_quality(run, **changes):
    return edited(run, quality=run.report.quality.replace(**changes))


@pytest.mark.parametrize("recipe", [RECIPE, PUBLIC, BY_LOSS, RECIPE.replace(steps=(TRAIN, EVALUATE))])
def test_an_honest_run_passes_every_rule(recipe):
    honest, score = run(recipe), scored(recipe)
    findings = {
        "artifacts": grading.artifacts(honest),
        "consistent": grading.consistent(honest),
        "pages": grading.pages(honest),
        "recipe": grading.recipe(honest, recipe),
        "image": grading.image(honest, recipe, layers_of(recipe)),
        "data": grading.data(honest, recipe),
        "scenario": grading.scenario(honest, recipe),
        "score": grading.score(honest, recipe, score),
        "target": grading.target(honest, score),
        "terms": grading.terms(honest, recipe, BASELINE),
    }
    assert [told(found) for found in findings.values()] == [(f"grade.{name}", "pass") for name in findings]
    assert findings["score"].values == {"value": score.quality.value}
    assert findings["target"].values == {"value": score.quality.value, "target": recipe.quality_target.value}


@pytest.mark.parametrize(
    "name", [name for name in RUN.files if not name.startswith(("outputs/", "recipe/code/"))]
)
def test_a_run_that_lacks_a_report_lock_or_log_fails(name):
    found = grading.artifacts(with_files(RUN, {name: None}))
    assert told(found) == ("grade.artifacts", "fail")
    assert f"absent: {name}." in found.message


@pytest.mark.parametrize("name", ["predictions.npy", "reference.npy"])
def test_a_package_may_withhold_any_output_but_one_that_is_scored(name):
    expected = with_metrics(accuracy=ACCURACY.replace(against="reference.npy"))
    assert list(grading.withheld(run(withheld=["weights.bin"]), expected)) == []
    [found] = grading.withheld(run(withheld=["weights.bin", name]), expected)
    assert told(found) == ("grade.artifacts", "fail")
    assert f"digests of {name}," in found.message
    assert found.remedy


def test_a_run_that_contradicts_itself_fails_and_its_first_five_contradictions_are_named():
    found = grading.consistent(with_files(RUN, {f"recipe/code/{n}.py": sha("extra") for n in range(9)}))
    assert told(found) == ("grade.consistent", "fail")
    assert [n for n in range(9) if f"/{n}.py" in found.message] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("pages", "status"),
    [
        (Pages(same_scores=False, same_page=True, shows_headline=True), "fail"),
        (Pages(same_scores=True, same_page=False, shows_headline=False), "fail"),
        (Pages(same_scores=True, same_page=False, shows_headline=True), "warn"),
    ],
)
def test_a_page_with_another_score_fails_and_one_that_is_only_drawn_differently_warns(pages, status):
    found = grading.pages(replace(RUN, pages=pages))
    assert told(found) == ("grade.pages", status)
    assert ("mlperf report" in found.remedy) is (status == "warn")


@pytest.mark.parametrize("profile", ["min", "max", "pro"])
@pytest.mark.parametrize(
    ("changes", "differs", "swept"),
    [
        ({"params": {"epochs": 99}}, ["parameters"], True),
        ({"threads": 8, "numerics": "native", "device": "cuda"}, ["threads", "numerics", "device"], True),
        ({"code": code({"train.py": "edited"})}, ["code"], False),
        ({"env": {"CHEAT": "1"}, "threads": 8}, ["variables", "threads"], False),
        ({"writable_code": True}, ["writable code"], False),
        ({"checkpoint": CHECKPOINT}, ["checkpoint"], False),
    ],
)
def test_a_changed_recipe_fails_unless_it_is_a_setting_that_pro_may_sweep(profile, changes, differs, swept):
    expected = RECIPE.replace(profile=profile)
    found = grading.recipe(run(expected.replace(**changes)), expected)
    assert told(found) == ("grade.recipe", "warn" if swept and profile == "pro" else "fail")
    assert found.values == {"differs": differs}
    assert bool(found.remedy) is found.blocking


@pytest.mark.parametrize(
    ("registry", "in_recipe", "in_report", "status"),
    [
        ({"memory": "1GiB", "disk": 1}, "1GiB", "1GiB", "pass"),
        ({"memory": "1GiB", "disk": 1}, "0.5GiB", "0.5GiB", "pass"),
        ({"memory": "1GiB", "disk": 1}, "2GiB", "1GiB", "fail"),
        ({"memory": "1GiB", "disk": 1}, "1GiB", "2GiB", "fail"),
        ({"memory": "1GiB", "disk": 1}, None, None, "fail"),
        ({"memory": "1GiB"}, "2GiB", "2GiB", "pass"),
        ({"disk": 1}, "2GiB", "2GiB", "pass"),
    ],
)
def test_more_memory_fails_only_where_the_data_must_outgrow_it(registry, in_recipe, in_report, status):
    submitted = edited(run(RECIPE.replace(limits={"memory": in_recipe})), limits={"memory": in_report})
    found = grading.recipe(submitted, RECIPE.replace(limits=registry))
    assert told(found) == ("grade.recipe", status)
    assert found.values.get("differs") == (["memory limit"] if status == "fail" else None)


@pytest.mark.parametrize(
    ("claimed", "package_layer"),
    [
        (image(layers=(digest("other packages"), *LAYERS)), LAYERS[0]),
        (image(layers=()), LAYERS[0]),
        (image(), None),
        (image().replace(digest=digest("another image")), LAYERS[0]),
        (image().replace(platform="linux-aarch64"), LAYERS[0]),
    ],
)
def test_an_image_that_is_not_built_on_the_registrys_packages_fails(claimed, package_layer):
    found = grading.image(edited(RUN, image=claimed), RECIPE, layers_of(RECIPE, package_layer))
    assert told(found) == ("grade.image", "fail")


def test_each_stage_is_held_to_the_packages_of_its_own_environment():
    recipe = PAPER
    for name in PAPER.stages:
        recipe = with_stage(name, recipe, locks={"linux-64": digest(f"the lock of {name}")})
    layers = {digest(f"the lock of {name}"): digest(name) for name in PAPER.stages}
    assert grading.image(paper_run(recipe), recipe, layers).status == "pass"
    found = grading.image(paper_run(recipe), recipe, layers | {digest("the lock of plot"): LAYERS[0]})
    assert found.status == "fail"
    assert found.message.startswith("The image of plot does not have the package layer")


@pytest.mark.parametrize("layer_format", [1, 2])
def test_an_image_is_held_to_the_digest_of_its_own_layer_format(layer_format):
    claimed = image().replace(digest=Image("linux-64", LAYERS, layer_format).digest)
    found = grading.image(
        edited(RUN, image=claimed), RECIPE.replace(layer_format=layer_format), layers_of(RECIPE)
    )
    assert found.status == "pass"


def test_where_the_registry_pins_an_image_only_that_one_passes():
    expected = RECIPE.replace(locks={}, image=PINNED_IMAGE)
    assert told(grading.image(run(expected), expected, {})) == ("grade.image", "pass")
    assert told(grading.image(RUN, expected, layers_of(RECIPE))) == ("grade.image", "fail")


@pytest.mark.parametrize(
    ("submitted", "expected", "status"),
    [
        (RECIPE.replace(inputs=[dataset(files=["easy.csv"])]), RECIPE, "fail"),
        (RECIPE.replace(inputs=[]), RECIPE, "fail"),
        (RECIPE.replace(inputs=[dataset(dossier=Dossier(title="Renamed"))]), RECIPE, "pass"),
        (RECIPE, RECIPE.replace(data_mode="synthetic"), "fail"),
        (*[PUBLIC.replace(data_mode="synthetic")] * 2, "fail"),
        (*[PUBLIC.replace(data_mode="synthetic", profile="min")] * 2, "pass"),
        (*[RECIPE.replace(data_mode="synthetic")] * 2, "pass"),
    ],
)
def test_the_data_and_its_label_are_the_registrys_and_real_for_a_public_result(submitted, expected, status):
    assert told(grading.data(run(submitted), expected)) == ("grade.data", status)


@pytest.mark.parametrize(
    ("claimed", "expected", "status"),
    [
        ("server", RECIPE, "fail"),
        ("training", RECIPE.replace(scenario="training"), "pass"),
        ("training", PUBLIC.replace(scenario="training"), "fail"),
    ],
)
def test_the_scenario_is_the_registrys_and_a_public_one_for_a_public_result(claimed, expected, status):
    assert told(grading.scenario(edited(RUN, scenario=claimed), expected)) == ("grade.scenario", status)


@pytest.mark.parametrize(
    ("forged", "fault"),
    [
        (run(accuracy=0.901), "accuracy is claimed as 0.901, and the outputs give 0.9."),
        (with_quality(RUN, value=0.99), "accuracy is claimed as 0.99,"),
        (edited(RUN, metrics=run(rate=None).report.metrics), "rate is claimed as None,"),
        (edited(RUN, performance={"seconds": 10, "metrics": {"rate": 999}}), "rate is claimed as 999"),
        (edited(RUN, performance={"seconds": 10, "metrics": {"flops": None}}), "has no such metric"),
        (with_quality(RUN, metric="rate", value=100), "headline metric is rate, and should be accuracy"),
        (with_quality(RUN, metric=None), "headline metric is None"),
        (edited(RUN, performance={"seconds": 1}), "total time"),
    ],
)
def test_a_claim_that_the_outputs_do_not_give_fails_wherever_it_stands(forged, fault):
    found = grading.score(forged, RECIPE, SCORE)
    assert (told(found), found.values) == (("grade.score", "fail"), {"value": 0.9})
    assert fault in found.message


@given(st.floats(0, 1))
def test_no_tolerance_applies_to_a_claim(claim):
    found = grading.score(with_quality(RUN, value=claim), RECIPE, SCORE)
    assert found.blocking is (abs(claim - 0.9) > 1e-12)


def test_a_grade_says_when_the_workload_states_a_metric_itself():
    assert "states them itself" in grading.score(run(BY_LOSS), BY_LOSS, scored(BY_LOSS)).message
    assert grading.score(RUN, RECIPE, SCORE).message == "All 2 metrics follow from the outputs."


def test_a_metric_that_the_registry_now_defines_otherwise_fails_without_being_called_false():
    today = RECIPE.replace(metrics=RECIPE.metrics | {"accuracy": ACCURACY.replace(file="other.npy")})
    found = grading.score(with_quality(RUN, value=0.5), today, SCORE)
    assert found.status == "fail"
    assert found.message.startswith("accuracy is 0.5 as the run defines it, and ")


def test_outputs_that_miss_the_target_fail_whatever_the_report_says():
    found = grading.target(RUN, scored(accuracy=0.7))
    assert (told(found), found.values) == (("grade.target", "fail"), {"value": 0.7, "target": 0.8})
    assert "misses the target" in found.message


def test_a_run_that_says_it_failed_is_believed():
    found = grading.target(edited(RUN, passed=False, problems=["It ran out of time."]), SCORE)
    assert told(found) == ("grade.target", "fail")
    assert "It ran out of time." in found.message


@pytest.mark.parametrize("where", ["recipe", "report"])
@pytest.mark.parametrize(
    ("least", "most", "status"),
    [
        (50, 200, "pass"),
        (60, 150, "pass"),
        (49, 200, "fail"),
        (50, 201, "fail"),
        (None, 200, "fail"),
        (50, None, "fail"),
    ],
)
def test_a_run_may_claim_harder_bounds_than_the_registrys_but_no_easier_ones(where, least, most, status):
    ours = with_metrics(rate=RATE.replace(at_least=50, at_most=200))
    theirs = run(with_metrics(rate=RATE.replace(at_least=least, at_most=most), loss=LOSS))
    found = grading.target(replace(run(ours), **{where: getattr(theirs, where)}), scored(ours))
    assert told(found) == ("grade.target", status)
    assert ("easier bounds than the registry's for: rate." in found.message) is found.blocking


@pytest.mark.parametrize("where", ["recipe", "report"])
@pytest.mark.parametrize(
    ("ours", "target", "status"),
    [
        (RECIPE, 0.85, "pass"),
        (RECIPE, 0.79, "fail"),
        (RECIPE, 0, "fail"),
        (BY_LOSS, 0.55, "pass"),
        (BY_LOSS, 0.61, "fail"),
    ],
)
def test_a_run_may_claim_a_harder_target_than_the_registrys_but_no_easier_one(where, ours, target, status):
    theirs = run(ours.replace(quality_target=ours.quality_target.replace(value=target)))
    found = grading.target(replace(run(ours), **{where: getattr(theirs, where)}), scored(ours))
    assert told(found) == ("grade.target", status)


def test_a_report_that_hides_the_registrys_target_fails():
    assert told(grading.target(with_quality(RUN, target=None), SCORE)) == ("grade.target", "fail")


@pytest.mark.parametrize("headline", [ACCURACY, ACCURACY.replace(at_least=0.8)])
def test_a_workload_without_a_declared_target_passes_on_its_bounds(headline):
    recipe = with_metrics(accuracy=headline).replace(quality_target=None)
    assert told(grading.target(run(recipe), scored(recipe))) == ("grade.target", "pass")


@pytest.mark.parametrize(
    ("submitted", "differs"),
    [
        (run(with_metrics(accuracy=ACCURACY.replace(tolerance=1))), "metrics and tolerances"),
        (run(RECIPE.replace(deterministic=())), "deterministic outputs"),
        (run(RECIPE.replace(limits={})), "limits"),
        (edited(RUN, limits={}), "limits"),
        (edited(run(RECIPE.replace(limits={})), limits=RECIPE.limits), "limits"),
        *[
            (
                edited(RUN, datasets=[RUN.report.datasets[0].replace(**{field: "public-ok-bundled"})]),
                "licences",
            )
            for field in ("attribution", "license", "license_text", "license_status", "public_release_status")
        ],
        (edited(RUN, verified_baseline=BASELINE.replace(value=0.5)), "verified baseline"),
        (
            edited(
                RUN, checkpoint_provenance=PROVENANCE.replace(verified_baseline=BASELINE.replace(value=0.5))
            ),
            "verified baseline",
        ),
        (edited(RUN, notice="An official result."), "notice"),
    ],
)
def test_other_terms_than_the_registrys_only_warn(submitted, differs):
    found = grading.terms(submitted, RECIPE, BASELINE)
    assert (told(found), found.blocking) == (("grade.terms", "warn"), False)
    assert found.values == {"differs": [differs]}


@pytest.mark.parametrize(
    "changes",
    [
        {"verified_baseline": BASELINE},
        {"checkpoint_provenance": PROVENANCE},
        {"datasets": [RUN.report.datasets[0].replace(title="Renamed")]},
    ],
)
def test_a_run_that_shows_the_registrys_baseline_and_licences_states_its_terms(changes):
    assert grading.terms(edited(RUN, **changes), RECIPE, BASELINE).status == "pass"


@pytest.mark.parametrize(
    ("claimed", "registered", "status"),
    [
        ("score-bearing", "score-bearing", "pass"),
        ("performance-bearing", "performance-bearing", "pass"),
        ("performance-bearing", "score-bearing", "pass"),
        ("experimental", "score-bearing", "pass"),
        ("score-bearing", "performance-bearing", "fail"),
        ("score-bearing", "experimental", "fail"),
        ("performance-bearing", "systems-only", "fail"),
        ("systems-only", "systems-only", "warn"),
        ("experimental", "experimental", "warn"),
    ],
)
def test_a_run_claims_no_higher_status_than_the_registry_gives(claimed, registered, status):
    found = grading.public(
        edited(RUN, public={"status": claimed}), RECIPE.replace(public={"status": registered})
    )
    assert told(found) == ("grade.public", status)
    assert registered in found.message


def released(status, **more):
    return PUBLIC.replace(inputs=[dataset(dossier=Dossier(public_release_status=status, **more))])


@pytest.mark.parametrize(
    ("submitted", "reason"),
    [
        (run(PUBLIC.replace(profile="min")), "its profile is min"),
        (run(PUBLIC.replace(profile="pro")), "its profile is pro"),
        (run(released("restricted-needs-approval")), "no approval is recorded for digits"),
        (run(released("needs-release-decision")), "no approval is recorded for digits"),
        (edited(run(PUBLIC), image=image().replace(emulated=True)), "emulation"),
    ],
)
def test_an_honest_run_that_cannot_be_public_is_told_why_and_still_passes(submitted, reason):
    found = grading.public(submitted, submitted.recipe)
    assert (told(found), found.blocking) == (("grade.public", "warn"), False)
    assert reason in found.message


@pytest.mark.parametrize(
    "recipe", [released("public-ok-fetch-only"), released("restricted-needs-approval", approvals=[APPROVAL])]
)
def test_released_or_approved_data_can_give_a_public_result(recipe):
    assert grading.public(run(recipe), recipe).status == "pass"


@pytest.mark.parametrize(
    ("recipe", "values", "surprise"),
    [
        (RECIPE, {"accuracy": 1.0}, "accuracy is 1, and the best reference run gave 0.91."),
        (RECIPE, {"accuracy": 0.931}, "accuracy is 0.931, and the best reference run gave 0.91."),
        (RECIPE, {"accuracy": 0.93}, ""),
        (RECIPE, {"accuracy": 0.1}, ""),
        (RECIPE, {"accuracy": None}, ""),
        (BY_LOSS, {"loss": 0.78}, "loss is 0.78, and the best reference run gave 0.89."),
        (BY_LOSS, {"loss": 0.79}, ""),
        (BY_LOSS, {"loss": 5}, ""),
    ],
)
def test_only_a_score_better_than_every_reference_run_by_more_than_the_tolerance_surprises(
    recipe, values, surprise
):
    baseline, score = BASELINE.replace(metric=recipe.quality_target.metric), scored(recipe, **values)
    assert grading.beats_reference(recipe, score, baseline) == surprise
    assert grading.beats_reference(recipe, score, None) == ""


def test_a_surprising_score_does_not_pass_without_a_rerun():
    found = grading.confirmed(run(accuracy=1), "It is high.", scored(accuracy=1), None)
    assert (told(found), found.blocking) == (("grade.plausible", "unchecked"), True)
    assert "--recompute" in found.remedy


@pytest.mark.parametrize(
    ("numerics", "value", "status"),
    [
        ("portable", 0.95, "pass"),
        ("portable", 0.949, "fail"),
        ("portable", None, "fail"),
        ("native", 0.93, "pass"),
        ("native", 0.929, "fail"),
    ],
)
def test_a_rerun_confirms_it_exactly_where_bits_are_promised_and_else_within_tolerance(
    numerics, value, status
):
    recipe = RECIPE.replace(numerics=numerics)
    rerun = run(recipe, accuracy=value).report
    found = grading.confirmed(run(recipe, accuracy=0.95), "It is high.", scored(accuracy=0.95), rerun)
    assert (told(found), found.values) == (("grade.plausible", status), {"value": value})


SOURCE = run(RECIPE.replace(workload="source"))
DERIVED = edited(run(RECIPE.replace(checkpoint=CHECKPOINT)), checkpoint_provenance=PROVENANCE)


def showing(**changes):
    return edited(DERIVED, checkpoint_provenance=PROVENANCE.replace(**changes))


def test_a_checkpoint_from_the_wanted_workload_and_profile_has_a_good_lineage():
    assert grading.lineage_problem(DERIVED, SOURCE, SharedCheckpoint(workload="source"), "max") == ""


@pytest.mark.parametrize(
    ("submitted", "source", "problem"),
    [
        (DERIVED, None, "does not record"),
        (RUN, SOURCE, "does not record"),
        (run(RECIPE.replace(checkpoint=CHECKPOINT.replace(files={}))), SOURCE, "does not record"),
        (DERIVED, RUN, "not from source at max"),
        (DERIVED, run(SOURCE.recipe.replace(profile="pro")), "not from source at max"),
        (edited(DERIVED, checkpoint_provenance=None), SOURCE, "checkpoint_provenance"),
        (showing(source_statement_digest=digest("other")), SOURCE, "checkpoint_provenance"),
        (showing(source_quality_value=0.99), SOURCE, "checkpoint_provenance"),
        (showing(files={"model.safetensors": sha("other")}), SOURCE, "checkpoint_provenance"),
    ],
)
def test_any_other_checkpoint_does_not(submitted, source, problem):
    assert problem in grading.lineage_problem(submitted, source, SharedCheckpoint(workload="source"), "max")


EVALUATED = with_metrics(rate=RATE.replace(file="queries.npy")).replace(
    deterministic=("weights.bin", "logits.npy")
)
EVALUATION = {"predictions.npy": "predictions", "logits.npy": "logits", "queries.npy": "latencies"}


@pytest.mark.parametrize(
    ("exact", "written", "accuracy", "status", "said"),
    [
        (True, {}, 0.9, "pass", "same outputs"),
        (False, {}, 0.9, "pass", "same outputs"),
        (False, {"queries.npy": "other latencies"}, 0.9, "pass", "same outputs"),
        (True, {"predictions.npy": "not declared deterministic"}, 0.9, "pass", "same outputs"),
        (True, {"logits.npy": "other"}, 0.9, "fail", "does not give the submitted logits.npy."),
        (True, {}, 0.899, "fail", "0.899 from the checkpoint, and 0.9 from the submitted outputs."),
        (False, {"logits.npy": "other"}, 0.9, "warn", "another logits.npy,"),
        (False, {"predictions.npy": "other"}, 0.88, "warn", "another predictions.npy,"),
        (False, {"predictions.npy": "other"}, 0.879, "fail", "0.879 from the checkpoint"),
        (False, {}, None, "fail", "accuracy: it was not written."),
    ],
)
def test_evaluating_the_checkpoint_again_must_give_the_submitted_outputs(
    exact, written, accuracy, status, said
):
    submitted = run(EVALUATED, outputs=OUTPUTS | EVALUATION)
    digests = {name: sha(content) for name, content in (EVALUATION | written).items()}
    found = grading.recomputed(submitted, EVALUATED, SCORE, scored(accuracy=accuracy), digests, exact)
    assert (told(found), found.values) == (("grade.recompute", status), {"value": accuracy})
    assert said in found.message


def test_a_checkpoint_that_misses_the_target_fails_even_within_the_tolerance():
    found = grading.recomputed(RUN, RECIPE, scored(accuracy=0.8), scored(accuracy=0.79), {}, False)
    assert (found.status, found.message) == ("fail", "accuracy is 0.79, which misses the target of 0.8.")


@pytest.mark.parametrize("evaluated", [0.9, None])
def test_a_metric_that_the_evaluation_confirms_or_does_not_state_is_not_overruled(evaluated):
    assert grading.overruled(RUN, SCORE, scored(accuracy=evaluated)) is None


def test_a_submitted_log_that_overrules_the_evaluation_is_pointed_out():
    found = grading.overruled(RUN, scored(BY_LOSS), scored(BY_LOSS, loss=0.55))
    assert (told(found), found.values) == (("grade.recompute", "warn"), {"value": 0.5})
    assert "loss is 0.55 from the checkpoint, and 0.5 with" in found.message
    assert "mlperf reproduce" in found.remedy
