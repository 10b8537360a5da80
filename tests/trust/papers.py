"""An honest paper as plain values: six trainings, an evaluation of each, and a plot of them all."""

from dataclasses import replace

from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.report import StageRecord, StepRecord
from mlperf_harness.trust import bounds
from mlperf_harness.trust.claims import claim_problems, judge_claims
from mlperf_harness.trust.runs import matching
from mlperf_harness.trust.stages import Chain, leading_image
from trust import values
from trust.values import code, digest, sha

GRID = {"method": ["base", "ours"], "seed": ["0", "1", "2"]}
ACCURACIES = {"base": (0.80, 0.81, 0.79), "ours": (0.83, 0.84, 0.832)}
SCORES = {
    f"acc/method={method},seed={seed}": value
    for method, found in ACCURACIES.items()
    for seed, value in enumerate(found)
}
STAGES = {
    "train": {
        "foreach": GRID,
        "code": ["train.py"],
        "command": ["train", "{method}"],
        "outputs": ["w/{method}-{seed}"],
    },
    "test": {
        "foreach": GRID,
        "needs": ["train"],
        "same": ["method", "seed"],
        "command": ["test"],
        "outputs": ["{method}-{seed}.json"],
    },
    "plot": {"needs": ["test"], "code": ["plot.py"], "command": ["plot"], "outputs": ["curve.png"]},
}
CLAIMS = {
    "ours": {"at": "Table 2", "metric": "acc", "of": {"method": "ours"}, "is": "83.4%"},
    "wins": {"metric": "acc", "of": {"method": "ours"}, "above": {"method": "base"}},
    "curve": {"at": "Figure 3", "output": "curve.png"},
}
METRICS = {
    f"acc/method={method},seed={seed}": Metric(
        scorer="json", file=f"{method}-{seed}.json", key="acc", instance=f"test/method={method},seed={seed}"
    )
    for method in GRID["method"]
    for seed in GRID["seed"]
}
PAPER = values.RECIPE.replace(
    workload="paper",
    code=code({"train.py": "train", "test.py": "test", "plot.py": "plot"}),
    steps=(),
    stages=STAGES,
    writable_code=True,
    metrics=METRICS,
    quality_target=None,
    deterministic=("w", "curve.png"),
    claims=CLAIMS,
)


def with_stage(name, recipe=PAPER, **changes):
    return recipe.replace(stages=recipe.stages | {name: recipe.stages[name].replace(**changes)})


def measurements(recipe=PAPER, **scores):
    return {
        name: values.measured(name, m, (SCORES | scores).get(name, 1.0)) for name, m in recipe.metrics.items()
    }


def paper_run(recipe=PAPER, *, seconds=10.0, contents=None, scores=None):
    """An honest run. Each output's content is its name, unless `contents` gives another."""
    chain, steps, written = Chain(recipe), [], {}
    for instance in chain.to_run:
        outputs = {name: sha((contents or {}).get(name, name)) for name in instance.outputs}
        record = StageRecord(
            digest=chain.digest(instance),
            inputs=chain.inputs_digest(instance),
            outputs=outputs,
            image=values.image(layers=(digest(instance.stage),)),
        )
        steps.append(
            StepRecord(name=instance.name, host="any", seconds=seconds + len(steps) / 100, stage=record)
        )
        chain.record(instance.name, outputs)
        written |= outputs
    score = bounds.score(measurements(recipe, **scores or {}), recipe.quality_target, ())
    claims = judge_claims(recipe, score.metrics, written)
    bare = {
        "stages": {},
        "part": None,
        "steps": (values.TRAIN,),
        "metrics": {},
        "claims": {},
        "quality_target": None,
    }
    plain = values.run(recipe.replace(**bare), outputs={}, seconds=seconds)
    problems = (*score.problems, *claim_problems(claims))
    report = plain.report.replace(
        execution_digest=recipe.execution_digest,
        steps=steps,
        image=leading_image(recipe, steps),
        metrics=score.metrics,
        quality=score.quality,
        claims=claims,
        problems=problems,
        passed=not problems,
        performance={"seconds": sum(step.seconds for step in steps)},
        deterministic_outputs=matching(written, recipe.deterministic),
    )
    files = plain.files | {f"outputs/{name}": sha256 for name, sha256 in written.items()}
    files |= {f"recipe/given/{sha256}": sha256 for sha256 in recipe.given_digests}
    return replace(plain, recipe=recipe, report=report, files=files, events={step.name: () for step in steps})


def with_record(run, name, **changes):
    """The run after someone edited one instance's record and signed it again."""
    steps = [s.replace(stage=s.stage.replace(**changes)) if s.name == name else s for s in run.report.steps]
    return values.edited(run, steps=steps)
