"""A crash that a script does not handle fails it, and all else behaves as in a plain shell."""

import json

import pytest

from support import mlperf, read_json, run_folder, small_registry

CRASH = "python -S -c 'print(1); raise ValueError'"
TRAIN = "python -S crash.py"
FLOOD = "python -S -c 'while True: print(1)'"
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
    "pyhton train.py | wc -l": 127,
    "./outer.sh": 1,
    f"{CRASH} > out.txt | tee log": 1,
    "python -S -c 'import time; print(1); time.sleep(0.1); 1 / 0' | grep -m1 1": 1,
    f"{CRASH} 2>&1 | tee log; echo done": 1,
    f"{CRASH}\n/bin/true": 1,
    f"{CRASH}; exit 0": 1,
    f"{CRASH}; exec true": 1,
    f'{CRASH}; echo "it ended with $?"': 1,
    f"{CRASH}; python -S -c 'raise SystemExit(2)'; code=$?": 1,
    f"value=$({CRASH}); /bin/true": 1,
    f"{{ {CRASH}; echo end; }} 2>&1 | tee log": 1,
    f"({CRASH}); (echo end)": 1,
    f"train() {{ {CRASH}; echo end; }}; train": 1,
    f"trap 'echo tidy' EXIT; {CRASH}; echo end": 1,
    'for code in 3 0; do python -S -c "raise SystemExit($code)"; done': 3,
    f"{CRASH} & sleep 0.1 & wait": 1,
    f"{CRASH} | cat & sleep 0.3; wait; echo end": 1,
    f"{CRASH} & wait $!; echo end": 1,
    f"echo 1 | xargs {CRASH}; echo end": 123,
    f"timeout 9 {CRASH}; echo end": 1,
    f"{CRASH} & sleep 0.1; while kill -0 $!; do sleep 0.1; done": 1,
    f"{CRASH}; log() {{ :; }}; log ended $?": 1,
    "python main.py > absent/log; echo end": 1,
    "./main.py; echo end": 126,
    "fairseq-train data; echo end": 127,
    "conda run -n paper python main.py; echo end": 127,
    f"cat <({CRASH}); echo end": 1,
    f"try() {{ {CRASH}; return $?; }}; try; echo end": 1,
    "Rscript fit.R; echo end": 127,
    "./not-built; echo end": 127,
    "./gives-up.sh; echo end": 4,
    "./goes-on.sh": 1,
    "source goes-on.sh": 1,
    "env -i /bin/sh goes-on.sh": 1,
    "sh -c 'kill -SEGV $$'; echo end": 139,
    f"{TRAIN} && echo ok; echo end": 1,
    f"for seed in 1 2; do {TRAIN} $seed>log 2>&1 &&\n echo ok; done; echo end": 1,
    f"{TRAIN} | tee log && echo ok\necho end": 1,
    f"one() {{ {TRAIN} && echo ok; echo end; }}; one": 1,
    f"({TRAIN}) && echo ok; echo end": 1,
    f"fit() {{ {TRAIN}; }}; fit 1 && echo ok; echo end": 1,
    f"function fit {{\n {TRAIN}\n echo fitted\n}}\nfit && echo ok": 1,
    f"main() {{ {TRAIN}; echo end; }}; main || exit 9": 1,
    f"fit() {{ {TRAIN}; echo end; }}; if fit; then echo ok; fi": 1,
    f"{{ {TRAIN}; }} && echo ok; echo end": 1,
    f"for seed in 1 2; do {TRAIN}; done && echo ok; echo end": 1,
    f"for name in $({TRAIN}); do echo $name; done; echo end": 1,
    f"day=$(date); for name in `{TRAIN}`; do :; done": 1,
    "./chain.sh": 1,
    f"find . -name crash.py -exec {TRAIN} {{}} ';'; echo end": 1,
    f"export A=$({TRAIN}); echo end": 1,
    f"one() {{ local a=$({TRAIN}); }}; one": 1,
    f'echo "accuracy: $({TRAIN} | tail -n 1)"': 1,
    f"/bin/echo `{TRAIN}`; echo end": 1,
    f"trap 'echo failed' ERR; {TRAIN}; echo end": 1,
    f"set -E; trap 'echo failed' ERR; one() {{ {TRAIN}; echo end; }}; one": 1,
    f"{TRAIN} & a=$!; sleep 0.1 & wait $a $!; echo end": 1,
    "cat absent.csv | python -S -c 'import sys; sys.stdin.read()'": 1,
    "cat absent.csv | sort | python -S -c 'import sys; sys.stdin.read()' | tee log; echo end": 1,
}
SCRIPTS = {
    "crash.py": "raise ValueError",
    "chain.sh": "#!/bin/bash\n# it's a chain\ncd /tmp\n"
    "python -S /out/crash.py \\\n  --fast &&  # then\n  echo ok\necho end\n",
    "outer.sh": "#!/bin/sh\n./inner.sh\n",
    "inner.sh": f"{CRASH} | tee log\n",
    "goes-on.sh": f"/bin/{CRASH}\necho end\n",
    "gives-up.sh": "#!/bin/bash\nexit 4\n",
    "ends-with-test.sh": "#!/bin/bash\n[ -f absent ] && echo found\n",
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
    f"{CRASH} || echo skipped; [ -f absent ]; cd absent; echo end",
    f"if {CRASH}; then :; fi; ! {CRASH}; {CRASH} && found=1; echo end",
    f"{CRASH}; if [ $? -ne 0 ]; then echo skipped; fi",
    f"try() {{ {CRASH}; }}; try; code=$?; echo end",
    f"{CRASH} | cat; code=${{PIPESTATUS[0]}}",
    "./goes-on.sh || true",
    f"try() {{ {CRASH}; return $?; }}; try; if [ $? -ne 0 ]; then echo skipped; fi",
    f"set -e; set +e; {CRASH}; set -e; echo end",
    f"if {CRASH} 2>&1 | grep -q ValueError; then :; else exit 7; fi",
    "trap 'exit 9' ERR; look() { grep -q zzz quiet.sh; true; }; look; [ $(false; echo v) = v ]",
    "set -E; trap 'seen=1' ERR; look() { false; true; }; look; [ $seen = 1 ]",
    "ls absent; [ $_ = absent ]",
    "where=$(command -v Rscript); dos2unix run.sh; nvcc --version | tail -1; (cd absent); echo end",
    f"{CRASH} & wait $! || true; wait",
    "python -S -c 'import time; time.sleep(90)' & kill -9 $!; wait; echo end",
    "set -e; commit=$(git rev-parse HEAD 2>/dev/null | cut -c1-7); nvidia-smi | tee gpu; lscpu | head",
    "set -e; pip freeze | sort; python -S -m pip freeze | sort; git diff main.py | cat",
    "set -e; grep -h acc logs/*.txt | tail -1; cat logs/*.txt | wc -l; false | cat; printenv ABSENT | wc -l",
    "set -e; echo main.py | xargs grep zzz | wc -l; timeout 9 nvidia-smi | cat; sh -c 'ls absent' | cat",
    "module load python; conda activate paper; mkdir .; (rm absent); echo end",
    "./ends-with-test.sh; echo end",
    "(echo 1; sleep 90) | head -n 1 & sleep 0.1; sleep 0",
    f"{TRAIN} && echo ok || echo skipped; echo end",
    f"if {TRAIN} &&\n true; then :; fi; while {TRAIN} && true; do :; done",
    f"{TRAIN} && echo ok; if [ $? -ne 0 ]; then echo skipped; fi",
    f"for try in 1 2; do {TRAIN} && break; done; {TRAIN} && found=1; echo end",
    f"one() {{ {TRAIN} && echo ok; }}; one || echo skipped",
    f"({TRAIN} && echo ok) || true",
    "set -e; find . -name main.py -exec grep -q zzz {} ';' -print; find . -name main.py -exec sh -c '[ -d {} ]' ';'",
    f"fit() {{ {TRAIN}; }}; fit && echo ok || echo skipped; fit && found=1; if fit; then :; fi",
    f"fit() {{ {TRAIN}; echo end; }}; fit || true",
    f"fit() {{ if true; then {TRAIN}; else :; fi; }}; fit || echo skipped",
    f"fit() {{ {TRAIN}; return $?; }}; until fit; do break; done",
    f"fit() {{ {TRAIN} || echo skipped; {TRAIN}; code=$?; }}; fit && echo ok",
    f"has() {{ {CRASH}; }}; has && echo found; echo end",
    f"{{ {TRAIN}; }} && echo ok || echo skipped; if {{ :; {TRAIN}; }} && true; then :; fi",
    f"for name in $({TRAIN} || echo none); do :; done",
    f'{CRASH} && echo found; absent-tool && echo found; echo "version: $({CRASH})"',
    f'export A=$({TRAIN} || echo none); [ "$({TRAIN})" = yes ] && echo yes; echo $({TRAIN}) || true',
    f"if a=$({TRAIN}); then :; fi; b=$({TRAIN}); code=$?",
    f"trap 'echo failed' ERR; {TRAIN} || true; if {TRAIN}; then :; fi",
    f"trap 'echo failed' ERR; {TRAIN}; code=$?",
    f"{TRAIN} & a=$!; sleep 0.1 & wait $a $! || true",
    "grep zzz main.py | python -S -c 'import sys; sys.stdin.read()'; cat absent | while read line; do :; done",
    "cat /dev/zero | python -S -c 'import sys; sys.stdin.read(1)'",
]
TRY_EACH = """
    import concurrent.futures, json, subprocess, sys
    lines = json.load(open("lines.json"))
    def code(line): return subprocess.run([sys.argv[1], "-c", line], timeout=60).returncode
    codes = concurrent.futures.ThreadPoolExecutor(4).map(code, lines)
    json.dump(dict(zip(lines, codes)), open("codes.json", "w"))
"""
QUIET = """
import os, sys
try:
    while True: print(1)
except BrokenPipeError:  # as Python's manual advises
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(1)
"""


