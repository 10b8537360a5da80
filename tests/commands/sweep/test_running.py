import shutil
from pathlib import Path

from commands.sweep.trainer import call, runs_in, start, trainer, until, weights
from support import edit_yaml, read_json, sign_afresh


def test_each_point_is_a_signed_run_and_the_sweep_ends_with_one_report(swept):
    assert [(run["workload"], run["profile"], run["passed"]) for run in swept.json["runs"]] == [
        ("probe", "pro", True)
    ] * 4
    assert [read_json(Path(run["path"], "report.json"))["params"]["width"] for run in swept.json["runs"]] == [
        2,
        4,
    ] * 2
    assert len({entry[-1] for entry in weights(swept.out)}) == 2
    call("verify", swept.out).ok()
    page = Path(swept.json["page"])
    assert call("report", swept.out, "--format", "html").ok().out == page.read_text()
    assert call("report", swept.out, "--format", "json").ok().json == read_json(page.with_suffix(".json"))


def test_a_killed_sweep_resumes_and_ends_with_the_same_results(swept, tmp_path):
    with start(*swept.command, "--output-dir", tmp_path) as first:
        until(lambda: list(tmp_path.glob("probe-*")), "a finished run", first)
        first.kill()
    before = set(tmp_path.glob("probe-*"))
    assert len(before) < 4
    answer = call(*swept.command, "--output-dir", tmp_path).ok().json
    assert {Path(run["path"]) for run in answer["runs"] if run["resumed"]} == before
    assert weights(tmp_path) == weights(swept.out)
    hosts = [run.report.machine.hosts[0] for run in runs_in(tmp_path)]
    assert len({host.id for host in hosts}) == 2
    assert answer["sweeps"][0]["machine"]["totals"] == swept.runs[0].report.machine.totals.model_dump()


def test_a_finished_sweep_redoes_nothing_and_needs_no_engine(swept, tmp_path):
    out = shutil.copytree(swept.out, tmp_path / "out")
    no_engine = {"MLPERF_ENGINE": "docker", "DOCKER_HOST": f"unix://{tmp_path}/absent"}
    answer = call(*swept.command, "--output-dir", out, env=no_engine).ok().json
    assert [run["resumed"] for run in answer["runs"]] == [True] * 4
    more = call(*swept.command, "--output-dir", out, "--repeat", 3, "--dry-run").ok().json
    assert more["estimated_from"] == {"finished": 4, "earlier runs of the point": 2}


def test_a_damaged_run_and_a_strangers_run_are_done_again(swept, tmp_path):
    out = shutil.copytree(swept.out, tmp_path / "out")
    damaged, foreign, *kept = sorted(out.glob("probe-*"))
    (damaged / "outputs/weights.bin").write_bytes(b"other weights")
    sign_afresh(foreign)
    answer = call(*swept.command, "--output-dir", out).ok()
    assert sorted(Path(run["path"]) for run in answer.json["runs"] if run["resumed"]) == kept
    assert answer.err.count("is refused") == 2


def test_a_crashed_point_is_tried_again_and_one_that_missed_its_target_is_not(tmp_path):
    command = ["run", "--registry", trainer(tmp_path / "registry"), "--output-dir", tmp_path / "out"]
    command += ["--sweep", "width=1,13,2"]
    first = call(*command)
    assert first.code == 1
    assert "1 of 3 runs passed" in first.out
    assert "an unlucky width" in first.err
    second = call(*command, "--format", "json")
    assert second.code == 1
    outcomes = {r["sweep"]["axes"]["width"]: (r["passed"], r["resumed"]) for r in second.json["runs"]}
    assert outcomes == {1: (False, True), 2: (True, True), 13: (False, False)}


def test_two_sweeps_on_one_machine_never_measure_at_once(tmp_path):
    script = """
        import json, time
        started = time.time()
        time.sleep(0.4)
        json.dump([started, time.time()], open("span.json", "w"))
    """
    registry = trainer(
        tmp_path / "registry", script=script, metrics={}, quality_target=None, deterministic=[]
    )
    commands = [
        start("run", "--registry", registry, "--output-dir", tmp_path / n, "--repeat", 2) for n in "ab"
    ]
    for command in commands:
        assert command.communicate()[0].count("2 of 2 runs passed") == 1
    edges = [edge for span in sorted(map(read_json, tmp_path.glob("?/*/outputs/span.json"))) for edge in span]
    assert (len(edges), edges) == (8, sorted(edges))


def test_a_sweep_on_trained_weights_trains_them_once(tmp_path):
    registry = trainer(tmp_path / "registry")

    def add_user(document):
        source = document["workloads"]["probe"]
        document["workloads"]["user"] = source | {
            "shared_checkpoint": {"workload": "probe", "files": ["weights.bin"]}
        }

    edit_yaml(registry / "workloads.yaml", add_user)
    command = [
        "run",
        "-w",
        "user",
        "--registry",
        registry,
        "--output-dir",
        tmp_path / "out",
        "--format",
        "json",
    ]
    command += ["--sweep", "width=2,4"]
    assert [run["workload"] for run in call(*command).ok().json["runs"]] == ["probe", "user", "user"]
    assert [run["resumed"] for run in call(*command).ok().json["runs"]] == [True, True]


def test_a_packaged_sweep_has_the_same_report_and_reproduces_by_point(swept, tmp_path):
    package = call("package", swept.out, "-o", tmp_path / "sweep.zip", "--format", "json").ok().json["path"]
    assert call("report", package, "--format", "html").ok().out == Path(swept.json["page"]).read_text()
    command = ["reproduce", package, "--output-dir", tmp_path / "again", "--format", "json"]
    results = call(*command, "--point", "width=4").ok().json["results"]
    assert [(r["verdict"], r["sweep"]["axes"], r["speed"]["runs"]) for r in results] == [
        ("identical", {"width": 4}, [2, 2])
    ] * 2
    absent = call(*command, "--point", "width=3")
    assert (absent.code, absent.json["error"]["message"]) == (2, "No run there has width=3.")
