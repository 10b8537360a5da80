"""What a command finds around its code: its starting folder, the folders above it, and git."""

import json
import subprocess
import zipfile

import pytest

from mlperf_harness.formats.workspace import parents_of, stored_path
from support import mlperf, open_run, run_folder, small_registry

ASKS_GIT = """
    import subprocess
    for words in ("rev-parse HEAD", "rev-parse --short HEAD", "describe --always --dirty", "log -1 --format=%H"):
        print(subprocess.check_output(["git", *words.split()], text=True), end="")
    print(subprocess.run(["git", "blame", "main.py"]).returncode)
"""


def commit(folder):
    for words in ("init -q", "add .", "commit -qm Start"):
        subprocess.run(
            ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *words.split()],
            cwd=folder,
            check=True,
        )
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=folder, text=True).strip()


def test_a_command_runs_in_a_subfolder_with_its_package_and_data_above_the_code(tmp_path):
    folder = small_registry(
        tmp_path / "paper",
        "",
        command="bash -c 'python go.py && cd / && python -c \"import own\"'",
        workdir="./exp/",
        env={"PYTHONPATH": ".."},
        datasets=["near", "far"],
        deterministic=["exp/sum.txt", "_parent/made.txt", "printed.txt"],
        printed={"file": "printed.txt", "ignore": r" in \S+ s"},
    )
    (folder / "exp").mkdir()
    (folder / "own.py").write_text("X = 100")
    (folder / "exp/go.py").write_text(
        "import own, time\n"
        "total = own.X + int(open('../../data/x.txt').read()) + int(open('../../../y.txt').read())\n"
        "for name in ('sum.txt', '../../made.txt'): open(name, 'w').write(str(total))\n"
        "print(total, 'in', time.time(), 's')"
    )
    (tmp_path / "x").write_text("20")
    (tmp_path / "y").write_text("3")
    places = {"near": {"path": "../x", "at": "../data/x.txt"}, "far": {"path": "../y", "at": "../../y.txt"}}
    (folder / "datasets.yaml").write_text(json.dumps({"datasets": places}))
    mlperf("lock", cwd=folder).ok()
    run = run_folder(cwd=folder)
    outputs = {name: (run / "outputs" / name).read_text() for name in open_run(run).outputs}
    assert outputs == {"exp/sum.txt": "123", "_parent/made.txt": "123", "printed.txt": "123\n"}
    assert mlperf("grade", run, "--output-dir", tmp_path / "grades", cwd=folder).code == 0


@pytest.mark.parametrize("path", ["..", "/data", "a/../b", "../../../../../a", "../a/.."])
def test_a_place_may_only_start_with_a_few_steps_up(path):
    with pytest.raises(ValueError, match="must"):
        stored_path(path)
    assert parents_of(stored_path("../../a/_parent")) == 2


def test_git_answers_with_the_sealed_commit_which_then_counts_as_a_name(tmp_path):
    folder = small_registry(tmp_path / "paper", ASKS_GIT)
    head = commit(folder)
    (folder / "new.py").touch()
    run = run_folder(cwd=folder)
    assert (run / "logs/run.stdout.log").read_text().split() == [
        head,
        head[:7],
        f"{head[:7]}-dirty",
        head,
        "128",
    ]
    refused = mlperf("package", run, "--anonymous", cwd=folder)
    assert refused.code == 1
    assert head in refused.err


def test_a_package_records_the_commit_unless_it_is_anonymous(tmp_path):
    folder = small_registry(tmp_path / "paper", "print(1)")
    head, run = commit(folder), run_folder(cwd=folder)
    assert open_run(run).recipe.checkout.model_dump() == {"commit": head, "clean": True}
    for name, options in {"named.zip": [], "blind.zip": ["--anonymous"]}.items():
        mlperf("package", run, "-o", tmp_path / name, *options).ok()
        with zipfile.ZipFile(tmp_path / name) as package:
            holders = {
                file.rpartition("/")[2] for file in package.namelist() if head.encode() in package.read(file)
            }
        assert holders == (set() if options else {"README.md", "recipe.json"})


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("./train.sh", "train.sh has Windows line endings"),
        ("bash train.sh", "train.sh has Windows line endings"),
        ("python main.py", "add: {conda: [ffmpeg]}"),
        ("cat .settings", ".settings was left out of the sealed code (hidden, and not tracked by git)"),
    ],
)
def test_a_step_that_fails_by_one_of_our_rules_gets_the_remedy(tmp_path, command, advice):
    folder = small_registry(tmp_path, "import subprocess; subprocess.run(['ffmpeg'])", command=command)
    (folder / "train.sh").write_bytes(b"#!/bin/bash\r\nset -e\r\npython main.py\r\n")
    (folder / "train.sh").chmod(0o755)
    (folder / ".settings").write_text("a")
    answer = mlperf("run", cwd=folder)
    assert answer.code == 1
    assert advice in answer.err


def test_the_suite_stays_within_reach_in_a_folder_with_its_own_workloads(tmp_path):
    small_registry(tmp_path, "")

    def names(*options):
        return [
            entry["id"]
            for entry in mlperf("list", *options, "--format", "json", cwd=tmp_path).json["workloads"]
        ]

    assert names() == ["probe"]
    assert names("-w", "kernels") == ["kernels"]
