"""An author runs a paper's stages, and runs them again after a change."""

import base64
import itertools
import json
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from commands.papers.paper import TRAININGS, edit, executed, make_paper, run_paper
from commands.reference.quick_suite import call
from commands.sweep.trainer import until
from mlperf_harness.containers.engine import ContainerOutcome
from mlperf_harness.containers.sandbox import SandboxEngine
from mlperf_harness.execution.build import build_plan
from mlperf_harness.execution.execute import RunSettings, execute
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload
from support import COMMAND, ROOT, environment, processes_with, read_json, sign_afresh, small_registry


def test_each_stage_sees_what_it_declares_and_its_inputs_and_outputs_are_signed(first_run):
    report, outputs = read_json(first_run / "report.json"), first_run / "outputs"
    values = {metric["name"]: metric["value"] for metric in report["metrics"]}
    assert [step["name"] for step in report["steps"]] == [*TRAININGS, "plot"]
    assert (values["seen"], values["loss/method=base,seed=0"], values["loss/method=base,seed=1"]) == (4, 0, 1)
    assert len({read_json(path)["noise"] for path in outputs.glob("runs/*/m.json")}) == 4
    assert (outputs / f"undeclared/{TRAININGS[2]}/debug.log").read_text() == "ours"
    assert (report["claims"][0]["paper"], report["claims"][0]["status"]) == ("0.830", "holds")
    statement = json.loads(base64.b64decode(read_json(first_run / "provenance.json")["payload"]))
    signed = {item["name"] for item in statement["predicate"]["buildDefinition"]["resolvedDependencies"]}
    assert {"stage/plot/inputs", "stage/plot/outputs"} <= signed
    assert [path.name for path in first_run.parent.iterdir() if path.is_dir()] == [first_run.name]
    passed = {f["rule"] for f in read_json(first_run / "grade.json")["findings"] if f["status"] == "pass"}
    assert read_json(first_run / "grade.json")["passed"]
    assert {"grade.stages", "grade.claims"} <= passed


def test_a_rerun_executes_only_what_changed(paper):
    unchanged = run_paper(paper).ok()
    assert executed(unchanged) == []
    folder = Path(unchanged.json["runs"][0]["path"])
    assert read_json(folder / "report.json")["machine"]["totals"]["hosts"] == 1
    assert read_json(folder / "grade.json")["passed"]
    edit(paper / "plot.py", "height='9'", "height='8'")
    planned = run_paper(paper, "--dry-run").ok().json["stages"]
    assert [(one["stage"], one["instances"], one["reused"]) for one in planned] == [
        ("train", 4, 4),
        ("plot", 1, 0),
    ]
    assert executed(run_paper(paper).ok()) == ["plot"]
    edit(paper / "workloads.yaml", "seed: [0, 1]", "seed: [0, 1, 2]")
    stale = run_paper(paper)
    assert executed(stale) == ["train/method=base,seed=2", "train/method=ours,seed=2", "plot"]
    assert (stale.code, stale.json["runs"][0]["problems"]) == (
        1,
        ["The claim ours (Table 2) fails: the paper has 0.830, and the mean of acc is 0.8350."],
    )
    edit(paper / "workloads.yaml", "0.830", "83.5%")
    assert executed(run_paper(paper).ok()) == []


def test_only_intact_outputs_that_the_users_own_key_signed_are_reused(paper):
    [first] = paper.glob("results/paper-*")
    (first / "outputs/runs/base-1/m.json").write_text('{"acc": 0.1}')
    mended = run_paper(paper).ok()
    assert executed(mended) == [TRAININGS[1]]  # which gives the same bits again, so the plot stands
    assert "changed after it was signed" in mended.err
    for folder in paper.glob("results/paper-*"):
        sign_afresh(folder)
    assert len(executed(run_paper(paper).ok())) == 5


