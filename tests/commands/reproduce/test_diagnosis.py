"""Careless scripts get their cause and no blame. Results that repeat here, and differ, get no yes."""

import json
import os
import pty
import subprocess
import zipfile
from pathlib import Path

import pytest

from commands.grade.forging import forge, score
from commands.reference.quick_suite import call, make_suite
from mlperf_harness.commands.reproduction.diagnosis import diagnose
from mlperf_harness.commands.sessions import open_session
from mlperf_harness.formats.measures import Metric
from support import COMMAND, copy_run, open_run, small_registry

ACCURACY = {"accuracy": {"scorer": "json", "file": "metrics.json", "key": "accuracy", "tolerance": 0.05}}
SCORE = "import json; json.dump({'accuracy': 0.924}, open('metrics.json', 'w'))\n"
TIME_SEEDED = """
import random, time
random.seed(time.time())
open("model.pkl", "w").write(str(random.random()))
"""
STEADY = """
import os, random, threading, time
threading.Thread(target=lambda: open("model.pkl", "w").write(f"{random.random()} {os.urandom(4)}")).start()
open("log.txt", "w").write(str(time.time()))
"""
CARELESS = {
    "clock": "import datetime; result = datetime.date.today(), __import__('time').perf_counter()",
    "race": """
import threading
result, gate = [], threading.Barrier(8)
def work(number):
    gate.wait()
    for _ in range(20):
        __import__("hashlib").sha256(bytes(50_000))
        result.append(number)
threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
""",
    "addresses": """
class Layer:
    def __init__(self, number): self.number = number
result = [layer.number for layer in {Layer(number) for number in range(20_000)}]
""",
}


def run(folder, script, *options, **entry):
    registry = small_registry(folder / "paper", SCORE + script, **{"metrics": ACCURACY} | entry)
    answer = call("run", "--registry", registry, "--output-dir", folder / "runs", "--format=json", *options)
    return Path(answer.ok().json["runs"][0]["path"])


@pytest.fixture
def reproduce(tmp_path):
    def reproduce(path, *options):
        answer = call("reproduce", path, *options, "--output-dir", tmp_path / "reruns", "--format=json")
        answer.result = answer.json["results"][0]
        answer.outcome = (answer.result["verdict"], answer.result["rule"], answer.code)
        causes = (answer.result["diagnosis"] or {}).get("causes", ())
        answer.causes = {cause["kind"]: cause["results"] for cause in causes}
        return answer

    return reproduce


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    return run(tmp_path_factory.mktemp("steady"), STEADY, deterministic="model.pkl")


@pytest.fixture(scope="module")
def time_seeded(tmp_path_factory):
    return run(tmp_path_factory.mktemp("seeded"), TIME_SEEDED, deterministic="model.pkl")


def raised(steady, tmp_path, deterministic, **report):
    """The claim is raised inside its tolerance, and the model is no longer the one that the recipe gives."""
    folder = copy_run(steady, tmp_path)
    (folder / "outputs/metrics.json").write_text(json.dumps({"accuracy": 0.943}))
    (folder / "outputs/model.pkl").write_text("0.25 0.5 ")
    listed = {"deterministic_outputs": dict.fromkeys(deterministic)}
    return forge(folder, score(0.943) | listed | report, {"deterministic": deterministic})


@pytest.mark.parametrize("deterministic", [["model.pkl"], [], ["log.txt"]])
def test_a_raised_claim_fails_however_the_outputs_are_declared(reproduce, steady, tmp_path, deterministic):
    answer = reproduce(raised(steady, tmp_path, deterministic))
    assert answer.outcome == ("outside-tolerance", "reproduce.repeats", 1)
    assert "3 reruns here agree with each other on accuracy" in answer.result["reason"]


def test_another_cpu_is_the_reviewers_obstacle_and_no_yes(reproduce, steady, tmp_path):
    answer = reproduce(raised(steady, tmp_path, ["model.pkl"], **{"machine.hosts.0.cpu.model": "Another"}))
    assert answer.outcome == ("not-comparable", "reproduce.machine", 3)
    assert "did not come" not in answer.result["reason"]


