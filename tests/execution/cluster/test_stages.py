"""A paper's instances on real workers."""

from pathlib import Path

from commands.papers.paper import edit, executed, make_paper, run_paper
from commands.reference.quick_suite import call


def test_workers_run_the_instances_and_give_the_bits_that_this_machine_does(cluster, tmp_path):
    paper = make_paper(tmp_path / "paper")
    edit(paper / "workloads.yaml", "seed: [0, 1]", "seed: [0]")
    edit(paper / "workloads.yaml", "0.830", "0.825")
    edit(paper / "plot.py", "import glob", "raise SystemExit('no ink')\nimport glob")
    [failed] = run_paper(paper, "--scheduler", cluster.address).json["runs"]
    assert "On the worker" in failed["problems"][0]
    assert "no ink" in Path(failed["unfinished"], "plot.stderr.log").read_text()
    edit(paper / "plot.py", "raise SystemExit('no ink')\n", "")
    mended = run_paper(paper, "--scheduler", cluster.address).ok()
    assert executed(mended) == ["plot"]
    call(
        "reproduce",
        mended.json["runs"][0]["path"],
        "--require=identical",
        "--output-dir",
        tmp_path / "review",
    ).ok()
