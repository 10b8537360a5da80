"""Whatever a step wrote is kept, however the run ends."""

import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from mlperf_harness.cli.main import invoke
from mlperf_harness.execution import jobs, unfinished
from mlperf_harness.formats import limits
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import scratch
from support import COMMAND, environment, mlperf, processes_with, read_json, run_folder, small_registry

TRAINED = (
    "import os, sys, time\nos.mkdir('nets'); open('nets/final.pt', 'w').write('trained'); print('saved')\n"
)


def kept(results):
    (folder,) = results.glob("unfinished/probe-*")
    return folder


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


@pytest.mark.parametrize(
    ("name", "ending", "stated"),
    [
        ("docker", "os.symlink('/etc/passwd', 'latest'); raise ValueError", {}),
        ("docker", "time.sleep(60)", {"seconds": 2}),
        ("sandbox", "time.sleep(60)", {"seconds": 2}),
        ("sandbox", "os.mkfifo('queue')", {}),
    ],
    ids=["crash", "time-out-docker", "time-out-sandbox", "fifo"],
)
def test_a_failed_step_keeps_what_it_wrote_and_nothing_else(need_engine, name, tmp_path, ending, stated):
    engine = need_engine(name)
    folder = small_registry(tmp_path / "paper", TRAINED + ending, limits=stated)
    answer = mlperf("run", "--registry", folder, "--engine", engine, "--output-dir", tmp_path / "results")
    place = kept(tmp_path / "results")
    assert (answer.code, str(place) in answer.err) == (1, True)
    assert files(place / "outputs") == ["nets/final.pt"]
    assert (place / "outputs/nets/final.pt").read_text() == "trained"
    if "symlink" in ending:
        assert (place / "run.links.txt").read_text() == "latest -> /etc/passwd\n"


def test_one_file_too_many_keeps_them_all_with_those_of_earlier_steps(tmp_path):
    many = f"for n in range({limits.OUTPUT_FILES + 1}): open(f'/out/{{n}}', 'w').close()"
    steps = [
        {"name": "first", "command": "touch /out/early"},
        {"name": "second", "command": "python main.py"},
    ]
    folder = small_registry(tmp_path / "paper", many, steps=steps, profiles={"min": {}})
    assert mlperf("run", "--registry", folder, cwd=tmp_path).code == 1
    outputs = kept(tmp_path / "results") / "outputs"
    (second,) = outputs.glob("second-unfinished-*")
    assert ((outputs / "early").exists(), len(list(second.iterdir()))) == (True, limits.OUTPUT_FILES + 1)


