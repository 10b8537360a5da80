"""A small paper: four trainings, and a plot of them all."""

import textwrap

from commands.reference.quick_suite import call
from support import small_registry

TRAIN = """
    import json, os, sys
    method, seed = sys.argv[1:]
    assert os.environ["MLPERF_SEED"] == seed
    assert os.listdir() == ["main.py", "runs"] and os.listdir("/opt/code") == ["main.py"] and not os.listdir("runs")
    os.mkdir(f"runs/{method}-{seed}")
    accuracy = {"base": 0.80, "ours": 0.825}[method] + int(seed) / 100
    json.dump({"acc": accuracy, "noise": os.urandom(8).hex()}, open(f"runs/{method}-{seed}/m.json", "w"))
    open("debug.log", "w").write(method)
    print("loss", seed)
"""
PLOT = """
    import glob, json, os
    assert not os.path.exists("debug.log") and not os.path.exists("main.py")
    found = sorted(glob.glob("runs/*/m.json"))
    bars = (f"<rect y='{10 * i}' width='{json.load(open(n))['acc'] * 99}' height='9'/>" for i, n in enumerate(found))
    open("curve.svg", "w").write(
        f"<svg xmlns='http://www.w3.org/2000/svg' width='99' height='40'>{''.join(bars)}</svg>")
    open(found[0], "w").write("a stage cannot change what an earlier one wrote")
    print("runs seen:", len(found))
"""
WORKLOADS = """
workloads:
  paper:
    environment: environment.yml
    stages:
      train:
        foreach: {method: [base, ours], seed: [0, 1]}
        code: [main.py]
        command: python main.py {method} {seed}
        outputs: ["runs/{method}-{seed}"]
        metrics:
          acc: {scorer: json, file: "runs/{method}-{seed}/m.json", key: acc}
          loss: {scorer: stdout, pattern: 'loss (\\S+)'}
      plot:
        needs: [train]
        code: [plot.py]
        command: python plot.py
        outputs: [curve.svg]
        metrics: {seen: {scorer: stdout, pattern: 'runs seen: (\\S+)'}}
    deterministic: [runs]
    claims:
      ours: {at: Table 2, metric: acc, of: {method: ours}, is: 0.830}
      wins: {at: Section 5, metric: acc, of: {method: ours}, above: {method: base}}
      curve: {at: Figure 3, output: curve.svg}
"""
TRAININGS = [f"train/method={method},seed={seed}" for method in ("base", "ours") for seed in (0, 1)]


def make_paper(folder):
    small_registry(folder, TRAIN)
    (folder / "plot.py").write_text(textwrap.dedent(PLOT))
    (folder / "workloads.yaml").write_text(WORKLOADS)
    return folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run_paper(folder, *options):
    return call("run", "--registry", folder, "--output-dir", folder / "results", "--format=json", *options)


def executed(answer):
    """The instances that a run did not reuse."""
    return [stage["name"] for stage in answer.json["runs"][0]["stages"] if not stage["reused"]]
