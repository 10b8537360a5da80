"""A small training of five segments, with a stage before it and one after it."""

import textwrap

from commands.reference.quick_suite import call
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.results.record import sign_run
from mlperf_harness.trust.runs import matching
from mlperf_harness.trust.signatures import PrivateKey
from mlperf_harness.trust.stages import Chain
from support import small_registry

TRAIN = """
    import os, sys
    from pathlib import Path
    epoch, state = int(sys.argv[1]), Path("ckpt")
    assert state.exists() == (epoch > 1) and not os.path.exists("debug.log")
    if epoch == 1:
        state.mkdir()
        (state / "config").write_text("written once")
        weights = Path("data.txt").read_text()
    else:
        weights = (state / f"epoch-{epoch - 1}").read_text()
        (state / f"epoch-{epoch - 1}").unlink()
    assert os.listdir(state) == ["config"]
    (state / f"epoch-{epoch}").write_text(f"{weights} {os.urandom(4).hex()}")
    Path("debug.log").write_text("no other segment sees this")
    print("epochs", epoch)
"""
SCORE = """
    import glob, json, os
    [last] = glob.glob("ckpt/epoch-*")
    assert not os.path.exists("segments")
    json.dump({"words": len(set(open(last).read().split()))}, open("score.json", "w"))
"""
WORKLOADS = """
workloads:
  long:
    environment: environment.yml
    stages:
      load: {code: [], command: "bash -c 'echo data > data.txt'", outputs: [data.txt]}
      train:
        needs: [load]
        code: [main.py]
        command: python main.py {segment}
        segments: 5
        state: ckpt
        metrics: {epochs: {scorer: stdout, pattern: 'epochs (\\S+)'}}
      score:
        needs: [train]
        code: [score.py]
        command: python score.py
        metrics: {words: {scorer: json, file: score.json, key: words}}
    claims:
      epochs: {metric: epochs, is: 5}
      words: {metric: words, is: 6}
"""
SEGMENTS = [f"train/{number}" for number in range(1, 6)]


def make_training(folder):
    small_registry(folder, TRAIN)
    (folder / "score.py").write_text(textwrap.dedent(SCORE))
    (folder / "workloads.yaml").write_text(WORKLOADS)
    return folder


def run_arguments(folder):
    return ["run", "--registry", folder, "--output-dir", folder / "results", "--format=json"]


def run_training(folder, *options):
    return call(*run_arguments(folder), *options)


def sign_with_its_files(run):
    """Make a run's report fit whatever its outputs now are, as a careful forger would, and sign it."""
    chain, steps, written = Chain(run.recipe), [], {}
    for step in run.report.steps:
        instance = chain.instances[step.name]
        outputs = {name: sha256_file(run.folder / "outputs" / name) for name in step.stage.outputs}
        digests = {"digest": chain.digest(instance), "inputs": chain.inputs_digest(instance)}
        steps.append(step.replace(stage=step.stage.replace(outputs=outputs, **digests)))
        chain.record(step.name, outputs)
        written |= outputs
    report = run.report.replace(
        steps=steps, deterministic_outputs=matching(written, run.recipe.deterministic)
    )
    sign_run(run.folder, run.folder.name, run.recipe, report, PrivateKey.generate())
