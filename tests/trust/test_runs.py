from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.trust.runs import (
    Pages,
    claims,
    contradictions,
    false_page,
    matching,
    reuse_problem,
    source_problem,
    unwritten,
    work,
)
from trust.values import (
    CHECKPOINT,
    PINNED_IMAGE,
    RATE,
    RECIPE,
    dataset,
    digest,
    edited,
    image,
    run,
    sha,
    with_files,
)

RUN = run()
FROM_CHECKPOINT = run(RECIPE.replace(checkpoint=CHECKPOINT))
SOURCE = run(RECIPE.replace(workload="source"), outputs={"model.safetensors": "source weights", "log": "log"})
ITS_CHECKPOINT = CHECKPOINT.replace(
    statement=SOURCE.statement, execution_digest=SOURCE.recipe.execution_digest
)
NAMES = ["a.bin", "A.bin", "b.txt", "runs/0/a.bin", "runs.txt", "lr[1]/a.bin"]


def test_a_runs_outputs_are_the_signed_files_and_not_those_of_its_checkpoints_source():
    unlisted = edited(FROM_CHECKPOINT, deterministic_outputs={})
    assert unlisted.outputs == {"weights.bin": sha("trained weights"), "predictions.npy": sha("predictions")}


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ([], []),
        (["a.bin", "b.txt"], ["a.bin", "b.txt"]),
        (["*.txt"], ["b.txt", "runs.txt"]),
        (["runs"], ["runs/0/a.bin"]),
        (["r?ns"], ["runs/0/a.bin"]),
        (["run"], []),
        (["lr[1]"], ["lr[1]/a.bin"]),
    ],
)
def test_a_pattern_names_files_or_the_folders_that_hold_them(patterns, names):
    assert matching({name: sha(name) for name in NAMES}, patterns) == {name: sha(name) for name in names}


@given(st.text("ab[]!*?-^é ", min_size=1, max_size=6))
def test_an_output_that_is_declared_by_its_own_name_counts_as_written_whatever_that_name_holds(name):
    recipe = RECIPE.replace(deterministic=(name,))
    assert unwritten({name: sha("a file")}, recipe) == []
    assert unwritten({f"{name}/weights.bin": sha("a file in a folder")}, recipe) == []


def test_each_deterministic_output_that_is_absent_is_named():
    recipe = RECIPE.replace(deterministic=("weights.bin", "*.png"))
    assert unwritten(RUN.outputs, recipe) == ["The deterministic output *.png was not written."]


def test_every_place_where_a_report_states_a_value_is_a_claim():
    report = RUN.report.replace(
        quality=RUN.report.quality.replace(value=0.99), performance={"seconds": 10, "metrics": {"rate": 999}}
    )
    assert sorted(claims(report)) == [("accuracy", 0.9), ("accuracy", 0.99), ("rate", 100), ("rate", 999)]


def test_a_report_without_a_headline_claims_none():
    report = run(RECIPE.replace(metrics={"rate": RATE}, quality_target=None)).report
    assert set(claims(report)) == {("rate", 100)}


@pytest.mark.parametrize(
    "honest",
    [
        RUN,
        FROM_CHECKPOINT,
        run(RECIPE.replace(locks={}, image=PINNED_IMAGE)),
        run(RECIPE.as_version(1)),
        run(accuracy=None, outputs={}),
    ],
)
def test_an_honest_run_does_not_contradict_itself_even_if_it_failed(honest):
    assert list(contradictions(honest)) == []


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "workload": "other",
        "profile": "min",
        "scenario": "server",
        "seed": 1,
        "threads": 1,
        "numerics": "native",
        "device": "cuda",
        "data_mode": "tiny",
        "params": {"epochs": 1},
        "execution_digest": digest("other"),
    }.items(),
)
def test_a_report_that_misstates_a_setting_of_its_recipe_contradicts_it(name, value):
    assert list(contradictions(edited(RUN, **{name: value}))) == [
        f"the report's {name} is {value!r}, and the recipe's is {getattr(RECIPE, name)!r}"
    ]