def test_each_line_gets_its_right_exit_code(engine, tmp_path):
    shell = {"docker": "sh", "sandbox": "bash"}[engine]  # which tries both of each in half the time
    expected = CRASHES | dict.fromkeys(HONEST, 0)
    folder = small_registry(tmp_path / "paper", TRY_EACH, command=f"python main.py {shell}")
    (folder / "lines.json").write_text(json.dumps(list(expected)))
    (folder / "quiet.py").write_text(QUIET)
    for name, text in SCRIPTS.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    run = run_folder("--registry", folder, "--engine", engine, "--output-dir", tmp_path / "results")
    assert read_json(run / "outputs/codes.json") == expected


def test_training_that_raises_behind_tee_fails_the_run_though_the_script_goes_on(tmp_path):
    script = "print('accuracy: 0.9'); raise MemoryError('in epoch 2')"
    steps = [{"name": "train", "command": "bash -c 'python main.py 2>&1 | tee /out/log; echo done'"}]
    metrics = {"accuracy": {"scorer": "stdout", "pattern": r"accuracy: (\S+)"}}
    folder = small_registry(tmp_path, script, metrics=metrics, steps=steps, profiles={"min": {}})
    answer = mlperf("run", "--registry", folder, cwd=tmp_path)
    assert answer.code == 1
    assert "python failed with exit code 1, and the script went on" in answer.err
    assert "`|| true`" in answer.err


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("(sleep 60; :) & nohup python main.py > log 2>&1 &", "while `python main.py` was still running"),
        # The orphan is reaped by the script itself where that is process 1.
        ("bash -c 'python main.py &'; python -S -c 'import os; os.fork() and 1 / 0'; echo end", "went on"),
    ],
    ids=["abandoned", "orphan"],
)
def test_a_steps_first_shell_answers_for_its_jobs_and_not_for_orphans(engine, tmp_path, script, cause):
    folder = small_registry(tmp_path, "import time; time.sleep(60)", command="bash run.sh")
    (folder / "run.sh").write_text(script)
    answer = mlperf("run", "--registry", folder, "--engine", engine, cwd=tmp_path)
    assert (answer.code, cause in answer.err, answer.err.count("| mlperf:")) == (1, True, 1)


def test_a_script_cannot_go_on_from_running_out_of_memory(need_engine, tmp_path):
    command, stated = "bash -c 'python main.py || true'", {"memory": "100MiB"}
    folder = small_registry(tmp_path, "b'x' * 400_000_000", command=command, limits=stated)
    answer = mlperf("run", "--registry", folder, "--engine", need_engine("docker"), cwd=tmp_path)
    assert (answer.code, "out of memory" in answer.err) == (1, True)