def test_a_time_seeded_script_passes_with_an_offer_and_no_diagnostic_run_is_kept(time_seeded, tmp_path):
    answer = call("reproduce", time_seeded, "--output-dir", tmp_path).ok()
    assert "Reruns here differ from each other too, in model.pkl." in " ".join(answer.out.split())
    assert f"mlperf reproduce {time_seeded} --diagnose" in answer.out
    assert (answer.err.count("Diagnostic run"), len(list(tmp_path.glob("probe-*")))) == (1, 1)


def test_a_terminal_is_asked_and_gets_the_cause_with_a_remedy(time_seeded, tmp_path):
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    with open(tmp_path / "out", "w+") as out:  # noqa: PTH123
        command = [*COMMAND, "reproduce", time_seeded]
        with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=out, cwd=tmp_path) as process:
            os.close(theirs)
            shown = b""
            with pytest.raises(OSError, match="Input/output"):  # which is how a terminal ends
                any(not (shown := shown + os.read(ours, 4096)) for _ in iter(int, 1))
    os.close(ours)
    printed = " ".join((tmp_path / "out").read_text().split())
    assert (process.returncode, b"Find the cause?" in shown) == (0, True)
    assert "The clock changes model.pkl." in printed
    assert "Remedy: Seed from MLPERF_SEED" in printed


@pytest.mark.slow
@pytest.mark.parametrize("kind", CARELESS)
def test_each_cause_is_named_in_each_engine(reproduce, tmp_path, kind, engine):
    script = f"{CARELESS[kind]}\nopen('result.txt', 'w').write(str(result))"
    folder = run(tmp_path, script, "--engine", engine, deterministic="result.txt")
    (folder / "outputs/result.txt").write_text("as it came out on another day")
    answer = reproduce(forge(folder), "--diagnose", "--engine", engine)
    # Where address randomisation cannot be turned off, a race that goes on even on one core looks like it.
    named = [kind, *(["race-or-addresses"] if kind == "race" else [])]
    assert (answer.code, answer.causes) in [(0, {name: ["result.txt"]}) for name in named]


@pytest.mark.slow
def test_what_only_another_day_engine_or_machine_changes_blames_nobody(reproduce, tmp_path, engine):
    script = """
import datetime, os, platform
open("day.txt", "w").write(str(datetime.date.today()))
open("pid.txt", "w").write(str(os.getpid()))
open("variables.txt", "w").write(f"{sorted(os.environ)} {datetime.date.today()}")
open("kernel.txt", "w").write(platform.release())
open("cpu.txt", "w").writelines(line for line in open("/proc/cpuinfo") if line.startswith("model name"))
"""
    folder = run(tmp_path, script, "--engine", engine, deterministic="*.txt")
    (folder / "outputs/day.txt").write_text("2001-02-03")
    answer = reproduce(forge(folder), "--diagnose", "--engine", engine)
    expected = {
        "clock": ["day.txt", "variables.txt"],
        "pids": ["pid.txt"],
        "machine": ["cpu.txt", "kernel.txt"],
    }
    assert (answer.code, answer.causes) == (0, expected)


@pytest.mark.slow
def test_a_rounded_duration_from_a_slower_machine_is_put_down_to_the_clock(reproduce, tmp_path):
    script = """
import time
ticks = lambda: sum(map(int, open("/proc/self/stat").read().split()[13:15]))  # which no diagnosis changes
start, cpu = time.process_time(), ticks()
while ticks() < cpu + 30:
    pass
open("model.pkl", "w").write("steady")
open("log.txt", "w").write(f"took {int(time.process_time() - start)} s")
"""
    folder = run(tmp_path, script, deterministic=["model.pkl", "log.txt"])
    (folder / "outputs/log.txt").write_text("took 99 s")
    answer = reproduce(forge(folder), "--diagnose")
    assert (answer.code, answer.causes) == (0, {"clock": ["log.txt"]})


@pytest.mark.slow
def test_waits_keep_their_length_and_end_under_each_clock(reproduce, tmp_path):
    script = """
import asyncio, multiprocessing, queue, subprocess, threading, time
start = time.time()
time.sleep(0.05), asyncio.run(asyncio.sleep(0.05)), threading.Event().wait(0.05)
assert not multiprocessing.Semaphore(0).acquire(timeout=0.05)
answers = queue.Queue()
threading.Timer(0.1, answers.put, [1]).start()
answers.get(timeout=5), subprocess.run(["sleep", "0.05"], timeout=5, check=True)
while time.time() < start + 0.5:
    pass
open("model.pkl", "w").write(str(int(start)))
"""
    folder = run(tmp_path, script, deterministic="model.pkl")
    (folder / "outputs/model.pkl").write_text("0")
    assert reproduce(forge(folder), "--diagnose").causes == {"clock": ["model.pkl"]}


