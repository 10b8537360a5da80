import pytest

from mlperf_harness.formats.measures import QualityTarget
from mlperf_harness.formats.workloads import Step
from mlperf_harness.trust.registered import Registered, RegistryMatch, match
from trust.values import (
    ACCURACY,
    BASELINE,
    CHECKPOINT,
    ENTRY,
    EVALUATE,
    LOSS,
    PINNED_IMAGE,
    RATE,
    RECIPE,
    TRAIN,
    code,
    dataset,
    digest,
    with_metrics,
)

OLD_CODE = {"code": code({"train.py": "last year's script"})}
EARLIER = {
    "code": OLD_CODE,
    "locks": {"locks": {"linux-64": digest("last year's lock")}},
    "image": {"locks": {}, "image": PINNED_IMAGE},
    "layer format": {"layer_format": 0},
    "steps": {"steps": (TRAIN, EVALUATE)},
    "variables": {"env": {"MODE": "old"}},
    "parameters": {"params": {"epochs": 3}},
    "prepare parameters": {"prepare_params": {"split": 3}},
    "threads": {"threads": 1},
    "numerics": {"numerics": "native"},
}
MIN = RECIPE.replace(profile="min", params={"epochs": 1})
PRO = RECIPE.replace(profile="pro", params={"epochs": 9})
STRANGER = RECIPE.replace(
    code=code({"train.py": "my own script"}),
    steps=[Step(name="run", command="python mine.py")],
    writable_code=True,
    metrics={"accuracy": LOSS},
)
"""An author's own experiment, which happens to bear the name of the registry's."""


def with_evidence(recipe=RECIPE, *earlier):
    carried_over = [found.execution_digest for found in (*earlier, RECIPE)]
    return Registered(recipe, baseline=BASELINE, reference=RECIPE, carried_over=carried_over)


def differences(registered, claimed):
    return registered.expected(claimed).replace().differs_from(claimed)


def matched(recipe, entry=ENTRY, ours=RECIPE):
    return match(recipe, [(entry, ours and Registered(ours))])


@pytest.mark.parametrize("registered", [Registered(RECIPE), with_evidence()])
@pytest.mark.parametrize("version", [1, 2])
def test_the_registrys_recipe_is_expected_at_any_seed_and_in_any_version(registered, version):
    claimed = RECIPE.as_version(version).replace(seed=7)
    assert registered.expected(claimed) == claimed


@pytest.mark.parametrize("changes", EARLIER.values(), ids=EARLIER)
def test_an_earlier_recipe_is_expected_only_if_signed_evidence_carries_it_over(changes):
    earlier = RECIPE.replace(**changes)
    claimed = earlier.replace(seed=7)
    assert differences(with_evidence(RECIPE, earlier), claimed) == []
    assert differences(with_evidence(RECIPE), claimed) != []
    assert differences(Registered(RECIPE), claimed) != []


def test_empty_folders_which_git_does_not_keep_make_no_other_recipe():
    assert differences(with_evidence(), RECIPE.replace(folders=("logs",))) == []


def test_a_version_1_recipe_is_carried_over_by_its_own_digest():
    earlier = RECIPE.replace(**OLD_CODE).as_version(1)
    assert differences(with_evidence(RECIPE, earlier), earlier) == []


def test_a_lock_in_place_of_the_registrys_image_is_a_difference_and_no_crash():
    ours = RECIPE.replace(locks={}, image=PINNED_IMAGE)
    registered = Registered(ours, reference=ours, carried_over=[ours.execution_digest])
    assert differences(registered, RECIPE) == ["environment"]


def test_carrying_over_excuses_neither_other_data_nor_other_scoring():
    earlier = RECIPE.replace(**OLD_CODE)
    claimed = with_metrics(earlier, accuracy=LOSS).replace(inputs=[dataset(files=["easy.csv"])])
    assert with_evidence(RECIPE, earlier).expected(claimed) == earlier


def test_carried_over_code_counts_at_another_profile_but_that_profiles_settings_still_hold():
    registered = with_evidence(MIN, RECIPE.replace(**OLD_CODE))
    assert differences(registered, MIN.replace(**OLD_CODE)) == []
    assert differences(registered, MIN.replace(**OLD_CODE, params={})) == ["parameters"]


@pytest.mark.parametrize(
    ("name", "differs"), [("unused.py", []), ("sitecustomize.py", ["code"]), ("train.py", ["code"])]
)
def test_only_a_module_that_no_step_imports_may_be_sealed_with_any_content(name, differs):
    claimed = RECIPE.replace(code=RECIPE.code | code({name: "anything"}))
    assert differences(Registered(RECIPE, unused_code=["unused.py"]), claimed) == differs


@pytest.mark.parametrize(
    ("registered", "claimed", "applies"),
    [
        (with_evidence(), RECIPE.replace(seed=7), True),
        (with_evidence(), RECIPE.replace(checkpoint=CHECKPOINT), True),
        (with_evidence(RECIPE, RECIPE.replace(threads=1)), RECIPE.replace(threads=1), True),
        (with_evidence(PRO), RECIPE.replace(profile="pro"), True),
        (with_evidence(PRO, RECIPE.replace(threads=1)), RECIPE.replace(profile="pro", threads=1), True),
        (with_evidence(PRO), PRO, False),
        (with_evidence(MIN), MIN, True),
        (Registered(RECIPE), RECIPE, False),
    ],
)
def test_the_baseline_applies_to_a_run_that_did_the_work_of_the_reference_runs(registered, claimed, applies):
    assert registered.baseline_for(claimed) == (BASELINE if applies else None)