def test_repetitions_timed_stages_and_no_reuse_run_afresh(paper):
    edit(paper / "workloads.yaml", "pattern: 'runs seen", "kind: performance, pattern: 'runs seen")
    assert executed(run_paper(paper).ok()) == ["plot"]
    for options in (["--no-reuse"], ["--repeat", 1]):
        assert len(executed(run_paper(paper, *options).ok())) == 5


def test_claims_are_not_held_against_a_run_at_another_seed(paper):
    [run] = run_paper(paper, "--seed", 1).ok().json["runs"]
    assert {claim["status"] for claim in run["claims"]} == {"unchecked"}
    assert read_json(Path(run["path"], "grade.json"))["passed"]


def test_a_missing_output_is_named_and_mending_its_name_costs_no_second_run(tmp_path):
    paper = make_paper(tmp_path)
    edit(paper / "workloads.yaml", "outputs: [curve.svg]", "outputs: [curve.svg, table.tex]")
    [failed] = run_paper(paper).json["runs"]
    assert failed["problems"] == [
        "paper: plot did not write its output table.tex. It wrote curve.svg, runs/base-0/m.json."
    ]
    assert len(list(Path(failed["unfinished"]).glob("outputs/runs/*/m.json"))) == 4
    edit(paper / "workloads.yaml", ", table.tex", "")
    assert executed(run_paper(paper).ok()) == []
    assert not (paper / "results/unfinished/stages").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "code: [main.py]",
            "needs: plot",
            "5: workloads.paper.stages: the stages form a cycle: train needs plot needs train.",
        ),
        ("needs: [train]", "needs: [trian]", "did you mean 'train'?"),
        ("main.py {method}", "main.py {methd}", "it uses {methd}"),
        ('["runs/{method}-{seed}"]', '["runs/{method}"]', "both write runs/base. Put each `foreach` name"),
        ('["runs/{method}-{seed}"]', "[runs/{method}-{seed}]", "Put a value that holds {method} in quotes."),
        ("is: 0.830", "is: 1,234.5", "a comma ends a value"),
        ("at: Table 2", "at: Table 2, row 3", "a comma ends a value"),
        ("outputs: [curve.svg]", "outputs: [curve.svg, runs/]", "and plot both write runs/base-0"),
        ('["runs/{method}-{seed}"]', '["runs/{method}-{sed}"]', "did you mean 'seed'?"),
        ("code: [plot.py]", "code: [plots.py]", "did you mean 'plot.py'?"),
        (
            "output: curve.svg",
            "output: curve.png",
            "claims.curve: no stage has curve.png among its `outputs`",
        ),
        ("deterministic: [runs]", "deterministic: [run]", "no stage has run among"),
        ("of: {method: ours}, is", "of: {method: our}, is", "claims.ours: there is no method named 'our'"),
        ("{seen:", "{acc:", "another metric is named acc"),
        ("scorer: json", "scorer: jsn", "stages.train.metrics.acc: there is no scorer"),
        ("code: [plot.py]", "datasets: [digits]", "no dataset named 'digits'"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_anything_runs(tmp_path, old, new, message):
    edit(make_paper(tmp_path) / "workloads.yaml", old, new)
    answer = run_paper(tmp_path)
    assert answer.code == 2
    assert "workloads.yaml:" in answer.err
    assert message in answer.err
    assert not (tmp_path / "results").exists()


def test_two_instances_that_write_one_file_under_a_wildcard_are_named(tmp_path):
    stages = {"draw": {"foreach": {"n": [1, 2]}, "command": "python main.py", "outputs": "*.txt"}}
    small_registry(tmp_path, "open('same.txt', 'w')", command=None, stages=stages)
    assert "draw/n=1 and draw/n=2 both write same.txt" in run_paper(tmp_path, "--jobs", 1).err


@pytest.mark.slow
def test_a_stage_can_have_its_own_environment_and_run_a_program_that_another_built(tmp_path):
    stages = {
        "build": {"command": "python main.py", "outputs": "tool"},
        "use": {
            "needs": "build",
            "environment": "make/environment.yml",
            "command": "./tool",
            "outputs": "made",
        },
    }
    script = """
        import shutil
        assert not shutil.which("make")
        open("tool", "w").write("#!/bin/sh\\nmake --version > made")
    """
    small_registry(tmp_path, script, command=None, stages=stages, deterministic="made")
    other = ROOT / "tests/environment-with-make"
    (tmp_path / "make").mkdir()
    shutil.copy(other / "environment.yml", tmp_path / "make")
    assert "make/environment.yml has no lock" in run_paper(tmp_path).err
    shutil.copy(
        other / "lockfiles/environment.linux-64.json", tmp_path / "lockfiles/make-environment.linux-64.json"
    )
    call("lock", "--check", "--registry", tmp_path).ok()
    folder = Path(run_paper(tmp_path).ok().json["runs"][0]["path"])
    assert (folder / "outputs/made").read_text().startswith("GNU Make")
    call("grade", folder, "--registry", tmp_path).ok()
    rerun = call("reproduce", folder, "--from", "use", "--output-dir", tmp_path / "review", "--format=json")
    assert rerun.ok().json["results"][0]["verdict"] == "partial"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_instances_run_side_by_side_and_those_that_finished_outlast_an_interruption(tmp_path, ending):
    mark = f"waiting-{tmp_path.name}"
    script = "import sys, time; open(sys.argv[1], 'w'); time.sleep(300 * ('slow' in sys.argv[1]))"
    stage = {
        "foreach": {"n": ["quick", "slow1", "slow2"]},
        "command": f"python main.py {{n}} {mark}",
        "outputs": "{n}",
    }
    small_registry(tmp_path, script, command=None, stages={"fit": stage})
    command = [*COMMAND, "run", "--registry", tmp_path, "--output-dir", tmp_path / "results", "--jobs", "2"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL) as process:
        try:
            slow = {"slow1", "slow2"}
            until(lambda: slow <= {word for p in processes_with(mark) for word in p.info["cmdline"]}, "both")
        finally:
            process.send_signal(ending)
    until(lambda: not processes_with(mark), "the containers' end")
    edit(tmp_path / "workloads.yaml", '"slow1"', '"new1"')
    edit(tmp_path / "workloads.yaml", '"slow2"', '"new2"')
    assert executed(run_paper(tmp_path).ok()) == ["fit/n=new1", "fit/n=new2"]


def test_a_large_reused_output_is_shared_and_read_only_and_a_small_one_is_copied(tmp_path):
    script = "open('large', 'wb').truncate(17 * 2**20); open('small', 'w').write('x')"
    small_registry(
        tmp_path, script, command=None, stages={"fit": {"command": "python main.py", "outputs": "*l*"}}
    )
    first, second = (Path(run_paper(tmp_path).ok().json["runs"][0]["path"], "outputs") for _ in range(2))
    assert [(first / name).samefile(second / name) for name in ("large", "small")] == [True, False]
    assert (second / "large").stat().st_mode & 0o222 == 0


def test_an_instance_that_runs_out_of_memory_beside_others_runs_again_alone(tmp_path, need_engine):
    need_engine("sandbox")

    class Crowded(SandboxEngine):
        """The kernel kills the first of two containers that start together."""

        together, started = threading.Barrier(2), itertools.count()

        def run(self, container, listener):
            if next(self.started) < 2 and self.together.wait(60) == 0:
                return ContainerOutcome("exited", 137, 0.1, None)
            return super().run(container, listener)

    stage = {"foreach": {"n": [1, 2, 3]}, "command": "touch {n}", "outputs": "{n}"}
    registry = load_registry(small_registry(tmp_path / "paper", "", command=None, stages={"fit": stage}))
    plan = plan_workload(registry, "probe", "min")
    build_plan(plan, SandboxEngine())
    with scratch() as work:
        seen = execute(plan, Crowded(), RunSettings(jobs=2), work)
    assert [list(step.stage.outputs) for step in seen.steps] == [["1"], ["2"], ["3"]]
    assert next(Crowded.started) == 4
