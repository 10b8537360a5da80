"""Honest recipes and runs as plain values. A test changes the one thing that its scenario is about."""

import hashlib
from dataclasses import replace

from mlperf_harness.formats.datasets import DataFile, Dossier
from mlperf_harness.formats.events import Begin, End
from mlperf_harness.formats.image import ExistingImage, Image
from mlperf_harness.formats.measures import Metric, QualityTarget
from mlperf_harness.formats.recipe import Checkpoint, CodeFile, Input, Recipe
from mlperf_harness.formats.report import Baseline, ImageRecord, Report, StepRecord
from mlperf_harness.formats.scores import Measurement
from mlperf_harness.formats.workloads import Step, Workload
from mlperf_harness.trust import bounds
from mlperf_harness.trust.runs import InspectedRun, Pages, matching


def sha(content):
    return hashlib.sha256(content.encode()).hexdigest()


def digest(content):
    return f"sha256:{sha(content)}"


def code(files):
    return {name: CodeFile(sha256=sha(content)) for name, content in files.items()}


def dataset(name="digits", files=("digits.csv",), **changes):
    pinned = [DataFile(name=file, sha256=sha(f"the data {file}"), bytes=1) for file in files]
    return Input(**{"id": name, "dossier": Dossier(license="MIT"), "files": pinned} | changes)


ACCURACY = Metric(scorer="accuracy", file="predictions.npy", labels="labels.npy", tolerance=0.02)
LOSS = Metric(scorer="json", file="metrics.json", key="loss", better="lower", tolerance=0.1)
RATE = Metric(scorer="rate", key="epoch", kind="performance")
TRAIN = Step(name="train", command="python train.py")
EVALUATE = Step(name="evaluate", command="python evaluate.py")
CHECKPOINT = Checkpoint(
    workload="source",
    files={"model.safetensors": sha("source weights")},
    statement=digest("the source's statement"),
    execution_digest=digest("the source's recipe"),
)
PINNED_IMAGE = f"example/image@{digest('an existing image')}"

RECIPE = Recipe(
    workload="digits-train",
    profile="max",
    locks={"linux-64": digest("the x86 lock"), "linux-aarch64": digest("the Arm lock")},
    code=code({"train.py": "the script"}),
    steps=(TRAIN,),
    inputs=(dataset(),),
    seed=0,
    threads=2,
    numerics="portable",
    limits={"memory": 2**30, "seconds": 60},
    metrics={"accuracy": ACCURACY, "rate": RATE},
    quality_target=QualityTarget(metric="accuracy", value=0.8),
    deterministic=("weights.bin",),
    scenario="offline",
    data_mode="real",
)
ENTRY = Workload(
    environment="environment.yml",
    steps=RECIPE.steps,
    metrics=RECIPE.metrics,
    quality_target=RECIPE.quality_target,
    deterministic=RECIPE.deterministic,
)
"""The registry's entry that gives RECIPE."""
BASELINE = Baseline(
    metric="accuracy", aggregation="median", value=0.9, seeds=(0, 1, 2), values=(0.89, 0.91, 0.9)
)
VALUES = {"accuracy": 0.9, "loss": 0.5, "rate": 100.0}
OUTPUTS = {"weights.bin": "trained weights", "predictions.npy": "predictions"}
LAYERS = (digest("packages"), digest("bytecode"), digest("code"))
MACHINE = {
    "machine_class": "laptop",
    "totals": {"hosts": 1, "logical_cores": 2, "memory_bytes": 2**33, "accelerators": 0},
    "hosts": [
        {
            **dict.fromkeys(("id", "system", "kernel", "virtualisation", "power_source"), "any"),
            "machine_class": "laptop",
            "memory_bytes": 2**33,
            "load_at_start": 0,
            "cpu": {
                **dict.fromkeys(("architecture", "vendor", "model"), "any"),
                "instruction_sets": (),
                "physical_cores": 2,
                "logical_cores": 2,
            },
        }
    ],
}
ENGINE = {
    "name": "sandbox",
    "implementation": "any",
    "enforced": {"memory": "kernel", "processes": "kernel", "shared_memory": "kernel"},
}


def with_metrics(recipe=RECIPE, **metrics):
    return recipe.replace(metrics=recipe.metrics | metrics)