@pytest.mark.parametrize("recipe", [RECIPE.replace(seed=7), RECIPE.replace(checkpoint=CHECKPOINT)])
def test_the_registrys_own_recipe_matches_without_a_word(recipe):
    assert matched(recipe) == RegistryMatch(entries=(ENTRY,))


def test_a_name_that_no_registry_has_matches_nothing():
    assert match(RECIPE, []) == RegistryMatch()


@pytest.mark.parametrize("ours", [RECIPE, None])
@pytest.mark.parametrize(
    "recipe", [STRANGER, STRANGER.replace(writable_code=False, metrics={}, quality_target=None)]
)
def test_an_authors_own_experiment_is_not_held_to_a_namesake(recipe, ours):
    assert matched(recipe, ours=ours) == RegistryMatch(
        notes=("It shares only its name with a registry's digits-train.",)
    )


@pytest.mark.parametrize(
    "sign",
    [
        {"public": {"status": "score-bearing"}},
        {"public": {"status": "performance-bearing"}},
        {"metrics": {"accuracy": ACCURACY.replace(tolerance=1)}},
        {"writable_code": False},
        {"steps": RECIPE.steps},
        {"code": RECIPE.code | code({"mine.py": "my own script"})},
    ],
)
def test_any_one_sign_beside_the_name_makes_it_a_run_of_the_registrys_workload(sign):
    assert matched(STRANGER.replace(**sign)).entries == (ENTRY,)


def test_a_command_workload_is_known_by_its_kind_and_the_name_of_a_metric():
    entry = ENTRY.replace(steps=(), command="python train.py")
    assert matched(STRANGER, entry).entries == (entry,)


def test_writable_code_in_a_recipe_that_was_signed_again_does_not_lift_the_ceiling():
    found = matched(with_metrics(accuracy=ACCURACY.replace(tolerance=1)).replace(writable_code=True))
    assert found.entries == (ENTRY,)
    assert found.notes == ("Its recipe is not the registry's digits-train: it differs in writable code.",)


def test_a_profile_that_the_registry_lacks_keeps_the_ceiling_and_says_so():
    assert matched(PRO, ours=None) == RegistryMatch(
        (ENTRY,), ("The registry has no pro recipe of digits-train to hold it to.",)
    )


def test_each_registry_is_asked_whatever_the_one_before_said():
    namesake = ENTRY.replace(steps=(), command="make", metrics={}, quality_target=None)
    forged = with_metrics(accuracy=LOSS)
    found = match(
        forged, [(namesake, None), (ENTRY, None), (ENTRY, Registered(RECIPE)), (ENTRY, Registered(forged))]
    )
    assert (found.entries, len(found.notes)) == ((ENTRY,) * 3, 3)
    assert found.objection


@pytest.mark.parametrize(
    "change",
    [
        {"scorer": "json"},
        {"file": "other.npy"},
        {"against": "predictions.npy"},
        {"labels": "train.npy"},
        {"key": "best"},
        {"pattern": "(.*)"},
        {"options": {"top": 5}},
        {"better": "lower"},
    ],
)
def test_the_registrys_code_may_not_be_scored_in_another_way(change):
    found = matched(with_metrics(accuracy=ACCURACY.replace(**change)))
    assert "computes accuracy in another way" in found.objection
    assert found.notes[0].endswith("differs in metrics.")


@pytest.mark.parametrize("target", [RECIPE.quality_target, QualityTarget(value=0.8), None])
def test_the_headline_may_not_be_dropped_whether_or_not_a_target_names_it(target):
    ours = RECIPE.replace(metrics={"rate": RATE, "accuracy": ACCURACY, "loss": LOSS}, quality_target=target)
    dropped = ours.replace(metrics={"rate": RATE, "loss": LOSS}, quality_target=None)
    assert "computes accuracy in another way" in matched(dropped, ours=ours).objection


def test_the_metric_that_the_target_names_is_the_headline_even_if_it_is_not_the_first():
    ours = RECIPE.replace(metrics={"loss": LOSS, "accuracy": ACCURACY})
    assert matched(ours.replace(metrics={"loss": LOSS}, quality_target=None), ours=ours).objection
    assert not matched(ours.replace(metrics={"accuracy": ACCURACY}), ours=ours).objection


@pytest.mark.parametrize(
    ("recipe", "differs"),
    [
        (with_metrics(accuracy=LOSS).replace(**OLD_CODE), "code, metrics"),
        (with_metrics(accuracy=LOSS).replace(steps=(TRAIN, EVALUATE)), "steps, metrics"),
        (RECIPE.replace(metrics={"accuracy": ACCURACY}), "metrics"),
        (with_metrics(loss=LOSS), "metrics"),
        (RECIPE.replace(quality_target=QualityTarget(metric="accuracy", value=0.1)), "target"),
        (RECIPE.replace(quality_target=None), "target"),
        (RECIPE.replace(data_mode="tiny"), "data label"),
        (RECIPE.replace(public={"status": "score-bearing"}), "status"),
    ],
)
def test_an_author_who_changed_the_workload_gets_a_note_and_no_objection(recipe, differs):
    note = f"Its recipe is not the registry's digits-train: it differs in {differs}."
    assert matched(recipe) == RegistryMatch((ENTRY,), (note,))
