"""A training in segments is stopped, and the same command goes on from where it was."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from commands.papers.paper import executed
from commands.reference.quick_suite import call
from commands.segments.training import SEGMENTS, run_arguments, run_training
from mlperf_harness.execution.reuse import StageStore
from support import open_run

KILLS = int(os.environ.get("MLPERF_TEST_KILLS", "4"))
INSTANCES = ["load", *SEGMENTS, "score"]


def containers(messages):
    """The instances whose containers a command saw to their end."""
    return re.findall(r"^long: (\S+): done", messages, re.MULTILINE)


def outputs(answer):
    return open_run(Path(answer.json["runs"][0]["path"])).signed.outputs


@pytest.fixture
def interrupt(monkeypatch):
    """Run a command in this process, with a signal at the moment when train/3 has ended and is not yet kept."""

    def interrupt(*arguments, stop=signal.SIGINT):
        keep = StageStore.keep

        def stop_and_keep(store, seen, *folders):
            if seen.steps[0].name == "train/3":
                signal.raise_signal(stop)
            keep(store, seen, *folders)

        with monkeypatch.context() as patch:
            patch.setattr(StageStore, "keep", stop_and_keep)
            answer = call(*arguments)
        assert (answer.code, containers(answer.err)) == (130, INSTANCES[:4]), answer.err

    return interrupt


def test_a_run_that_reused_nothing_is_kept_for_one_that_does(long_run, training, interrupt):
    shutil.rmtree(training / "results")
    for _ in range(2):
        interrupt(*run_arguments(training), "--no-reuse")
    answer = run_training(training).ok()
    assert (executed(answer), outputs(answer)) == (INSTANCES[4:], open_run(long_run).signed.outputs)


def test_a_sweep_goes_on_within_a_run_and_its_repetitions_share_nothing(training, interrupt):
    interrupt(*run_arguments(training), "--repeat", 2)
    assert containers(run_training(training, "--repeat", 2).ok().err) == INSTANCES[4:] + INSTANCES


def test_a_rerun_goes_on_from_its_own_work_and_never_from_the_authors(long_run, training, interrupt):
    reproduce = ["reproduce", long_run, "--output-dir", training / "results", "--require=identical"]
    interrupt(*run_arguments(training), "--no-reuse")
    interrupt(*reproduce)
    assert containers(call(*reproduce).ok().err) == INSTANCES[4:]
    assert not any(training.glob("results/unfinished/stages/*/outputs/ckpt/epoch-[45]"))


def start(folder):
    command = [sys.executable, "-m", "mlperf_harness", *map(str, run_arguments(folder))]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def signed_instances(folder):
    waiting = folder.glob("results/unfinished/stages/[0-9a-f]*/observation.json")
    return {json.loads(path.read_bytes())["steps"][0]["name"] for path in waiting}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on_and_redoes_a_segment_that_the_disk_lost(long_run, training, stop):
    shutil.rmtree(training / "results")
    with start(training) as process:
        while "train/3" not in signed_instances(training):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        os.killpg(process.pid, stop)
        process.communicate()
    [torn] = training.glob("results/unfinished/stages/*/outputs/ckpt/epoch-2")
    torn.write_bytes(b"")  # as a disk that ignores fsync leaves it after a power cut
    answer = run_training(training).ok()
    assert [name for name in executed(answer) if name in INSTANCES[:4]] == ["train/2"]
    assert outputs(answer) == open_run(long_run).signed.outputs


class Killer:
    """Kills runs of one training. A run has eight phases: each instance's, and then that of signing the result.

    A moment is a phase and a share of the time that this phase last took, so load cannot crowd them into the first.
    """

    def __init__(self, folder):
        self.folder, self.moments, self.hit = folder, random.Random(0), Counter()
        self.seconds = {}

    def run(self, phase=None):
        """Start the command, kill it in that phase or soon after, and return its messages."""
        with start(self.folder) as process:
            messages, reached, since = "", 0, time.monotonic()
            while (phase is None or reached < phase) and (line := process.stderr.readline()):
                messages += line
                for name in containers(line):
                    if INSTANCES.index(name) == reached:  # else it resumed
                        self.seconds[reached] = time.monotonic() - since
                    reached, since = INSTANCES.index(name) + 1, time.monotonic()
            try:
                process.wait(None if phase is None else self.moments.uniform(0, self.seconds[reached]))
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
            if process.returncode == 0 and reached == len(INSTANCES):
                self.seconds[reached] = time.monotonic() - since
            messages += process.stderr.read()
        assert process.returncode in (0, -signal.SIGKILL), messages
        if process.returncode:
            self.hit[max((INSTANCES.index(name) + 1 for name in containers(messages)), default=0)] += 1
        return messages


@pytest.mark.slow
def test_kills_at_random_moments_lose_no_whole_segment(long_run, training):
    """MLPERF_TEST_KILLS sets their number. Each training is killed up to three times before it may finish.

    An instance is whole once the next one has begun or it is signed. Neither kind may ever run again.
    """
    killer, results, phases = Killer(training), training / "results", range(len(INSTANCES) + 1)
    shutil.rmtree(results)
    assert containers(killer.run()) == INSTANCES
    while killer.hit.total() < KILLS:
        shutil.rmtree(results)
        whole = set()
        for phase in sorted(killer.moments.choices(phases, k=min(3, KILLS - killer.hit.total()))):
            ran = containers(killer.run(phase))
            assert whole.isdisjoint(ran)
            whole |= {*ran[:-1], *signed_instances(training)}
            if any(results.glob("long-*")):
                call("verify", results).ok()
                whole = set(INSTANCES)
                break
        answer = run_training(training).ok()
        assert whole.isdisjoint(containers(answer.err))
        assert outputs(answer) == open_run(long_run).signed.outputs
    print("Kills by phase:", sorted(killer.hit.items()))
    if KILLS >= 100:
        assert all(killer.hit[phase] >= KILLS / 40 for phase in phases), killer.hit
