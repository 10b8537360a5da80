"""The GitHub Action's own scripts, run as a fork's pull request would run them: with no secret and no variable."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from mlperf_harness.host.home import cache_dir
from support import ROOT, environment

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INSTALL, REPRODUCE = (step for step in ACTION["runs"]["steps"] if "run" in step)


def run_step(step, folder, **inputs):
    values = {
        f"inputs.{name}": inputs.get(name, given.get("default")) for name, given in ACTION["inputs"].items()
    }
    values["steps.python.outputs.python-path"] = sys.executable
    variables = {name: values[text.strip("${} ")] for name, text in step["env"].items()}
    variables |= {
        "RUNNER_TEMP": folder,
        "GITHUB_ACTION_PATH": ROOT,
        "GITHUB_STEP_SUMMARY": folder / "summary.md",
    }
    variables |= {"XDG_CONFIG_HOME": folder / "config", "PYTHONPATH": None}
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, env=environment(**variables), cwd=folder, capture_output=True, text=True)


def test_the_action_uses_nothing_that_a_fork_lacks_and_puts_no_input_into_a_script():
    assert not re.search(r"\b(vars|secrets)\.", (ROOT / "action.yml").read_text())
    assert "${{" not in INSTALL["run"] + REPRODUCE["run"]


def test_the_documented_workflow_gives_the_action_the_inputs_that_it_has(tool, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    workflow = tmp_path / ".github/workflows/reproduce.yml"
    workflow.parent.mkdir(parents=True)
    text = (ROOT / "docs/reproduce-workflow.yml").read_text()
    assert text in (ROOT / "docs/ci.md").read_text()
    for key, code in (("package", 0), ("packet", 1)):
        workflow.write_text(text.replace("OWNER/HARNESS@COMMIT", "./").replace("package:", f"{key}:"))
        assert subprocess.run([tool("actionlint")], cwd=tmp_path).returncode == code


@pytest.mark.slow
def test_the_actions_scripts_install_the_harness_and_gate_on_the_verdict(quick_package, tmp_path):
    installed = run_step(INSTALL, tmp_path)
    assert installed.returncode == 0, installed.stderr
    (tmp_path / "mlperf-cache").symlink_to(cache_dir().parent)
    shutil.copy(quick_package, tmp_path / "-my $(paper).zip")
    passed = run_step(REPRODUCE, tmp_path, package="-my $(paper).zip")
    assert passed.returncode == 0, passed.stderr
    assert "identical" in (tmp_path / "summary.md").read_text()
    assert (tmp_path / "mlperf-results/junit.xml").exists()
    stranger = run_step(
        REPRODUCE, tmp_path, package=quick_package, signer=f"SHA256:{'A' * 43}", options="--seed 0"
    )
    assert stranger.returncode == 1, stranger.stderr
