"""`seal` on small projects, with real runs. Each has a fresh lock of its environment.yml, so nothing is resolved."""

import json
import os
import re
import shlex
import subprocess
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from support import COMMAND, copy_run, environment, mlperf, sign_afresh, small_registry

TRAINS = """
    import json, logging, os, random, time
    logging.basicConfig(level=logging.INFO)
    started, weight = time.time(), random.random()
    folder = time.strftime("runs/%Y-%m-%d_%H-%M-%S")
    os.makedirs(folder)
    open(f"{folder}/model.bin", "w").write(weight.hex())
    open(f"{folder}/train.log", "w").write(time.ctime() + str(started))
    json.dump({"accuracy": weight, "train_seconds": time.time() - started}, open("metrics.json", "w"))
    logging.info("val loss: %s", weight / 2)
"""


def project(folder, script, **files):
    small_registry(folder, script)
    (folder / "workloads.yaml").unlink()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def seal(folder, *words, options=()):
    return mlperf("seal", "--format", "json", *options, "--", *(words or ("python", "main.py")), cwd=folder)


def compared(answer):
    return [output["name"] for output in answer.json["outputs"] if output["deterministic"]]


def reviewed(package, tmp_path):
    """The verdict of somebody with another key."""
    answer = mlperf(
        "reproduce", package, "--format", "json", cwd=tmp_path, env={"XDG_CONFIG_HOME": tmp_path / "key"}
    )
    return answer.ok().json["results"][0]["verdict"]


def test_an_untouched_project_becomes_a_checked_package_and_an_ordinary_registry(tmp_path):
    folder = project(tmp_path / "paper", TRAINS)
    sealed = seal(folder).ok()
    assert sealed.json["verdict"] == reviewed(sealed.json["path"], tmp_path) == "identical"
    assert [name.rpartition("/")[2] for name in compared(sealed)] == ["model.bin"]
    kinds = {metric["name"]: metric["kind"] for metric in sealed.json["metrics"]}
    assert kinds == {"accuracy": "quality", "val_loss": "quality", "train_seconds": "performance"}
    with zipfile.ZipFile(sealed.json["path"]) as package:
        [page] = (package.read(name).decode() for name in package.namelist() if name.endswith("README.md"))
    assert "the verdict was `identical`" in page
    assert "metrics.json (compared without its timings)" in page.replace("\\", "")
    declared = yaml.safe_load((folder / "workloads.yaml").read_text())["workloads"]["main"]
    assert declared["deterministic"] == ["runs/*/model.bin", "_untimed"]
    assert declared["timings"] == {"metrics.json": "train_seconds"}
    assert "tolerance" not in json.dumps(declared)
    assert len(list((folder / "results").glob("main-*"))) == 1
    mlperf("run", cwd=folder).ok()


def test_a_table_cannot_be_forged_behind_its_copy_without_timings(tmp_path):
    script = """
        import time
        open("table.csv", "w").write(f"method,wins,seconds\\nours,3,{time.time() % 1}\\nbase,4,0.5\\n")
        open("empty.bin", "w")
    """
    sealed = seal(project(tmp_path / "paper", script), options=["--once"]).ok()
    assert sealed.err.count("empty.bin is empty") == 1
    run = copy_run(Path(sealed.json["run"]), tmp_path)
    table = run / "outputs/table.csv"
    forged = table.read_text().replace("ours,3", "ours,9")
    table.unlink()
    table.write_text(forged)
    [result] = mlperf("reproduce", sign_afresh(run), "--format=json", cwd=tmp_path).json["results"]
    assert (result["verdict"], result["rule"]) == ("outside-tolerance", "reproduce.claims")
    assert "table.csv differs in more than timings" in result["reason"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("model.pt", "str(now)"), ("table.csv", "f'epoch,seconds,draw\\n1,{now % 1},{now % 1}\\n2,1,1'")],
)
def test_a_result_that_does_not_repeat_is_never_dropped(tmp_path, name, text):
    script = (
        f"import time; now = time.time(); open('same.txt', 'w').write('1'); open('{name}', 'w').write({text})"
    )
    sealed = seal(project(tmp_path, script), options=["--no-diagnose"])
    assert (sealed.code, sealed.json["path"]) == (1, None)
    assert sealed.json["verdict"] != "identical"
    assert sealed.json["problems"][0].startswith(f"{name} did not repeat")
    assert not list(tmp_path.glob("*.zip"))


@pytest.mark.slow
def test_the_cause_of_a_result_that_does_not_repeat_is_given(tmp_path):
    sealed = seal(project(tmp_path, "import time; open('model.pt', 'w').write(str(time.time()))"))
    assert [cause["kind"] for cause in sealed.json["causes"]] == ["clock"]


