"""What determines an instance, and whether a run's stages fit together."""

import pytest
from pydantic import ValidationError

from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.stages import StageShape, Writers, unfold
from mlperf_harness.formats.workspace import Checkout
from mlperf_harness.trust.runs import contradictions
from mlperf_harness.trust.stages import VERIFY_STAGES, Chain, built_images, chain_faults, chain_findings
from trust.papers import METRICS, PAPER, STAGES, paper_run, with_record, with_stage
from trust.values import (
    CHECKPOINT,
    PINNED_IMAGE,
    RATE,
    RECIPE,
    code,
    dataset,
    digest,
    edited,
    image,
    run,
    sha,
    told,
    with_files,
)

FIRST, TESTED = "train/method=base,seed=0", "test/method=base,seed=0"


def digests(recipe, **options):
    return {step.name: step.stage.digest for step in paper_run(recipe, **options).report.steps}


def changed_stages(recipe, **options):
    before, after = digests(PAPER), digests(recipe, **options)
    return {name.partition("/")[0] for name in before.keys() & after.keys() if before[name] != after[name]}


def finished_chain(recipe=PAPER):
    chain = Chain(recipe)
    for step in paper_run(recipe).report.steps:
        chain.record(step.name, step.stage.outputs)
    return chain


@pytest.mark.parametrize(
    ("recipe", "changed"),
    [
        (
            PAPER.replace(code=PAPER.code | code({"plot.py": "edited"})),
            {"test", "plot"},
        ),  # test sees all the code
        (PAPER.replace(code=PAPER.code | code({"test.py": "edited"})), {"test"}),
        (PAPER.replace(seed=7), {"plot"}),
        (PAPER.replace(claims={}, deterministic=(), title="Another"), set()),
        (with_stage("plot", outputs=("curve.png", "table.tex")), set()),
        (with_stage("plot", outputs=("figures/*.png",)), {"plot"}),  # it now finds that folder
        (with_stage("plot", command=("plot", "--log")), {"plot"}),
        (with_stage("plot", env={"STYLE": "dark"}), {"plot"}),
        (with_stage("plot", locks={"linux-64": digest("R")}), {"plot"}),
        (with_stage("plot", datasets=()), {"plot"}),
        *(
            (PAPER.replace(**change), set(STAGES))
            for change in (
                {"threads": 1},
                {"numerics": "native"},
                {"params": {"lr": 0.1}},
                {"workdir": "src"},
                {"locks": {"linux-64": digest("newer")}},
                {"inputs": (dataset(files=("more.csv",)),)},
            )
        ),
    ],
)
def test_a_change_reaches_exactly_the_stages_that_see_it(recipe, changed):
    assert changed_stages(recipe) == changed


def test_other_weights_reach_only_the_instance_that_is_given_them():
    before, after = digests(PAPER), digests(PAPER, contents={"w/base-0": "other"})
    assert [name for name in before if before[name] != after[name]] == [TESTED]


def test_more_seeds_leave_the_earlier_instances_as_they_were():
    grid = {"method": ("base", "ours"), "seed": ("0", "1", "2", "3")}
    more = with_stage("test", with_stage("train", foreach=grid), foreach=grid)
    assert changed_stages(more) == {"plot"}


def test_an_instance_is_a_valid_recipe_of_one_step_that_holds_only_what_it_declares():
    chain = finished_chain(with_stage("train", env={"TAG": "{method}-{threads}"}))
    train, test = (
        chain.instance_recipe(chain.instances[f"{s}/method=ours,seed=2"]) for s in ("train", "test")
    )
    assert Recipe.model_validate_json(test.to_json()) == test
    assert (train.seed, train.steps[0].command, list(train.code)) == (2, ("train", "ours"), ["train.py"])
    assert (train.env, train.folders, train.given) == ({"TAG": "ours-{threads}"}, ("w",), {})
    assert test.given == {"w/ours-2": sha("w/ours-2")}
    assert list(test.metrics) == ["acc/method=ours,seed=2"]
    assert len(chain.instance_recipe(chain.instances["plot"]).given) == 6


def test_an_earlier_instance_stands_in_only_for_the_same_untimed_work():
    chain, earlier = finished_chain(), paper_run().report.steps[0].stage
    first = chain.instances[FIRST]
    assert chain.may_reuse(first, earlier, "linux-64")
    assert chain.may_reuse(first, earlier, None)
    assert not chain.may_reuse(first, earlier, "linux-aarch64")
    assert not chain.may_reuse(chain.instances["train/method=base,seed=1"], earlier, None)
    assert not chain.may_reuse(first, earlier.replace(checkout=Checkout(commit="a" * 40, clean=True)), None)
    assert not chain.may_reuse(first, earlier.replace(image=earlier.image.replace(origin="package")), None)
    timed = finished_chain(
        PAPER.replace(metrics=METRICS | {"rate/method=base,seed=0": RATE.replace(instance=FIRST)})
    )
    assert not timed.may_reuse(timed.instances[FIRST], earlier, None)


def test_a_performance_metric_of_the_whole_workload_times_the_instances_that_it_reads():
    from_file = Metric(scorer="json", file="w/ours-1/speed.json", key="rate", kind="performance")
    assert Chain(PAPER.replace(metrics=METRICS | {"rate": from_file})).timed == {"train/method=ours,seed=1"}
    assert len(Chain(PAPER.replace(metrics=METRICS | {"rate": RATE})).timed) == 13
    to_target = Metric(scorer="time_to_target", key="train", file="w/ours-1/*.npy")
    assert len(Chain(PAPER.replace(metrics=METRICS | {"time": to_target})).timed) == 13


