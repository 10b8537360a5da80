"""What an earlier run left in the author's folder never stands in for training."""

import json
import os
import re
import shutil
import tarfile

import pytest
import yaml

from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.store import DATA
from support import ROOT, edit_yaml, mlperf, read_json, run_folder, small_registry

PRELUDE = """
import ctypes, os, pathlib, shutil, subprocess, sys, tarfile, zipfile
libc = ctypes.CDLL(None)
def sh(line): subprocess.run(line, shell=True, check=True)
def write(name): open(name, "w").write("new")
"""
CARRY_STATE = {
    "plain": "open(f).read(); write(f)",
    "same-bytes": "text = open(f).read(); open(f, 'w').write(text)",
    "update": "open(f, 'r+').write('new')",
    "replace": "open(f).read(); write('draft'); os.replace('draft', f)",
    "unlink": "open(f).read(); os.unlink(f); write(f)",
    "moved": "sh(f'mv {f} backup'); open('backup').read(); write(f)",
    "append": "open(f, 'a').write('row'); open(f).read()",
    "append-and-seek": "log = open(f, 'a+'); log.seek(0); log.read(); log.write('row'); log.close()",
    "openat": "os.read(os.open(f, os.O_RDONLY, dir_fd=os.open('.', os.O_RDONLY)), 9); write(f)",
    "fopen": "libc.fopen64(f.encode(), b'rb'); write(f)",
    "link": "os.symlink(f, 'latest'); open('latest').read(); write(f)",
    "sed": "sh(f'sed -i s/old/new/ {f}')",
    "shell": "sh(f'read value < {f}; echo $value. > {f}')",
    "no-variables": "subprocess.run(['/bin/cat', f], env={}); write(f)",
    "read-and-back-up": "open(f).read(); shutil.copy(f, 'copy'); write(f)",
    "read-and-delete": "open(f).read(); os.unlink(f)",
    "touch-first": "sh(f'touch {f}'); open(f).read(); write(f)",
    "touch-in-python": "pathlib.Path(f).touch(); text = open(f).read(); open(f, 'w').write(text)",
    "read-after-archive": "tarfile.open('/tmp/a.tar', 'w').close(); open(f).read(); write(f)",
    "copy-and-read": "shutil.copy(f, 'copy'); open(f).read(); write(f)",
}
HONEST = {
    "overwrite": "write(f); open(f).read()",
    "truncate": "open(f, 'w+').write('new')",
    "replace-unread": "write('draft'); os.replace('draft', f); open(f).read()",
    "only-read": "open(f).read()",
    "only-copied": "sh(f'cp {f} twin')",
    "delete-unread": "os.unlink(f)",
    "read-and-move": "open(f).read(); os.rename(f, 'elsewhere')",
    "gzipped": "sh(f'gzip {f}')",
    "tarfile": "shutil.make_archive('/tmp/code', 'gztar', '.', f); write(f)",
    "zipfile": "z = zipfile.ZipFile('/tmp/code.zip', 'w'); z.write(f); z.close(); write(f)",
    "copied-over": "sh(f'cp -p twin-source {f}'); open(f).read(); shutil.copy2('twin-source', f); open(f).read()",
    "twin-source": "",
    "touch-and-overwrite": "sh(f'touch {f}'); write(f); open(f).read()",
    "touch-and-read": "pathlib.Path(f).touch(); open(f).read()",
    "log": "open(f, 'a').write('row'); open(f, 'a+').write('row')",
    "stat": "os.stat(f); os.access(f, os.R_OK); write(f)",
    "snapshot": "shutil.copy2(f, 'copy'); sh(f'cp {f} copy2; tar cf all.tar {f}; sha256sum {f}'); write(f)",
    "touch": "open(f).read(); sh(f'touch {f}')",
    "analysis.ipynb": "open(f).read(); write(f)",
    "field.nc": "os.close(os.open(f, os.O_RDWR)); write(f)",
}


def run(folder, *options):
    return mlperf("run", "--registry", folder, "--output-dir", folder.parent / "results", *options)


def handling(folder, cases):
    """A workload that does each thing to a sealed file of that name."""
    small_registry(folder, PRELUDE + "".join(f"f = {name!r}; {code}\n" for name, code in cases.items()))
    for name in cases:
        (folder / name).write_text("old\n")
    return folder


def follow_advice(folder, message):
    entry, listed = re.search(r"put `(.*?)` under .* add `(.*?)` to", message).groups()
    (folder / "datasets.yaml").write_text(f"datasets:\n  {entry}\n")
    edit_yaml(
        folder / "workloads.yaml", lambda file: file["workloads"]["probe"].update(yaml.safe_load(listed))
    )
    mlperf("lock", "--registry", folder).ok()