def test_printed_text_is_the_output_of_a_script_that_writes_no_file(tmp_path):
    folder = project(tmp_path, "import random, time; print('draw', random.random(), 'time:', time.time())")
    with (folder / "main.py").open("a") as script:
        script.write("""\nprint('{"mlperf": "weights", "step": 1, "digest": "abc"}')""")
    sealed = seal(folder).ok()
    assert Path(sealed.json["run"], "outputs/printed.txt").read_text().endswith("weights after step 1: abc\n")
    assert (sealed.json["verdict"], compared(sealed)) == ("identical", ["printed.txt"])


@pytest.mark.slow
def test_a_script_may_write_into_a_folder_beside_the_project(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/curve.svg").write_text("old")
    sealed = seal(
        project(tmp_path / "src", "open('../figures/curve.svg', 'x').write('new')"), options=["--once"]
    )
    assert compared(sealed.ok()) == ["_parent/figures/curve.svg"]


def test_scores_in_a_log_are_compared_if_nothing_else_shows_them(tmp_path):
    script = """
        import time
        open("args.json", "w").write('{"lr": 0.1}')
        open("train.log", "w").write(f"{time.time()} loss: 0.25\\ntest acc={time.time() % 1:.9f}")
        print("a sample")
    """
    sealed = seal(project(tmp_path, script), options=["--no-diagnose"])
    assert (sealed.code, compared(sealed)) == (1, ["args.json", "printed.txt"])
    assert sealed.json["problems"][0].startswith("train.log did not repeat")
    assert Path(sealed.json["run"], "outputs/_untimed/train.log").read_text().startswith("loss: 0.25acc=0.")


def test_a_typed_secret_is_written_nowhere(tmp_path):
    folder = project(tmp_path, "print(1)")
    words = ["DB_PASSWORD=hunter2", "SEED=1", "python", "main.py", "--stop-token", "<|endoftext|>"]
    drafted = seal(folder, *words, options=["--dry-run"]).ok().json
    assert "hunter2" not in json.dumps(drafted)
    assert yaml.safe_load(drafted["files"]["workloads.yaml"])["workloads"]["main"]["env"] == {"SEED": "1"}
    refused = seal(folder, "python", "main.py", "--api-key", "hunter2")
    assert refused.json["error"]["message"].startswith("The command holds a secret, api-key,")
    assert not (folder / "workloads.yaml").exists()


@pytest.mark.slow
def test_the_remedy_for_a_refused_package_keeps_it_anonymous_and_keeps_the_self_check(tmp_path):
    folder = project(tmp_path, "password = 'a1b2c3d4e5f6g7h8i9'; print('acc: 0.5')")
    remedy = seal(folder, options=["--once", "--anonymous"]).json["error"]["remedy"]
    assert remedy.endswith("main.mlperf.zip --anonymous --accept-unobtainable")
    words = shlex.split(remedy.rpartition(": mlperf ")[2])
    mlperf(*words, "--accept-credential", re.search(r"--accept-credential (\S+)", remedy)[1], cwd=folder).ok()
    with zipfile.ZipFile(folder / "main.mlperf.zip") as package:
        [check] = (package.read(name) for name in package.namelist() if name.endswith("self-check.json"))
    assert json.loads(check)["quality_metrics"] == ["acc"]
    again = seal(folder, options=["--once", "--accept-credential", "recipe/code/main.py:1"]).ok()
    assert not list(Path(again.json["run"]).glob("recipe/code/results/**/*.json"))


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_terminal_is_asked_before_anything_is_downloaded(tmp_path, answer):
    script = (
        "import urllib.request as r; print('acc:', r.urlopen('https://data.invalid/a.txt').read().decode())"
    )
    folder = project(tmp_path / "paper", script)
    (tmp_path / "mirror/data.invalid").mkdir(parents=True)
    (tmp_path / "mirror/data.invalid/a.txt").write_text(f"0.{tmp_path.stat().st_mtime_ns}")
    ours, theirs = os.openpty()
    os.write(ours, f"{answer}\n".encode())
    command = [*COMMAND, "seal", "--once", "--mirror", tmp_path / "mirror", "--", "python", "main.py"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=folder) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert b"asked for:\r\n  https://data.invalid/a.txt" in shown
    assert shown.count(b"Fetch and pin this") == 1
    made = [(folder / name).exists() for name in ("lockfiles/main.downloads.yaml", "main.mlperf.zip")]
    assert (process.returncode, made) == ((0, [True, True]) if answer == "y" else (1, [False, False]))


RACES = """
    import threading, time
    from joblib import Parallel, delayed
    order = []
    def task(number):
        time.sleep(0.002)
        order.append(number)
    {}
    open("order.csv", "w").write(str(order))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "is_joblibs"),
    [
        ("Parallel(8, prefer='threads')(delayed(task)(n) for n in range(200))", True),
        ("import multiprocessing.pool as p; p.ThreadPool(8).map(task, range(200), 1)", False),
    ],
)
def test_a_race_is_settled_only_if_it_is_between_joblibs_workers(tmp_path, work, is_joblibs):
    folder = project(tmp_path, RACES.format(work))
    sealed = seal(folder)
    assert "JOBLIB_MULTIPROCESSING=0" in " ".join(sealed.json["guesses"])
    assert (sealed.json["verdict"] == "identical", bool(sealed.json["path"])) == (is_joblibs, is_joblibs)
    assert ("JOBLIB_MULTIPROCESSING" in (folder / "workloads.yaml").read_text()) == is_joblibs
    assert compared(sealed) == ["order.csv"]
    assert "aarch64" not in sealed.err


@pytest.mark.slow
def test_a_forest_adds_up_its_trees_in_order_whatever_its_jobs(tmp_path):
    script = """
        import threading, numpy
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.tree import DecisionTreeRegressor as Tree
        threads = {"fit": set(), "predict": set()}
        def watch(name, method):
            def watched(*arguments, **options):
                threads[name].add(threading.current_thread() is threading.main_thread())
                return method(*arguments, **options)
            return watched
        Tree._fit, Tree.predict = watch("fit", Tree._fit), watch("predict", Tree.predict)
        x = numpy.random.rand(300, 4)
        forest = RandomForestRegressor(40, n_jobs=2).fit(x, x.sum(1))
        numpy.save("scores.npy", forest.predict(x))
        assert threads == {"fit": {False}, "predict": {True}}, threads
    """
    sealed = seal(project(tmp_path, script)).ok()
    assert (sealed.json["verdict"], compared(sealed)) == ("identical", ["scores.npy"])
    assert "JOBLIB" not in " ".join(sealed.json["guesses"])


@pytest.mark.slow
def test_a_video_is_encoded_by_one_thread_on_any_machine(tmp_path):
    script = """
        import imageio_ffmpeg, os
        writer = imageio_ffmpeg.write_frames("a.mp4", (320, 320))
        for frame in (None, *(os.urandom(320 * 320 * 3) for _ in range(5))):
            writer.send(frame)
        writer.close()
    """
    folder = project(tmp_path, script, **{"requirements.txt": "imageio-ffmpeg==0.5.1"})
    (folder / "environment.yml").unlink()
    sealed = seal(folder).ok()
    assert sealed.json["verdict"] == "identical"
    assert b" threads=1 " in (Path(sealed.json["run"]) / "outputs/a.mp4").read_bytes()


@pytest.mark.slow
def test_an_environment_that_cannot_be_locked_gives_the_cause_on_each_day(tmp_path):
    (tmp_path / "requirements.txt").write_text("attrs==21.4.0\njsonschema>=4.18")
    (tmp_path / "main.py").write_text("print('acc: 1')")
    dated = environment(GIT_AUTHOR_DATE="2022-06-01T12:00:00Z", GIT_COMMITTER_DATE="2022-06-01T12:00:00Z")
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm a"):
        subprocess.run(["git", *words.split()], cwd=tmp_path, env=dated, check=True)
    then, today = seal(tmp_path).json["error"]["message"].split("\nWith today's packages: ")
    assert then.startswith("With the packages of 2022-06-01: ")
    assert ("attrs" in then, "attrs" in today) == (False, True)


def test_once_claims_no_verdict_and_a_silent_script_is_refused(tmp_path):
    once = seal(project(tmp_path / "a", "open('a.npy', 'w').write('1')"), options=["--once"]).ok()
    assert (once.json["verdict"], compared(once)) == (None, ["a.npy"])
    silent = seal(project(tmp_path / "b", "pass"), options=["--once"])
    assert (silent.code, silent.json["path"]) == (1, None)


@pytest.mark.slow
def test_a_needed_model_and_outside_data_are_declared_and_an_old_result_is_not(tmp_path):
    script = """
        import os, own
        total = own.X + int(open("teacher.pt").read()) + int(open("../../data/x.txt").read())
        total += int(open("state.txt").read()) if os.path.exists("state.txt") else 0
        total += int(open("best.pt").read()) if os.path.exists("best.pt") else 0
        for name in ("state.txt", "best.pt"):
            open(name, "w").write(str(total))
    """
    files = {"own.py": "X = 1", "exp/teacher.pt": "20", "exp/state.txt": "5000", "exp/best.pt": "7000"}
    folder = project(tmp_path / "paper", script, **files)
    (folder / "main.py").rename(folder / "exp/main.py")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/x.txt").write_text("300")
    for words in ("init -q", "add ."):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    sealed = seal(folder / "exp", options=["--with-data"]).ok()
    assert compared(sealed) == ["exp/best.pt", "exp/state.txt"]
    assert Path(sealed.json["run"], "outputs/exp/best.pt").read_text() == "321"
    datasets = yaml.safe_load((folder / "datasets.yaml").read_text())["datasets"]
    assert sorted(entry["path"] for entry in datasets.values()) == ["../data/x.txt", "exp/teacher.pt"]
    assert (folder / "exp/state.txt").read_text() == "5000"
    assert reviewed(sealed.json["path"], tmp_path) == "identical"


def test_an_authors_own_registry_is_used_and_never_written_over(tmp_path):
    folder = small_registry(
        tmp_path, "import os; open('a.txt', 'w').write(os.environ['SIZE'])", env={"SIZE": 3}
    )
    before = (folder / "workloads.yaml").read_bytes()
    planned = seal(folder, options=["--dry-run"]).ok().json
    assert planned["registry"] == str(folder / "mlperf-seal")
    assert yaml.safe_load(planned["files"]["workloads.yaml"])["workloads"]["main"]["env"] == {"SIZE": "3"}
    assert (folder / "workloads.yaml").read_bytes() == before
    assert not (folder / "mlperf-seal").exists()
    (folder / "taken.zip").write_text("mine")
    assert seal(folder, options=["-o", "taken.zip"]).code == 2


@pytest.mark.slow
def test_code_for_other_versions_is_told_of_as_of(tmp_path):
    script = r"import time; print('\x1b[0;31mred\x1b[0m', flush=True); time.clock()"
    error = seal(project(tmp_path, script)).json["error"]
    assert "--as-of" in error["remedy"]
    assert "| red\n" in error["message"]


def test_an_unknown_import_is_never_installed(tmp_path):
    sealed = seal(project(tmp_path, "import lab_utilities"))
    assert sealed.code == 1
    assert "never installs a name only because an import has it" in sealed.json["error"]["remedy"]
    assert "lab" not in (tmp_path / "workloads.yaml").read_text()


@pytest.mark.slow
def test_a_missing_module_and_program_are_added(tmp_path):
    folder = project(
        tmp_path, "import six; print(six.PY3)", **{"go.sh": "set -e\npython main.py | xz > a.xz\n"}
    )
    sealed = seal(folder, "go.sh", options=["--once"]).ok()
    assert "six" in yaml.safe_load((folder / "workloads.yaml").read_text())["workloads"]["go"]["add"]["pip"]
    assert compared(sealed) == ["a.xz"]


@pytest.mark.slow
def test_a_notebook_with_a_kernel_of_the_authors_machine_is_sealed(tmp_path):
    cell = {"id": "a", "cell_type": "code", "metadata": {}, "execution_count": None, "outputs": []}
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": {"name": "my-env", "display_name": "Mine", "language": "python"}},
        "cells": [cell | {"source": "import random\nprint(random.random())"}],
    }
    (tmp_path / "analysis.ipynb").write_text(json.dumps(notebook))
    sealed = seal(tmp_path, "analysis.ipynb").ok()
    assert (sealed.json["verdict"], compared(sealed)) == ("identical", ["analysis.executed.ipynb"])


@pytest.mark.slow
def test_ignored_data_stays_private_and_a_secret_is_never_declared(tmp_path):
    script = "import glob; open('n.txt', 'w').write(str(1 / len(glob.glob('data/*'))))"
    files = {".gitignore": "data/\n", "data/a.txt": "Ann", "data/b.txt": "Bob", "secrets.json": "{}"}
    folder = project(tmp_path, script, **files)
    sealed = seal(folder, options=["--once"]).ok()
    assert "a reviewer must ask you for it" in sealed.err
    with zipfile.ZipFile(sealed.json["path"]) as package:
        assert not [name for name in package.namelist() if "/inputs/" in name or name.endswith("a.txt")]
    (folder / "main.py").write_text("open('secrets.json')")
    refused = seal(folder)
    assert "may hold secrets" in refused.json["error"]["remedy"]
    assert not (folder / "datasets.yaml").exists()