def stop_while_running(engine, tmp_path, stop, **variables):
    token = f"token-{tmp_path.name}-{os.getpid()}"
    folder = small_registry(
        tmp_path / "paper", TRAINED + f"os.execvp('bash', [{token!r}, '-c', 'sleep 60; :'])"
    )
    with subprocess.Popen(
        [*COMMAND, "run", "--registry", folder, "--engine", engine],
        env=environment(**variables),
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as command:
        while not processes_with(token):
            assert command.poll() is None
            time.sleep(0.1)
        command.send_signal(stop)
    return command.returncode


def test_a_stopped_command_keeps_the_outputs(engine, tmp_path):
    stop = {"docker": signal.SIGTERM, "sandbox": signal.SIGHUP}[engine]  # one handler serves both
    assert stop_while_running(engine, tmp_path, stop) == 130
    assert files(kept(tmp_path / "results") / "outputs") == ["nets/final.pt"]


def test_after_kill_9_the_next_command_moves_the_work_to_the_cache(need_engine, tmp_path):
    before = set(cache_dir().glob("unfinished/*"))
    assert stop_while_running(need_engine("sandbox"), tmp_path, signal.SIGKILL) == -signal.SIGKILL
    with scratch():  # as every command does
        pass
    places = set(cache_dir().glob("unfinished/*")) - before
    (place,) = (place for place in places if (place / "out/nets/final.pt").exists())
    assert ((place / "out/nets/final.pt").read_text(), (place / "logs").is_dir()) == ("trained", True)
    shutil.rmtree(place)


def fail_with(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_an_error_after_the_last_step_keeps_the_outputs(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "sign_run", fail_with(errno.EIO))
    folder = small_registry(tmp_path / "paper", TRAINED)
    assert invoke(["run", "--registry", str(folder), "--output-dir", str(tmp_path / "results")]) == 3
    assert files(kept(tmp_path / "results") / "outputs") == ["nets/final.pt"]


def test_the_cache_keeps_what_a_full_results_disk_cannot(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(jobs, "publish_copy", fail_with(errno.ENOSPC))
    monkeypatch.setattr(unfinished, "_deliver", fail_with(errno.ENOSPC))
    folder = small_registry(tmp_path / "paper", TRAINED)
    assert invoke(["run", "--registry", str(folder), "--output-dir", str(tmp_path / "results")]) == 3
    place = Path(capsys.readouterr().err.partition("are in ")[2].partition(".\n")[0])
    assert place.is_relative_to(os.environ["XDG_CACHE_HOME"])
    assert files(Path(shutil.move(place, tmp_path)) / "outputs") == ["nets/final.pt"]


def test_links_are_recorded_in_the_report_and_never_followed_or_packaged(engine, tmp_path):
    links = {"latest": "nets", "nets/host": "/etc/passwd"}
    script = TRAINED + f"for name, target in {links}.items(): os.symlink(target, name)"
    run = run_folder(
        "--registry", small_registry(tmp_path / "paper", script), "--engine", engine, cwd=tmp_path
    )
    assert read_json(run / "report.json")["steps"][0]["links"] == links
    assert "<code>latest</code> pointed to" in (run / "report.html").read_text()
    assert files(run / "outputs") == ["nets/final.pt"]


def test_what_lies_in_unfinished_is_never_taken_for_a_result_or_for_code(tmp_path):
    script = """
        import os, sys
        os.mkdir("recipe")
        for name in ("a.zip", "report.json", "provenance.json", "signer.pem"): open(name, "w").write("x")
        sys.exit(int(os.environ["MLPERF_SEED"]))
    """
    folder = small_registry(tmp_path, script)
    (folder / "results").mkdir()
    (folder / "results/notes.txt").write_text("so that the folder is the author's own")
    assert mlperf("run", "--registry", ".", "--seed", 1, cwd=folder).code == 1
    run = folder / run_folder("--registry", ".", cwd=folder)
    assert files(run / "recipe/code") == ["environment.yml", "main.py", "results/notes.txt"]
    mlperf("verify", "results", cwd=folder).ok()
    assert len(mlperf("package", "results", "--format", "json", cwd=folder).ok().json["runs"]) == 1


def test_a_long_log_keeps_its_start_its_end_and_what_is_scored(tmp_path):
    script = r"""
        import os
        def bars(mib):
            for _ in range(mib): os.write(1, (b"\r" + b"#" * 127) * 8192)
        print("start\naccuracy: 0.1\nloss 0.5")
        bars(20)
        print("\naccuracy: 0.9")
        bars(5)
        print("\nloss nan")
        bars(45)
        print('\r50%|##  |{"mlperf": "weights", "step": 7, "digest": "after a bar"}', end='')
        print('{"mlperf": "rank", "rank": 3}loss')
        print('...{"mlperf": "rank", "rank": 4}'); print(repr('{"mlperf": "rank", "rank": 5}'))
        print("\nend")
    """
    patterns = {"accuracy": r"accuracy: (\S+)", "loss": r"loss ([\d.]+)"}
    metrics = {name: {"scorer": "stdout", "pattern": pattern} for name, pattern in patterns.items()}
    folder = small_registry(tmp_path / "paper", script, metrics=metrics)
    answer = mlperf("run", "--registry", folder, "--format", "json", cwd=tmp_path)
    run = tmp_path / answer.json["runs"][0]["path"]
    accuracy, loss = read_json(run / "report.json")["metrics"]
    assert (accuracy["value"], loss["value"], "loss nan" in loss["problem"]) == (0.9, None, True)
    assert read_json(run / "report.json")["weights"] == [{"step": 7, "digest": "after a bar"}]
    assert read_json(run / "report.json")["steps"][0]["ranks"] == [3, 4]
    log = (run / "logs/run.stdout.log").read_bytes()
    assert (log[:6], log[-4:], b"left out here" in log) == (b"start\n", b"end\n", True)
    assert len(log) < limits.LOG_BYTES


def test_a_run_that_states_no_limits_gets_the_machines_memory_and_its_recipe_says_nothing(engine, tmp_path):
    script = "import shutil; open('room', 'w').write(str(shutil.disk_usage('/tmp').total))"
    run = run_folder(
        "--registry", small_registry(tmp_path / "paper", script), "--engine", engine, cwd=tmp_path
    )
    stated = read_json(run / "recipe/recipe.json")["limits"]
    assert (stated["memory"], stated["seconds"]) == (None, None)
    assert (
        int((run / "outputs/room").read_text()) == psutil.virtual_memory().total
    )  # /tmp is as large as the limit