def test_every_way_to_read_and_then_rewrite_a_sealed_file_fails(engine, tmp_path):
    answer = run(handling(tmp_path / "paper", CARRY_STATE), "--engine", engine)
    first, others = re.search(r"read (\S+), which was sealed.* the same with (.*?)\.", answer.err).groups()
    assert (answer.code, [first, *others.split(", ")]) == (1, sorted(CARRY_STATE))


def test_overwriting_logging_copying_and_notebooks_pass(engine, tmp_path):
    result = run_folder("--registry", handling(tmp_path / "paper", HONEST), "--engine", engine, cwd=tmp_path)
    assert sorted(read_json(tmp_path / result / "report.json")["steps"][0]["files_read"]) == [
        *("field.nc", "gzipped", "only-copied", "only-read", "read-and-move", "snapshot", "tarfile", "touch"),
        *("touch-and-read", "twin-source", "zipfile"),
    ]
    assert (tmp_path / result / "outputs/copied-over").exists()


def test_a_file_that_is_declared_as_the_error_says_may_be_rewritten(tmp_path):
    folder = handling(
        tmp_path / "paper", {"my state.json": "text = open(f).read(); open(f, 'w').write(2 * text)"}
    )
    follow_advice(folder, run(folder).err)
    result = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
    assert (result / "outputs/my state.json").read_text() == "old\nold\n"
    assert DATA.path(sha256_file(folder / "my state.json")).read_text() == "old\n"


def test_a_script_that_would_resume_trains_instead(tmp_path):
    script = """
        import pathlib
        weights = pathlib.Path("ckpt/weights.txt")
        weights.exists() or weights.write_text("trained")
        pathlib.Path("table.csv").write_text(weights.read_text())
    """
    folder = small_registry(tmp_path / "paper", script)
    (folder / "ckpt").mkdir()
    (folder / "ckpt/weights.txt").write_text("old")
    assert (run_folder("--registry", folder, cwd=tmp_path) / "outputs/table.csv").read_text() == "trained"


def test_a_step_that_needs_a_checkpoint_is_told_how_to_declare_it(tmp_path):
    folder = small_registry(tmp_path / "paper", "open('nets/teacher.pt')")
    (folder / "nets").mkdir()
    for name in ("a.pt", "teacher.pt", "z.pt"):
        (folder / "nets" / name).write_text("weights")
    answer = run(folder)
    assert (answer.code, "nets/teacher.pt was left out" in answer.err) == (1, True)
    assert "remove that folder to train afresh" in answer.err
    follow_advice(folder, answer.err)
    assert not list((run_folder("--registry", folder, cwd=tmp_path) / "outputs").iterdir())


def test_a_verdict_tells_a_recomputed_result_from_a_copied_one(tmp_path):
    script = """
        import json, os, shutil
        shutil.copy("best/metrics.json", "metrics.json")
        open("table.txt", "w").write("the table")
        assert open("table.txt").read() == open("expected/table.txt").read()
        os.system("ln expected/linked.txt .; cp /opt/code/expected/twin.txt .; tar xf old.tar")
        os.system("tar c expected/tarred.txt | tar xO > tarred.txt")
        assert json.load(open("report.ipynb"))["cells"][0]["outputs"] == []
        open("report.ipynb", "w").write("executed")
    """
    metrics = {"accuracy": {"scorer": "json", "file": "metrics.json", "key": "accuracy"}}
    folder = small_registry(
        tmp_path / "paper", script, metrics=metrics, deterministic=["[lt]*.txt", "report.ipynb"]
    )
    files = {f"expected/{name}.txt": f"the {name}" for name in ("table", "linked", "tarred", "twin")}
    files["best/metrics.json"] = '{"accuracy": 0.99}'
    files["report.ipynb"] = json.dumps({"cells": [{"outputs": [{"text": "accuracy: 0.99"}]}]})
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    with tarfile.open(folder / "old.tar", "w") as archive:
        archive.add(os.__file__, "trained.txt")

    def verdict():
        answer = mlperf("run", "--registry", folder, "--format", "json", cwd=tmp_path).ok()
        assert "metrics.json is a copy of the sealed file best/metrics.json, so" in answer.err
        original = answer.json["runs"][0]["path"]
        return mlperf("reproduce", original, "--format", "json", cwd=tmp_path).json["results"][0]

    result = verdict()
    assert [out["name"] for out in result["outputs"] if not out["no_evidence"]] == [
        "report.ipynb",
        "table.txt",
    ]
    assert (
        "may hold earlier results: best/metrics.json, expected/table.txt, old.tar, expected/twin.txt."
        in " ".join(result["notes"])
    )
    edit_yaml(folder / "workloads.yaml", lambda file: file["workloads"]["probe"].pop("deterministic"))
    assert verdict()["rule"] == "reproduce.measured"