def measured(name, metric, value):
    problem = "it was not written" if value is None else bounds.broken_bound(metric, value)
    return Measurement(
        name=name,
        value=value,
        problem=problem,
        passed=not problem,
        self_reported=metric.scorer == "json",
        **metric.model_dump(include={"kind", "better", "tolerance", "at_least", "at_most"}),
    )


def scored(recipe=RECIPE, **values):
    """The score of outputs that give these values, and the usual ones for the other metrics."""
    found = {name: measured(name, m, (VALUES | values)[name]) for name, m in recipe.metrics.items()}
    return bounds.score(found, recipe.quality_target, ())


def image(platform="linux-64", layers=LAYERS):
    return ImageRecord(digest=Image(platform, layers).digest, platform=platform, layers=layers)


def span(name="epoch", *, at=0.0, seen=1.0, claims=None, items=100):
    """The two events of a span that the host saw begin at `at` and last `seen` seconds."""
    return (
        Begin(mlperf="begin", span=name, at=at),
        End(mlperf="end", span=name, at=at + seen, seconds=claims or seen, items=items),
    )


def run(recipe=RECIPE, *, outputs=OUTPUTS, seconds=10.0, events=None, withheld=(), **values):
    """An honest run of a recipe. `outputs` maps names to contents, and `values` are those of its metrics."""
    score = scored(recipe, **values)
    written = {name: sha(content) for name, content in outputs.items()}
    steps = [StepRecord(name=step.name, host="any", seconds=seconds) for step in recipe.steps]
    existing = recipe.image and {
        "digest": ExistingImage("linux-64", recipe.image).digest,
        "platform": "linux-64",
    }
    shared = Recipe.model_fields.keys() & Report.model_fields.keys() - {
        "schema_",
        "metrics",
        "steps",
        "image",
        "claims",
    }
    report = Report(
        **{name: getattr(recipe, name) for name in shared},
        execution_digest=recipe.execution_digest,
        passed=score.passed,
        problems=score.problems,
        quality=score.quality,
        metrics=score.metrics,
        performance={
            "seconds": seconds * len(steps),
            "metrics": {m.name: m.value for m in score.metrics if m.kind == "performance"},
        },
        harness="any",
        started="2026-01-01T00:00:00Z",
        engine=ENGINE,
        image=existing or image(),
        machine=MACHINE,
        steps=steps,
        datasets=[_record(item) for item in recipe.inputs],
        deterministic_outputs=matching(written, recipe.deterministic),
    )
    others = ["report.json", "report.html", "report.csv", "recipe/recipe.json"]
    others += [f"recipe/locks/{platform}.json" for platform in recipe.locks]
    others += [f"logs/{step.name}.{log}" for step in steps for log in ("stdout.log", "events.jsonl")]
    weights = recipe.checkpoint.files if recipe.checkpoint else {}
    return InspectedRun(
        path="results/run",
        statement=digest(f"the statement of a run of {seconds} s"),
        signer="SHA256:author",
        recipe=recipe,
        report=report,
        files={name: sha(name) for name in others}
        | {f"recipe/code/{name}": file.sha256 for name, file in recipe.code.items()}
        | {f"recipe/upstream/outputs/{name}": sha256 for name, sha256 in weights.items()}
        | {f"outputs/{name}": sha256 for name, sha256 in written.items()},
        withheld=withheld,
        events={steps[0].name: span() if events is None else tuple(events)},
        pages=Pages(same_scores=True, same_page=True, shows_headline=True),
    )


def _record(item):
    files = [{"name": f.name, "sha256": f.sha256, "blake3": f.sha256, "bytes": f.bytes} for f in item.files]
    return {**item.dossier.model_dump(), "id": item.id, "files": files}


def edited(run, **report):
    """The run after someone edited its report and signed it again."""
    return replace(run, report=run.report.replace(**report))


def on_cpu(run, **traits):
    machine, (host,) = run.report.machine, run.report.machine.hosts
    return edited(run, machine=machine.replace(hosts=[host.replace(cpu=host.cpu.replace(**traits))]))


def with_files(run, changes):
    """The run with other signed files. None removes one."""
    return replace(run, files={name: found for name, found in (run.files | changes).items() if found})


def told(finding):
    """A finding's rule and status. Every finding must also name its run, and say something."""
    assert finding.path == "results/run"
    assert finding.message
    return finding.rule, finding.status