def test_an_honest_run_fits_together_and_one_without_stages_gets_no_finding():
    assert [told(finding) for finding in chain_findings(VERIFY_STAGES, paper_run())] == [
        ("verify.stages", "pass")
    ]
    assert not list(contradictions(paper_run()))
    assert chain_findings(VERIFY_STAGES, run()) == list(chain_faults(run())) == []


def test_an_instances_recipe_cannot_pass_for_a_run_and_so_smuggle_in_trained_weights():
    smuggling = run(RECIPE.replace(given={"model.pt": sha("trained")}))
    assert "it starts from the outputs of stages that its recipe does not have" in contradictions(smuggling)


def swapped_weights(honest):
    forged = {"w/base-0": sha("better")}
    return with_files(with_record(honest, FIRST, outputs=forged), {"outputs/w/base-0": sha("better")})


@pytest.mark.parametrize(
    ("forge", "fault"),
    [
        (
            lambda r: with_files(r, {"outputs/curve.png": sha("nicer")}),
            "curve.png is not the file that plot wrote",
        ),
        (lambda r: with_files(r, {"outputs/extra.csv": sha("extra")}), "no stage wrote extra.csv"),
        (
            lambda r: with_files(r, {"outputs/_untimed/curve.png": sha("x")}),
            "no stage wrote _untimed/curve.png",
        ),
        (swapped_weights, f"{TESTED} was given other files than train wrote"),
        (
            lambda r: with_record(r, "plot", digest=digest("other code")),
            "plot ran with other code or settings",
        ),
        (lambda r: with_record(r, "plot", outputs={}), "plot did not write curve.png"),
        (lambda r: with_record(r, "plot", undeclared={"x": sha("x")}), "x is not among the outputs of plot"),
        (lambda r: with_record(r, "plot", outputs={"x": sha("x")}), "x is not among the outputs of plot"),
        (lambda r: edited(r, steps=r.report.steps[1:]), "one record for each instance"),
        (lambda r: edited(r, image=image()), "names another image"),
        (
            lambda r: with_files(r, {f"outputs/{n}": sha("x") for n in "abcdefg"}),
            "no stage wrote e, and 2 more.",
        ),
    ],
)
def test_a_forgery_that_was_signed_again_is_named(forge, fault):
    [finding] = chain_findings(VERIFY_STAGES, forge(paper_run()))
    assert finding.status == "fail"
    assert fault in finding.message


def test_each_stage_has_its_own_image_and_an_existing_one_is_not_built():
    assert [list(recipe.code) for recipe, _ in built_images(paper_run())][::2] == [["train.py"], ["plot.py"]]
    assert [record for _, record in built_images(run())] == [image()]
    mixed = with_stage("plot", PAPER.replace(locks={}, image=PINNED_IMAGE), locks={"linux-64": digest("R")})
    assert [recipe.steps[0].name for recipe, _ in built_images(paper_run(mixed))] == ["plot"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: with_stage("train", needs=("plot",)), "cycle: train needs plot needs test needs train"),
        (lambda: with_stage("plot", needs=("tets",)), "did you mean 'test'"),
        (
            lambda: with_stage("test", foreach={"method": ("new",), "seed": ("0",)}),
            "no instance with its values",
        ),
        (
            lambda: with_stage(
                "train", foreach={"a": tuple(map(str, range(200))), "b": tuple(map(str, range(200)))}
            ),
            "limit",
        ),
        (lambda: with_stage("train", foreach={"method": ("../x",), "seed": ("0",)}), "relative path"),
        (lambda: with_stage("train", foreach={"seed": ("0", "0")}), "one value twice"),
        (lambda: with_stage("train", outputs=tuple(map(str, range(20_000)))), "`outputs`, and the limit"),
        (lambda: with_stage("train", foreach={"seed": ("-1",)}), "whole number"),
        (lambda: PAPER.replace(metrics=METRICS | {"rate": RATE.replace(instance=FIRST)}), "not that of"),
        (lambda: PAPER.replace(checkpoint=CHECKPOINT), "make that work a stage"),
        (lambda: PAPER.replace(part={"run": ["plot"]}), "lacks one that it needs"),
        (lambda: PAPER.replace(schema_="mlperf-edu/recipe/1"), "version 1 cannot have"),
    ],
)
def test_a_recipe_whose_stages_make_no_sense_is_refused(make, message):
    with pytest.raises(ValidationError, match=message):
        make()


def test_any_values_give_distinct_names_that_can_name_a_log():
    odd = ("a/b", "a_b", "a b", "", "..", "é", "x" * 300, "x" * 301)
    names = list(unfold({"fit": StageShape(foreach={"model": odd})}))
    recipe = PAPER.replace(
        stages={"fit": {"foreach": {"model": odd}, "command": ["fit"]}}, metrics={}, claims={}
    )
    assert [step.name for step in paper_run(recipe).report.steps] == names
    assert len(names) == len(odd)
    assert all(name.count("/") == 1 for name in names)


@pytest.mark.parametrize(("first", "second"), [("a/b", "a/b"), ("a", "a/b"), ("a/b", "a")])
def test_two_instances_cannot_write_one_path(first, second):
    writers = Writers()
    for path in (first, first, "a.txt"):
        writers.add("one", path)
    with pytest.raises(ValueError, match="one and two both write a/b"):
        writers.add("two", second)
