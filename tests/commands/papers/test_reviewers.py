"""A reviewer with another key checks a paper's claims, whole or in part."""

from pathlib import Path

import pytest

from commands.papers.paper import TRAININGS, edit, run_paper
from commands.reference.quick_suite import call
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.results.record import sign_run
from mlperf_harness.trust.signatures import PrivateKey
from support import copy_run, open_run, sign_afresh


@pytest.fixture(scope="session")
def package(first_run, tmp_path_factory):
    target = tmp_path_factory.mktemp("sent") / "paper.zip"
    call("package", first_run, "-o", target, "--anonymous").ok()
    return target


@pytest.fixture
def review(tmp_path, monkeypatch):
    def review(result, *options):
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CONFIG_HOME", str(tmp_path / "reviewer"))
            return call("reproduce", result, "--output-dir", tmp_path / "review", "--format=json", *options)

    return review


def outcome(answer):
    [result] = answer.json["results"]
    return answer.code, result["verdict"], result["replayed"], [claim["status"] for claim in result["claims"]]


def test_a_whole_rerun_gives_the_same_bits_and_a_page_that_leads_with_the_claims(package, review, engine):
    answer = review(package, "--engine", engine, "--require", "identical")
    assert outcome(answer) == (0, "identical", [*TRAININGS, "plot"], ["holds"] * 3)
    ours = answer.json["results"][0]["claims"][0]
    assert (ours["id"], ours["paper"], ours["original"], ours["rerun"]) == (
        "ours",
        "0.830",
        *[pytest.approx(0.83)] * 2,
    )
    page = Path(answer.json["page"]).read_text().partition("</style>")[2]
    assert page.index("Place in the paper") < page.index('class="verdict') < page.index("Figure 3: curve.svg")
    assert (page.count("<img"), page.count("<svg")) == (2, 0)


def test_a_reviewer_sees_what_each_claim_costs_and_reruns_only_a_part(package, review, first_run, tmp_path):
    times = {step.name: step.seconds for step in open_run(first_run).report.steps}
    dry = review(package, "--dry-run", "--claim", "ours").ok().json
    costs = {claim["id"]: claim["seconds"] for claim in dry["planned"][0]["claims"]}
    assert costs["ours"] == dry["expected_seconds"] == sum(times[name] for name in TRAININGS[2:])
    assert costs["curve"] == sum(times.values())
    one = review(package, "--claim", "ours")
    assert outcome(one) == (0, "partial", TRAININGS[2:], ["holds", "unchecked", "unchecked"])
    last = review(package, "--from", "plot", "--require", "identical")
    assert outcome(last) == (1, "partial", ["plot"], ["unchecked", "unchecked", "holds"])
    [result] = last.json["results"]
    assert result["on_trust"] == TRAININGS
    assert outcome(call("compare", package, result["path"], "--format=json"))[:2] == (0, "partial")
    assert (
        "grade.recipe"
        in call("grade", result["path"], "--registry", first_run.parents[1], "--format=json").out
    )
    assert "partial rerun" in call("package", result["path"], "-o", tmp_path / "part.zip").err


def test_a_choice_that_cannot_be_met_is_refused(package, review, first_run, tmp_path):
    assert "did you mean 'ours'?" in review(package, "--claim", "our").err
    assert "no stage named 'draw'" in review(package, "--from", "draw").err
    call("package", first_run, "-o", tmp_path / "less.zip", "--withhold", "runs").ok()
    withheld = review(tmp_path / "less.zip", "--from", "plot")
    assert (withheld.code, "Use --from train." in withheld.err) == (2, True)


def test_an_edited_figure_is_named_however_well_the_forger_covers_it(first_run, review, tmp_path):
    folder = copy_run(first_run, tmp_path)
    run = open_run(folder)
    recipe, report = run.recipe, run.report
    edit(folder / "outputs/curve.svg", "height='9'", "height='5'")
    sign_afresh(folder)
    for command in (["verify"], ["grade", "--registry", first_run.parents[1]]):
        answer = call(*command, folder, "--format=json")
        assert (answer.code, "curve.svg is not the file that plot wrote" in answer.out) == (1, True)

    *trainings, plot = report.steps
    forged = {"curve.svg": sha256_file(folder / "outputs/curve.svg")}
    figure = report.claims[2].replace(value=forged["curve.svg"], shown=f"sha256:{forged['curve.svg'][:12]}")
    report = report.replace(
        steps=(*trainings, plot.replace(stage=plot.stage.replace(outputs=forged))),
        deterministic_outputs=report.deterministic_outputs | forged,
        claims=(*report.claims[:2], figure),
    )
    sign_run(folder, folder.name, recipe, report, PrivateKey.generate())
    answer = review(folder, "--from", "plot")
    assert (answer.code, outcome(answer)[3]) == (1, ["unchecked", "unchecked", "fails"])
    assert "gave other outputs: plot (curve.svg)" in answer.json["results"][0]["reason"]


def test_two_runs_that_share_reused_stages_are_no_reproduction(paper):
    [first] = paper.glob("results/paper-*")
    edit(paper / "plot.py", "import glob", "# Draws Figure 3.\nimport glob")
    second = run_paper(paper).ok().json["runs"][0]["path"]
    answer = call("compare", first, second, "--format=json")
    assert outcome(answer)[:3] == (1, "not-comparable", ["plot"])


def test_the_first_diverging_step_is_found_in_whichever_instance_has_it(paper):
    logging = """
for step in (1, 2, 3):
    digest = "drifted" if os.environ["DRIFT"] == f"{method}{seed}" and step > 1 else f"{method}{seed}{step}"
    print(json.dumps({"mlperf": "weights", "step": step, "digest": digest}))
    open(f"runs/{method}-{seed}/weights{step}", "w").write(digest)
"""
    (paper / "main.py").write_text((paper / "main.py").read_text() + logging)
    edit(paper / "workloads.yaml", "    stages:", "    env: {DRIFT: none}\n    stages:")
    first = run_paper(paper).ok().json["runs"][0]["path"]
    edit(paper / "workloads.yaml", "DRIFT: none", "DRIFT: ours0")
    second = run_paper(paper).ok().json["runs"][0]["path"]
    [result] = call("compare", first, second, "--format=json").json["results"]
    assert result["first_diverging_step"] == 2
    assert "at logged step 2 of train/method=ours,seed=0." in result["reason"]


def test_a_part_without_the_headline_metric_is_still_the_registrys_workload(package, review, first_run):
    answer = review(package, "--from", "plot", "--registry", first_run.parents[1])
    assert outcome(answer)[:2] == (0, "partial")
    assert not [note for note in answer.json["results"][0]["notes"] if "not the registry's" in note]
