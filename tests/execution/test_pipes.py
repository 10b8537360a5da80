"""A crash before a pipe fails its pipeline, and the pipelines that honest scripts use do not."""

import json

import pytest

from support import mlperf, read_json, run_folder, small_registry

CRASH = "python -c 'print(1); raise ValueError'"
FLOOD = "python -c 'while True: print(1)'"
CRASHES = {
    f"{CRASH} 2>&1 | tee log": 1,
    f"{CRASH} |& grep 1 | tee log": 1,
    f"echo 1 | {CRASH} | cat": 1,
    f"({CRASH}) | cat": 1,
    f"{{ echo start; {CRASH}; }} | cat": 1,
    f"train() {{ {CRASH} || exit 1; }}; train | cat": 1,
    f"for seed in 1 2; do {CRASH}; done | cat": 1,
    f"set -e; {CRASH} | cat; echo reached": 1,
    f"score=$({CRASH} | tail -n 1)": 1,
    f"{CRASH} | while read line; do :; done": 1,
    f"{CRASH} | cat & wait $!": 1,
    f'env -i /bin/sh -c "/bin/{CRASH} | /bin/cat"': 1,
    "python -c 'raise SystemExit(3)' | cat": 3,
    "python -c 'import os; os.abort()' | cat": 134,
    "pyhton train.py | tee log": 127,
    "grep x no-such-file | cat": 2,
    "false | cat": 1,
    "./outer.sh": 1,
}
HONEST = [
    "seq 1000000 | head -n 1",
    "yes | head",
    "yes | cat | grep -q y",
    f"{FLOOD} | head -n 1",
    f"(cd /tmp && {FLOOD}; exit $?) | head -n 1",
    "python quiet.py | head -n 1",
    "grep absent main.py | wc -l",
    "set -e; count=$(cat outer.sh | grep absent | wc -l)",
    "expr 0 | cat",
    "set -e; newest=$(ls -t checkpoints/*.pt | head -n 1)",
    "set -e; gpus=$(nvidia-smi -L | wc -l)",
    "for name in a b; do [ -f $name ] && echo $name; done | sort",
    "for name in main.py; do grep zzz $name; done | sort",
    f"{CRASH} | cat || true",
    f"value=$({CRASH}); /bin/true",
    f"cat <({CRASH})",
    "python -c 'import time; print(1); time.sleep(90)' | head -n 1 & sleep 0.3; sleep 0",
]
TRY_EACH = """
    import json, subprocess
    lines = json.load(open("lines.json"))
    codes = {
        shell: {line: subprocess.run([shell, "-c", line], timeout=20).returncode for line in lines}
        for shell in ("bash", "sh")
    }
    json.dump(codes, open("codes.json", "w"))
"""
QUIET = """
import os, sys
try:
    while True: print(1)
except BrokenPipeError:  # as Python's manual advises
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(1)
"""


def test_each_pipeline_gets_its_right_exit_code_in_bash_and_sh(engine, tmp_path):
    expected = CRASHES | dict.fromkeys(HONEST, 0)
    folder = small_registry(tmp_path / "paper", TRY_EACH)
    (folder / "lines.json").write_text(json.dumps(list(expected)))
    (folder / "quiet.py").write_text(QUIET)
    for name, text in {"outer.sh": "#!/bin/sh\n./inner.sh\n", "inner.sh": f"{CRASH} | tee log\n"}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    run = run_folder("--registry", folder, "--engine", engine, "--output-dir", tmp_path / "results")
    for codes in read_json(run / "outputs/codes.json").values():
        assert codes == expected


@pytest.mark.parametrize("step", ["command", "steps"])
def test_training_that_raises_behind_tee_fails_the_run(tmp_path, step):
    script = "print('accuracy: 0.9'); raise MemoryError('in epoch 2')"
    line = "bash -c 'python main.py 2>&1 | tee /out/log'"
    start = (
        {"command": line}
        if step == "command"
        else {"steps": [{"name": "train", "command": line}], "profiles": {"min": {}}}
    )
    metrics = {"accuracy": {"scorer": "stdout", "pattern": r"accuracy: (\S+)"}}
    answer = mlperf(
        "run", "--registry", small_registry(tmp_path, script, metrics=metrics, **start), cwd=tmp_path
    )
    assert answer.code == 1
    assert "python failed with exit code 1 before a pipe" in answer.err