MAKEFILE = """
VPATH = build
SWEEP = build//lr=1.json
all: score.txt a.fit trained checkpoints $(SWEEP) found.json | logs
\t$(MAKE) -C figures
score.txt: model.txt clean.csv
\tcat $^ > $@
model.txt: fit.sh
\tbash $< > $@; echo model >> made
clean.csv: fit.sh raw.csv
\techo clean >> made; false
%.fit: %.cfg seeds.txt
\techo $^ > $@; echo fit >> made
seeds.txt:
\techo 1 > $@; echo seeds >> made
%.sh: %.template
\tfalse
trained checkpoints: fit.sh
\tmkdir -p $@; echo $@ >> made; bash $< > $@/fit.json
build//lr%.json: fit.sh
\techo sweep >> made; bash $< > $@
found.json: fit.sh
\techo found >> made; bash $< > $@
logs:
\t@mkdir $@
\ttouch logs/.gitkeep
iris.csv:
\tcurl -O https://example.invalid/iris.csv
crash:
\tpython -c 'raise ValueError' | tee log
"""


def test_make_redoes_sealed_targets_once_and_leaves_declared_data_alone(tmp_path):
    folder = shutil.copytree(ROOT / "tests/environment-with-make", tmp_path / "paper")
    command = "bash -c 'touch trained/log && make -j2 && make && ! make crash'"
    workload = {"environment": "environment.yml", "command": command, "datasets": ["clean", "raw"]}
    (folder / "workloads.yaml").write_text(json.dumps({"workloads": {"probe": workload}}))
    datasets = {"clean": {"path": "clean.csv", "writable": False}, "raw": {"path": "raw.csv"}}
    (folder / "datasets.yaml").write_text(json.dumps({"datasets": datasets}))
    for name in ("figures", "trained", "checkpoints", "logs", "build"):
        (folder / name).mkdir()
    files = dict.fromkeys(
        ["model.txt", "score.txt", "a.fit", "a.cfg", "seeds.txt", "figures/plot.svg"], "0.99\n"
    )
    files |= {"Makefile": MAKEFILE, "fit.sh": "echo 0.51", "clean.csv": "data\n", "raw.csv": "raw\n"}
    files |= dict.fromkeys(["trained/fit.json", "checkpoints/fit.pt", "iris.csv"], "old\n")
    files |= dict.fromkeys(["build/lr=1.json", "build/found.json"], "old\n")
    files["figures/Makefile"] = "plot.svg: ../clean.csv\n\tcat $^ > $@; echo plot >> ../made\n%:\n\tfalse\n"
    for name, text in files.items():
        (folder / name).write_text(text)
    mlperf("lock", "--registry", folder).ok()
    outputs = run_folder("--registry", folder, cwd=tmp_path) / "outputs"
    assert (outputs / "score.txt").read_text() == "0.51\ndata\n"
    assert (outputs / "a.fit").read_text() == "a.cfg seeds.txt\n"
    assert sorted((outputs / "made").read_text().split()) == [
        "checkpoints",
        "fit",
        "found",
        "model",
        "plot",
        "seeds",
        "sweep",
        "trained",
    ]
    edit_yaml(
        folder / "workloads.yaml", lambda file: file["workloads"]["probe"].update(command="make iris.csv")
    )
    assert re.search(r"make tried to remake iris.csv, .*\{path: iris.csv\}", run(folder).err)


@pytest.mark.slow
@pytest.mark.parametrize(("workload", "folder"), [("preload", ""), ("diagnosis", "diagnosis/")])
def test_the_locked_compilers_rebuild_the_preloaded_library(tmp_path, workload, folder):
    source = ROOT / "images/preload"
    report = read_json(run_folder("--registry", source, "-w", workload, cwd=tmp_path) / "report.json")
    built = report["deterministic_outputs"]
    assert built == {folder + path.name: sha256_file(path) for path in source.glob(f"{folder}*.so")}
    assert len(built) == 2


def test_an_output_that_the_script_dates_itself_is_not_old(tmp_path):
    script = (
        "import os; open('w.txt', 'w').write('1'); os.utime('w.txt', (0, 0)); os.rename('a.txt', 'moved.txt')"
    )
    folder = small_registry(tmp_path / "paper", script, deterministic=["w.txt", "moved.txt"])
    (folder / "a.txt").write_text("an old result")
    report = read_json(run_folder("--registry", folder, cwd=tmp_path) / "report.json")
    assert report["steps"][0]["predating"] == ["moved.txt"]


def test_a_workload_of_steps_names_the_sealed_files_that_it_read(tmp_path):
    steps = [{"name": "train", "command": "python main.py"}]
    script = "open('/out/score.txt', 'w').write(open('best.json').read()[1:])"
    folder = small_registry(tmp_path / "paper", script, steps=steps, profiles={"min": {}})
    for name in ("best.json", "unread.json"):
        (folder / name).write_text("[0.99]")
    report = read_json(run_folder("--registry", folder, cwd=tmp_path) / "report.json")
    assert report["steps"][0]["files_read"] == ["best.json"]
