import pytest

from commands.sweep.trainer import PARAMS, call, trainer
from mlperf_harness.commands.sweeps.plan import parse_sweep_options, plan_sweeps
from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import Overrides
from support import TEST_REGISTRY, edit_yaml


@pytest.fixture
def registry(tmp_path):
    return trainer(tmp_path / "registry")


def plan(registry, *axes, profile="pro", seeds=None, repeat=None, **pinned):
    options = parse_sweep_options(axes, seeds, repeat, Overrides(**pinned))
    return next(iter(plan_sweeps(load_registry(registry), ["probe"], profile, options)), None)


def test_repetitions_come_in_rounds(registry):
    order = [(job.sweep.repetition, job.plan.recipe.params["width"]) for job in plan(registry).jobs]
    assert order == [(1, 2), (1, 4), (2, 2), (2, 4)]


def test_options_add_axes_and_replace_those_of_the_same_name(registry):
    sweep = plan(registry, "width=8", "threads=1,2", seeds="3,4", repeat=1)
    recipes = [job.plan.recipe for job in sweep.jobs]
    assert [(r.params["width"], r.seed, r.threads) for r in recipes] == [
        (8, 3, 1),
        (8, 3, 2),
        (8, 4, 1),
        (8, 4, 2),
    ]


def test_a_plain_option_pins_a_declared_axis(tmp_path):
    registry = trainer(tmp_path, pro={"axes": {"threads": [1, 2], "width": [2, 4]}, "seeds": [0, 1]})
    recipes = [job.plan.recipe for job in plan(registry, threads=3, seed=7).jobs]
    assert [(r.threads, r.seed, r.params["width"]) for r in recipes] == [(3, 7, 2), (3, 7, 4)]


def test_a_profile_without_axes_is_a_sweep_only_when_asked(registry):
    assert plan(registry, profile="min") is None
    assert len(plan(registry, profile="min", repeat=3).jobs) == 3


def test_values_take_the_type_of_their_parameter(registry):
    sweep = plan(registry, "rate=1e-4, 1", "width=1e3", "fused=false", 'name="a,b",é')
    assert repr(sweep.axes) == repr(
        {"width": (1000,), "rate": (1e-4, 1.0), "fused": (False,), "name": ("a,b", "é")}
    )


@pytest.mark.parametrize(
    ("axes", "complaint"),
    [
        (["width"], "KEY=A,B"),
        (["width="], "needs values"),
        (["width=1,,2"], "not valid YAML"),
        (["width=[1]"], "needs values"),
        (["widht=1"], "Did you mean width"),
        (["width=1.5"], "whole number"),
        (["width=true"], "whole number"),
        (["rate=nan"], "a number"),
        (["fused=1"], "true or false"),
        (["name=3"], "in quotes"),
        (["rate=1,1.0"], "twice"),
        (["width=1", "width=2"], "Two options"),
        (["threads=0"], "threads cannot be 0"),
        (["seed=-1"], "seed cannot be -1"),
        (["numerics=fast"], "numerics cannot be"),
        (["device=tpu"], "cpu or cuda"),
        (
            [f"{name}={','.join(map(str, range(1, 999)))}" for name in ("width", "rate", "threads")],
            "the limit",
        ),
    ],
)
def test_bad_axes_are_refused_by_name(registry, axes, complaint):
    with pytest.raises(InputError, match=complaint):
        plan(registry, *axes)


def test_pinning_and_sweeping_one_setting_is_refused(registry):
    with pytest.raises(InputError, match="Two options give values for seed"):
        plan(registry, seeds="1,2", seed=1)


def test_the_id_follows_the_content_and_not_the_place_the_order_or_the_repetitions(registry, tmp_path):
    first = plan(registry).id
    assert plan(trainer(tmp_path / "elsewhere"), "width=4,2", repeat=9).id == first
    others = [plan(registry, "width=2,8").id, plan(registry, seeds="1").id, plan(registry, threads=2).id]
    (registry / "main.py").write_text("print('other code')")
    assert len({first, *others, plan(registry).id}) == 5


def test_every_declared_sweep_of_the_suite_can_be_planned():
    suite = load_registry(TEST_REGISTRY)
    names = [name for name, workload in suite.workloads.items() if "pro" in workload.profiles]
    sweeps = plan_sweeps(suite, names, "pro", parse_sweep_options((), None, None, Overrides()))
    assert len(sweeps) == len(names)
    for sweep in sweeps:
        assert len({job.plan.recipe.execution_digest for job in sweep.jobs}) * sweep.repeat == len(sweep.jobs)


def test_a_dry_run_says_where_its_estimate_comes_from_and_writes_nothing(registry, tmp_path):
    command = ["run", "--registry", registry, "--output-dir", tmp_path / "out", "--dry-run"]
    budgeted = call(*command, "--profile", "pro", "--format", "json").ok().json
    assert (budgeted["expected_seconds"], budgeted["estimated_from"]) == (40, {"the runtime budget": 4})
    assert [entry["sweep"]["axes"]["width"] for entry in budgeted["planned"]] == [2, 4, 2, 4]
    assert "Expected time: unknown" in call(*command, "--repeat", 2).ok().out
    assert not (tmp_path / "out").exists()


def test_a_list_parameter_takes_each_value_as_a_list_of_one(registry):
    def change(document):
        document["workloads"]["probe"]["profiles"]["max"]["params"] = PARAMS | {"width": [2, 3]}

    edit_yaml(registry / "workloads.yaml", change)
    assert [job.plan.recipe.params["width"] for job in plan(registry, repeat=1).jobs] == [(2,), (4,)]
