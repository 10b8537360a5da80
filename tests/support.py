"""Drive the real command, and make the inputs that many tests need."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import yaml

from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.execution.session import Session
from mlperf_harness.host.home import cache_dir
from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.run import Run
from mlperf_harness.results.scoring.judge import judge
from mlperf_harness.results.signed_folder import check_seal, seal_folder
from mlperf_harness.trust.signatures import PrivateKey

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "mlperf_harness"]
TEST_REGISTRY = ROOT / "registry"
SMALL_ENVIRONMENT = ROOT / "tests/environment"
"""Python and a shell, without torch, so that a run takes well under a second."""


@dataclass
class Answer:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: 1 / 0)

    @property
    def failures(self):
        """The ids of the rules that kept a check from passing."""
        return {finding["rule"] for finding in self.json["findings"] if finding["blocking"]}

    def ok(self):
        assert self.code == 0, self.out + self.err
        return self


def environment(**variables):
    """The tests' variables with some changed. None removes one."""
    return {name: str(value) for name, value in (os.environ | variables).items() if value is not None}


def mlperf(*arguments, env=None, **options):
    finished = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(**env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1500,
        **options,
    )
    assert "mlperf_harness/cli/main.py" not in finished.stderr, finished.stderr  # a traceback of ours
    return Answer(finished.returncode, finished.stdout, finished.stderr)


def run_folder(*arguments, **options):
    """Run one workload that must pass."""
    return Path(mlperf("run", *arguments, "--format", "json", **options).ok().json["runs"][-1]["path"])


def processes_with(word):
    return [
        process for process in psutil.process_iter(["cmdline"]) if word in (process.info["cmdline"] or ())
    ]


def fresh_cache(folder, *kinds):
    """Variables for a cache that starts with only the named parts of the shared one, such as `packages`."""
    for kind in kinds:
        shutil.copytree(cache_dir() / kind, folder / "mlperf-edu" / kind, copy_function=_link_or_copy)
    return {"XDG_CACHE_HOME": folder}


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def read_json(path):
    return json.loads(path.read_text())


def edit_json(path, change):
    document = read_json(path)
    change(document)
    path.write_text(json.dumps(document))


def edit_yaml(path, change):
    document = json.loads(json.dumps(yaml.safe_load(path.read_text())))  # so that aliases share nothing
    change(document)
    path.write_text(json.dumps(document, indent=1))


def copy_registry(folder):
    """A copy of the suite that a test may change."""
    for name in ("registry", "images", "lockfiles"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    return folder / "registry"


def small_registry(folder, script, **entry):
    """A registry with one workload, `probe`, that runs `script` as main.py."""
    shutil.copytree(
        SMALL_ENVIRONMENT, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("workloads.yaml")
    )
    (folder / "main.py").write_text(textwrap.dedent(script))
    start = {} if "steps" in entry else {"command": "python main.py"}
    workload = {"environment": "environment.yml", **start, **entry}
    workload = {key: value for key, value in workload.items() if value is not None}
    (folder / "workloads.yaml").write_text(json.dumps({"workloads": {"probe": workload}}, indent=1))
    return folder


def copy_run(folder, parent):
    return Path(shutil.copytree(folder, Path(tempfile.mkdtemp(dir=parent)) / folder.name))


def open_run(folder):
    sealed, findings = check_seal(folder, folder.name)
    assert sealed, findings
    return Run(folder.name, sealed)


def sign_afresh(folder, key=None):
    """What a forger with a valid key of their own does after editing a run."""
    seal_folder(folder, "run", key or PrivateKey.generate(), {})
    return folder


def rescore(folder, outputs):
    """Score other outputs with a run's recipe and the real labels."""
    run = open_run(folder)
    grader = Session(load_registry(TEST_REGISTRY), folder.parent, RunSettings("sandbox")).grader
    raw = replace(run.raw(grader.held_out_labels(run.plan())), outputs=outputs)
    return judge(run.recipe.metrics, run.recipe.quality_target, raw)
