"""What is sealed of an author's folder, and what counts as an output."""

import pytest
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support import mlperf, read_json, run_folder, small_registry

SCORE = {"score": {"scorer": "json", "file": "metrics.json", "key": "score"}}


def add_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(folder):
    return mlperf("run", "--registry", folder, "--output-dir", folder / "results", "--format", "json")


def test_shell_script_has_its_tools_and_writes_beside_itself(tmp_path, engine):
    script = """#!/usr/bin/env bash
        set -euo pipefail
        mkdir -p ./checkpoints
        printf 'epoch,loss\\n1,9\\n2,4\\n' | sed 's/9/8/' | tee checkpoints/log.csv | grep -v epoch > rows
        find . -name rows | xargs cat | awk -F, '{ sum += $2 } END { print "total: " sum }'
        tar cf - rows | gzip > checkpoints/all.tgz
        echo "{\\"score\\": $1}" > metrics.json
    """
    metrics = SCORE | {
        "loss": {"scorer": "csv", "file": "checkpoints/log.csv", "key": "loss"},
        "total": {"scorer": "stdout", "pattern": r"total: (\S+)"},
    }
    folder = small_registry(tmp_path / "paper", "", command="./train.sh 1e-4", metrics=metrics)
    (folder / "train.sh").write_text(script)
    (folder / "train.sh").chmod(0o755)
    result = run_folder("--registry", folder, "--output-dir", tmp_path / "results", "--engine", engine)
    measured = {
        m["name"]: (m["value"], m["self_reported"]) for m in read_json(result / "report.json")["metrics"]
    }
    assert measured == {"score": (1e-4, True), "loss": (4, True), "total": (12, True)}
    assert (result / "outputs/checkpoints/all.tgz").is_file()
    assert not (folder / "checkpoints").exists()


def test_programs_that_need_sh_find_it(tmp_path):
    script = "import subprocess; subprocess.run('tar czf all.tgz main.py', shell=True, check=True)"
    run(small_registry(tmp_path, script)).ok()


def test_sealing_leaves_out_ignored_files_and_secrets_and_says_so(tmp_path):
    key = Ed25519PrivateKey.generate().private_bytes(
        s.Encoding.PEM, s.PrivateFormat.OpenSSH, s.NoEncryption()
    )
    folder = small_registry(tmp_path / "repository/paper", "")
    add_files(folder.parent, {".git/config": "", ".gitignore": "*.tmp\n"})
    kept = {".gitignore": "\ufeffcache/\r\n*.log\r\n!keep.log\r\n", "keep.log": "", "lib/.gitignore": "/big"}
    secret = {".env": "TOKEN=1", "lib/.env.local": "", "lib/deploy": key.decode(), "lib/.git/config": ""}
    ignored = {"cache/run": "", "a.log": "", "a.tmp": "", "lib/big": "", "venv/pyvenv.cfg": ""}
    add_files(folder, kept | secret | ignored)
    (folder / "settings").symlink_to(".env")
    run(folder).ok()  # whose results then lie in the folder
    answer = run(folder).ok()
    code = folder / answer.json["runs"][0]["path"] / "recipe/code"
    sealed = {path.relative_to(code).as_posix() for path in code.rglob("*") if path.is_file()}
    assert sealed == {"main.py", "environment.yml", *kept}
    for line in (".env (may hold secrets)", "lib/deploy (holds a private key)", "cache (ignored by git)"):
        assert line in answer.err


@pytest.mark.parametrize("deterministic", ["checkpoints", "*"])
def test_stale_checkpoint_and_metrics_never_count_as_outputs(tmp_path, deterministic):
    folder = small_registry(tmp_path, "print('did nothing')", metrics=SCORE, deterministic=[deterministic])
    add_files(folder, {"metrics.json": '{"score": 1}', "checkpoints/model.pt": "old"})
    answer = run(folder)
    assert answer.code == 1
    assert answer.json["runs"][0]["problems"] == [
        "score: metrics.json was not written.",
        f"The deterministic output {deterministic} was not written.",
    ]


def test_script_cannot_resume_from_a_stale_checkpoint(tmp_path):
    script = """
        import pathlib
        model = pathlib.Path("checkpoints/model.pt")
        model.write_text(model.read_text() if model.exists() else "trained")
    """
    folder = small_registry(tmp_path, script, deterministic=["checkpoints/*"])
    add_files(folder, {"checkpoints/model.pt": "old", "checkpoints/.gitkeep": ""})
    answer = run(folder).ok()
    assert (folder / answer.json["runs"][0]["path"] / "outputs/checkpoints/model.pt").read_text() == "trained"
    assert "checkpoints/model.pt (declared as an output)" in answer.err


def test_diverged_run_fails_and_its_report_is_valid_json(tmp_path):
    script = "import json; json.dump({'score': float('nan')}, open('metrics.json', 'w'))"
    answer = run(small_registry(tmp_path, script, metrics=SCORE))
    assert (answer.code, answer.json["runs"][0]["problems"]) == (1, ["score: its value is nan."])


@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ({"scorer": "jsno"}, "no scorer named 'jsno'"),
        ({"scorer": "csv", "file": "a.csv"}, "needs `file` and `key`"),
        ({"scorer": "stdout", "pattern": r"loss \S+"}, "exactly one (group)"),
    ],
)
def test_metric_that_can_never_be_scored_stops_the_run_before_it_starts(tmp_path, metric, cause):
    answer = run(small_registry(tmp_path, "", metrics={"loss": metric}))
    assert answer.code == 2
    assert "workloads.yaml:7: workloads.probe.metrics.loss" in answer.err
    assert cause in answer.err