@pytest.mark.parametrize(
    ("forged", "found"),
    [
        (edited(RUN, steps=()), "steps"),
        (edited(RUN, metrics=RUN.report.metrics[:1]), "metrics"),
        (edited(RUN, metrics=[m.replace(kind="performance") for m in RUN.report.metrics]), "metrics"),
        (
            edited(run(RECIPE.replace(locks={"linux-64": digest("lock")})), image=image("linux-aarch64")),
            "linux-aarch64, for which the recipe has no lock",
        ),
        (edited(RUN, datasets=()), "datasets"),
        (
            replace(RUN, report=RUN.report.replace(datasets=[RUN.report.datasets[0].replace(id="x")])),
            "datasets",
        ),
        (
            edited(RUN, datasets=run(RECIPE.replace(inputs=[dataset(files=["x"])])).report.datasets),
            "datasets",
        ),
        (with_files(RUN, {"recipe/code/train.py": sha("edited")}), "recipe/code/train.py is not"),
        (with_files(RUN, {"recipe/code/train.py": None}), "recipe/code/train.py is not"),
        (with_files(RUN, {"recipe/code/extra.py": sha("extra")}), "recipe/code/extra.py is not"),
        (
            with_files(FROM_CHECKPOINT, {"recipe/upstream/outputs/model.safetensors": sha("better weights")}),
            "model.safetensors is not",
        ),
        (with_files(RUN, {"outputs/weights.bin": sha("better weights")}), "outputs are not"),
        (edited(RUN, deterministic_outputs={}), "outputs are not"),
    ],
)
def test_a_report_or_file_that_is_not_the_recipes_is_one_contradiction(forged, found):
    [contradiction] = contradictions(forged)
    assert found in contradiction


@pytest.mark.parametrize(
    ("pages", "fault"),
    [
        (Pages(same_scores=True, same_page=True, shows_headline=True), ""),
        (Pages(same_scores=True, same_page=False, shows_headline=True), ""),
        (Pages(same_scores=False, same_page=True, shows_headline=True), "report.csv"),
        (Pages(same_scores=True, same_page=False, shows_headline=False), "report.html"),
    ],
)
def test_a_page_is_false_only_if_it_shows_another_score(pages, fault):
    assert false_page(replace(RUN, pages=pages)).partition(" ")[0] == fault


def test_a_checkpoint_comes_from_the_run_that_the_recipe_names_and_that_wrote_it():
    assert source_problem(RECIPE.replace(checkpoint=ITS_CHECKPOINT), SOURCE) == ""
    only_that = with_files(SOURCE, {"outputs/log": None})
    assert source_problem(RECIPE.replace(checkpoint=ITS_CHECKPOINT), only_that) == ""


@pytest.mark.parametrize(
    ("checkpoint", "problem"),
    [
        (None, "not the one that the recipe names"),
        (ITS_CHECKPOINT.replace(statement=digest("other")), "not the one that the recipe names"),
        (ITS_CHECKPOINT.replace(workload="other"), "not the one that the recipe names"),
        (ITS_CHECKPOINT.replace(execution_digest=digest("other")), "not the one that the recipe names"),
        (ITS_CHECKPOINT.replace(files={"model.safetensors": sha("better")}), "its source run wrote"),
        (ITS_CHECKPOINT.replace(files={"other.safetensors": sha("source weights")}), "its source run wrote"),
    ],
)
def test_no_other_run_is_its_source(checkpoint, problem):
    assert problem in source_problem(RECIPE.replace(checkpoint=checkpoint), SOURCE)


def test_an_earlier_run_stands_in_only_if_its_signer_is_trusted_and_it_agrees_with_itself():
    assert reuse_problem(RUN, ["SHA256:author"]) == ""
    assert "SHA256:author, is not trusted" in reuse_problem(RUN, ["SHA256:other"])
    assert "the report's seed is 1" in reuse_problem(edited(RUN, seed=1), ["SHA256:author"])


@pytest.mark.parametrize(
    ("changes", "same"),
    [
        ({"title": "Digits"}, True),
        ({"workload": "other"}, False),
        ({"profile": "min"}, False),
        ({"seed": 1}, False),
    ],
)
def test_two_recipes_are_the_same_work_if_name_profile_and_execution_are_equal(changes, same):
    assert (work(RECIPE) == work(RECIPE.replace(**changes))) is same
