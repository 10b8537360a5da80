"""The example that runs Hugging Face's Trainer as segments."""

import re
import shlex
import shutil

import pytest

from commands.papers.paper import edit
from support import ROOT, mlperf, open_run, run_folder


@pytest.mark.slow
def test_the_readme_replays_a_sample_and_the_segments_end_like_one_container(tmp_path):
    leftovers = shutil.ignore_patterns("results", "*.zip")
    folder = shutil.copytree(ROOT / "examples/segments-trainer", tmp_path / "example", ignore=leftovers)
    commands = re.findall(r"^mlperf (.+)", (folder / "README.md").read_text(), re.MULTILINE)
    run, _, replay = (mlperf(*shlex.split(line), "--format=json", cwd=folder).ok().json for line in commands)
    [result] = replay["results"]
    assert (result["verdict"], result["segments"][0]["equal"]) in [("partial", [1, n, 4]) for n in (2, 3)]

    edit(folder / "workloads.yaml", " --stop-after {segment}", "")
    edit(folder / "workloads.yaml", "segments: 4\n        state: checkpoints", "outputs: [checkpoints]")
    whole = open_run(run_folder("--registry", folder, "--output-dir", tmp_path / "whole")).signed.outputs
    cut = open_run(folder / run["runs"][0]["path"]).report.deterministic_outputs
    assert any(name.endswith("model.safetensors") for name in cut)
    assert cut == whole