@pytest.mark.slow
def test_a_cached_prepare_step_hides_no_cause_and_is_not_spoilt(reproduce, tmp_path):
    registry = make_suite(tmp_path / "registry")
    script = (registry / "prepare.py").read_text()
    is_today = "__import__('time').time() > os.stat('/out').st_mtime - 99"
    by_year = f"write(numbers if {is_today} else numbers[:-3] + '0')"
    (registry / "prepare.py").write_text(script.replace("write(numbers)", by_year))
    made = call("run", "-w", "probe", "--registry", registry, "--output-dir", tmp_path, "--format=json")
    honest = Path(made.ok().json["runs"][0]["path"])
    edited = copy_run(honest, tmp_path)
    (edited / "outputs/model.txt").write_text("1")
    answer = reproduce(forge(edited), "--mirror", _mirror(registry))
    assert "predictions.npy" in answer.result["diagnosis"]["varied"]
    assert reproduce(honest, "--mirror", _mirror(registry)).result["verdict"] == "identical"


def _mirror(registry):
    (folder := registry.parent / "mirror/numbers").mkdir(parents=True, exist_ok=True)
    (folder / "numbers.txt").write_bytes((registry / "numbers.txt").read_bytes())
    return folder.parent


def test_two_runs_of_a_plan_are_explained_output_by_output(tmp_path):
    script = f"{STEADY}\nopen('who.txt', 'w').write(repr(object()))"
    first, second = (open_run(run(tmp_path, script)) for _ in range(2))
    found = diagnose(open_session(None, tmp_path, None, (), None), first.plan(), first, second)
    assert {cause.kind: cause.results for cause in found.causes} == {
        "clock": ("log.txt",),
        "addresses": ("who.txt",),
    }


def test_seeds_of_separate_runs_are_named_in_the_package_and_its_verdict(reproduce, tmp_path):
    best, *_ = (run(tmp_path, STEADY, "--seed", seed, deterministic="model.pkl") for seed in (3, 1, 2))
    told = call("package", best, "-o", tmp_path / "best.zip").ok().err
    with zipfile.ZipFile(tmp_path / "best.zip") as package:
        readme = package.read(min(name for name in package.namelist() if name.endswith("README.md"))).decode()
    stated, picked = reproduce(tmp_path / "best.zip").json["notes"]
    assert all("also ran the recipe of probe at seeds 1, 2" in text for text in (told, readme, stated))
    assert "at seed 3 outside any one sweep" in picked


def test_a_timing_is_a_performance_metric_unless_it_says_otherwise():
    found = [
        Metric(scorer="rate"),
        Metric(scorer="seconds"),
        Metric(scorer="rate", kind="quality"),
        Metric(scorer="json"),
    ]
    assert [(metric.kind, metric.better) for metric in found] == [
        ("performance", "higher"),
        ("performance", "lower"),
        ("quality", "higher"),
        ("quality", "higher"),
    ]


def test_a_headline_that_is_copied_from_a_sealed_file_is_no_yes_beside_a_trivial_output(reproduce, tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/old.json").write_text('{"accuracy": 0.99}')
    script = (
        "import shutil, sys; shutil.copy('old.json', 'metrics.json'); open('v.txt', 'w').write(sys.version)"
    )
    answer = reproduce(run(tmp_path, script, deterministic="v.txt"))
    assert answer.outcome == ("not-comparable", "reproduce.measured", 1)


@pytest.mark.slow
def test_cpu_time_in_an_output_is_put_down_to_the_clock(reproduce, tmp_path):
    script = """
import os, resource
sum(range(3_000_000))
open("model.rds", "w").write(str((os.times(), resource.getrusage(resource.RUSAGE_SELF)[:2])))
"""
    answer = reproduce(run(tmp_path, script, deterministic="model.rds"), "--diagnose")
    assert (answer.code, answer.causes) == (0, {"clock": ["model.rds"]})
