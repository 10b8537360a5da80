"""The paperwork of a real run: LaTeX, codecheck.yml, the crate, and who is named in them."""

import itertools
import json
import re
import subprocess
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import bagit
import pytest
import yaml

from commands.papers.paper import TRAININGS, edit, executed, run_paper
from commands.reference.quick_suite import call
from mlperf_harness.commands.paperwork.claims import as_printed
from mlperf_harness.results.render import latex
from support import edit_json, sign_afresh

CITATION = r"""
cff-version: 1.2.0
title: '50% of $x_1^2$ & \input{secret} {#1} ~ 中'
abstract: "Two lines,\n\nand ^^5cinput{secret}"
authors:
  - {given-names: Zoë, name-particle: van, family-names: Wałęsa, orcid: "https://orcid.org/0000-0002-1825-0097"}
  - {name: 'The \end{document} Team'}
license: [MIT, Apache-2.0]
doi: 10.5281/zenodo.123_4
preferred-citation: {type: article, doi: 10.1234/the-paper}
"""
TITLE = r"50% of $x_1^2$ & \input{secret} {#1} ~ 中"
PRIVATE = ("Wałęsa", "Wa\\u0142", "0000-0002", "zenodo", "the-paper", "Apache", "secret")


@pytest.fixture
def cited(paper):
    (paper / "CITATION.cff").write_text(CITATION)
    return paper


def report(folder, form, *options):
    return call("report", folder / "results", "--registry", folder, "--format", form, *options)


def package(folder, *options, source="results"):
    target = folder.parent / f"{len(list(folder.parent.iterdir()))}.zip"
    return target, call("package", folder / source, "-o", target, "--registry", folder, *options)


def crate_of(target):
    graph = json.loads(zipfile.ZipFile(target).read("data/ro-crate-metadata.json"))["@graph"]
    return {entity["@id"]: entity for entity in graph}


@pytest.mark.parametrize(
    ("value", "pattern", "unit", "printed"),
    [
        (0.81449, "81.5%", "", "81.4%"),
        (81.46, r"81.5\%", "%", "81.5%"),
        (0.8, "0.830", "", "0.800"),
        (0.125, ".13", "", ".13"),
        (2.675, "1.00", "", "2.68"),
        (-0.0004, "0.00", "", "0.00"),
        (-1.26, "\N{MINUS SIGN}1.2", "", "-1.3"),
        (0.31, "+0.2", "", "+0.3"),
        (1234567.6, "1,000,000", "", "1,234,568"),
        (0.000996, "1.2E-3", "", "1.0e-3"),
        (12.5, "12", "", "13"),
        (None, "83.40 %", "", "83.40%"),
    ],
)
def test_a_number_is_rounded_as_the_paper_prints_it(value, pattern, unit, printed):
    assert as_printed(value, pattern, unit) == printed


def test_the_macros_follow_the_newest_run_even_where_the_paper_is_stale(cited):
    assert r"{ours}\endcsname{0.830}" in report(cited, "latex").ok().out
    edit(cited / "workloads.yaml", "is: 0.830", "is: 84.1%")
    assert executed(run_paper(cited)) == []  # a new CITATION.cff costs no second training
    answer = report(cited, "latex").ok()
    assert r"mlperf:value:\detokenize{ours}\endcsname{83.0\%}" in answer.out
    assert re.search(r"84\.1\\%.*83\.0\\%.*fails", answer.out)
    assert "did not pass" in answer.err


def test_of_runs_within_one_second_the_last_is_the_source(paper, monkeypatch):
    moments = (datetime(2100, 1, 1, microsecond=n, tzinfo=UTC) for n in itertools.count(1))
    clock = SimpleNamespace(UTC=UTC, datetime=SimpleNamespace(now=lambda _: next(moments)))
    monkeypatch.setattr("mlperf_harness.execution.stages.datetime", clock)
    for table in range(2, 7):
        edit(paper / "workloads.yaml", f"Table {table}", f"Table {table + 1}")
        run_paper(paper).ok()
        assert f"Table {table + 1}" in report(paper, "latex").ok().out


def test_only_what_was_signed_and_follows_from_the_metrics_is_a_source(paper):
    [run] = (paper / "results").glob("paper-*")
    edit_json(run / "report.json", lambda report: report["claims"][0].update(shown="0.9000"))
    for form in ("latex", "appendix", "codecheck"):
        answer = report(paper, form)
        assert (answer.code, answer.out) == (1, "")
        assert "not as it was signed" in answer.err
    sign_afresh(run)
    answer = report(paper, "latex")
    assert (answer.code, answer.out) == (1, "")
    assert "misstates the claim ours" in answer.err


def test_codecheck_lists_the_files_behind_each_claim_and_invents_nothing(cited):
    found = yaml.safe_load(report(cited, "codecheck").ok().out)
    manifest = {entry["file"]: entry["comment"] for entry in found["manifest"]}
    assert len(manifest) == 5
    assert manifest["curve.svg"] == "Figure 3 (claim curve)"
    assert manifest["runs/ours-0/m.json"] == "Table 2 (claim ours); Section 5 (claim wins)"
    assert found["paper"] == {
        "title": TITLE,
        "authors": [
            {"name": "Zoë van Wałęsa", "ORCID": "0000-0002-1825-0097"},
            {"name": r"The \end{document} Team", "ORCID": None},
        ],
        "reference": "https://doi.org/10.1234/the-paper",
    }
    assert found.keys() == {"version", "manifest", "paper"}


def test_a_package_carries_its_citation_and_a_crate_under_its_signature(cited, tmp_path):
    target, answer = package(cited)
    answer.ok()
    crate = crate_of(target)
    assert (crate["./"]["name"], crate["./"]["identifier"]) == (TITLE, "https://doi.org/10.5281/zenodo.123_4")
    assert crate["https://orcid.org/0000-0002-1825-0097"]["name"] == "Zoë van Wałęsa"
    assert crate["#paper-min-1/claim/ours"]["value"] == pytest.approx(0.83)
    (cited / "CITATION.cff").write_text("title: Somebody else's project")
    again = call("report", target, "--registry", cited, "--format", "codecheck").ok()
    assert yaml.safe_load(again.out)["paper"]["title"] == TITLE

    zipfile.ZipFile(target).extractall(tmp_path / "bag")
    bagit.Bag(str(tmp_path / "bag")).validate()
    call("verify", tmp_path / "bag").ok()
    edit(tmp_path / "bag/data/ro-crate-metadata.json", "MIT", "GPL")
    assert call("verify", tmp_path / "bag").code == 1


def test_nothing_of_the_citation_is_in_anonymous_work(cited):
    run_paper(cited).ok()
    target, answer = package(cited, "--anonymous")
    answer.ok()
    with zipfile.ZipFile(target) as archive:
        assert not [name for name in archive.namelist() if "CITATION" in name]
        texts = [archive.read(name).decode(errors="replace") for name in archive.namelist()]
    texts += [report(cited, form, "--anonymous").ok().out for form in ("appendix", "codecheck")]
    texts.append(call("report", target, "--registry", cited, "--format", "appendix").ok().out)
    assert not [word for word in PRIVATE for text in texts if word in text]


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("[main.py, plot.py, CITATION.cff]", "has CITATION.cff among its sealed code"),
        (".", "LICENSE holds 'Zoë van Wałęsa'"),
    ],
)
def test_sealed_files_that_name_a_cited_author_stop_an_anonymous_package(cited, code, problem):
    (cited / "LICENSE").write_text("Copyright Zoë van Wałęsa")
    edit(cited / "workloads.yaml", "    stages:", f"    code: {code}\n    stages:")
    run_paper(cited).ok()
    target, answer = package(cited, "--anonymous")
    assert (answer.code, target.exists()) == (1, False)
    assert problem in answer.err


def test_a_faulty_citation_stops_the_paperwork_but_no_package(cited):
    edit(cited / "CITATION.cff", "10.5281/zenodo.123_4", "soon")
    answer = report(cited, "appendix")
    assert (answer.code, answer.out) == (2, "")
    assert "CITATION.cff:9: doi: 'soon' should look like" in answer.err
    target, answer = package(cited)
    assert "passed over" in answer.ok().err
    assert crate_of(target)["./"]["license"] == "No licence was stated."


def test_the_page_of_a_partial_rerun_claims_no_badge(paper, tmp_path):
    options = ("--from", "plot", "--output-dir", tmp_path / "review")
    call("reproduce", paper / "results", *options).ok()
    [stored] = (tmp_path / "review").rglob("reproduction.json")
    page = call("report", stored.parent, "--format", "html").ok().out
    for text in (
        "awards no badge",
        "Only a part",
        "hold: 1 of 3",
        "1 rest on outputs",
        "One key signed both",
    ):
        assert text in page


def typeset(folder, tool, preamble, body):
    (folder / "secret.tex").write_text("LEAKED")
    (folder / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs}}{preamble}\begin{{document}}{body}\end{{document}}"
    )
    command = [tool("pdflatex"), "-no-shell-escape", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        return done.stdout
    return " ".join(
        subprocess.check_output([tool("pdftotext"), "-raw", folder / "paper.pdf", "-"], text=True).split()
    )


@pytest.mark.slow
def test_the_latex_compiles_and_users_text_stays_text(cited, tmp_path, tool):
    more = r"""
      a-1: {at: '\input{secret} & 5% [x]', metric: acc, of: {method: base}, is: 80.5%}
      a.1: {at: '* \\ ^^5c é', metric: acc, statistic: std, is: 1.6e-2}
      a_1: {metric: acc, statistic: max, is: 0.8, within: 0.05}
      1a: {metric: seen, is: 4}
"""
    (cited / "workloads.yaml").write_text((cited / "workloads.yaml").read_text() + more)
    run_paper(cited).ok()
    (tmp_path / "claims.tex").write_text(report(cited, "latex").ok().out)
    (tmp_path / "appendix.tex").write_text(report(cited, "appendix").ok().out)
    preamble = r"\newtheorem{claim}{Claim}\input{claims}"
    body = r"""\section{We get \claimvalue{ours}}
        (\claimvalue{a-1}; $\claimnumber{a-1}$; \claimvalue{a.1}; \claimvalue{paper/a_1}; \claimvalue{1a})
        \begin{table*}\claimstable\end{table*}\appendix\input{appendix}"""
    text = typeset(tmp_path, tool, preamble, body)
    assert "We get 0.830 (80.5%; 80.5; 1.6" in text, text
    for printed in (
        "; 0.8; 4)",
        r"\input{secret} & 5% [x]",
        r"\end{document} Team",
        "[U+4E2D]",
        "MIT or Apache-2.0",
    ):
        assert printed in text
    assert "[To fill in: the time to download" in text
    assert "LEAKED" not in text
    assert "No measured number is named 'our'" in typeset(tmp_path, tool, preamble, r"\claimvalue{our}")


@pytest.mark.slow
def test_every_character_compiles(tmp_path, tool):
    characters = [*map(chr, [*range(0x530), *range(0x1E00, 0x2300), 0x202E, 0xFEFF, 0x1F600])]
    body = " ".join(map(latex.escape, characters))
    text = typeset(tmp_path, tool, latex.CHARACTER_MACRO, rf"{body} {latex.typed('--all')}")
    assert text.count("[U+1F600] --all") == 1, text[-2000:]


@pytest.mark.slow
def test_the_validator_accepts_the_crate(cited, tmp_path, tool):
    python = Path(tool("rocrate-validator")).with_name("python")
    (cited / "data.csv").write_text("1,2\n")
    (cited / "datasets.yaml").write_text(
        "datasets: {rows: {path: data.csv, redistributable: true, license: CC0}}"
    )
    edit(cited / "workloads.yaml", "    stages:", "    datasets: [rows]\n    stages:")
    edit(cited / "workloads.yaml", "code: [main.py]", "code: [main.py]\n        datasets: []")
    call("lock", "--registry", cited).ok()
    run_paper(cited).ok()
    for name, options in (("named", ()), ("anonymous", ("--anonymous",))):
        target, answer = package(cited, *options)
        answer.ok()
        zipfile.ZipFile(target).extractall(tmp_path / name)
    (tmp_path / "anonymous/data/runs/paper-min-1/outputs/curve.svg").unlink()
    crates = [tmp_path / name / "data" for name in ("named", "anonymous")]
    offline = [tool("bwrap"), "--dev-bind", "/", "/", "--unshare-net"]
    script = Path(__file__).with_name("validate_crates.py")
    printed = subprocess.check_output(
        [*offline, python, "-P", script, tmp_path / "cache", *crates], text=True
    )
    named, anonymous = json.loads(printed.splitlines()[-1])
    assert named == []
    assert anonymous  # for the file that was taken away, and for nothing else
    assert all("curve.svg" in issue for issue in anonymous)


def test_a_withheld_path_is_withheld_even_where_a_stage_wrote_it_undeclared(paper):
    target, answer = package(paper, "--withhold", "debug.log", "--withhold", "runs/base-0", "--format=json")
    withheld = {output["file"] for output in answer.ok().json["withheld"]}
    assert withheld == {
        "outputs/runs/base-0/m.json",
        "outputs/undeclared/plot/runs/base-0/m.json",
        *(f"outputs/undeclared/{name}/debug.log" for name in TRAININGS),
    }
    assert not [name for name in zipfile.ZipFile(target).namelist() if "undeclared" in name]


def test_a_faulty_citation_never_turns_off_the_search_for_names(cited):
    edit(cited / "CITATION.cff", "10.5281/zenodo.123_4", "soon")
    edit(cited / "workloads.yaml", "at: Table 2", "at: 'van Wałęsa, Zoë'")
    run_paper(cited).ok()
    for problem in ("van Wałęsa, Zoë", "cannot be searched for"):
        target, answer = package(cited, "--anonymous")
        assert problem in answer.err
        assert not target.exists()
        answer = report(cited, "latex", "--anonymous")
        assert problem in answer.err
        assert not answer.out
        (cited / "CITATION.cff").write_text("title: a: b\n")


def test_a_package_leaves_out_the_drafts_that_a_newer_run_replaces(paper):
    def packaged():
        answer = package(paper, "--dry-run", "--format=json")[1].ok()
        return [(run["seed"], run["passed"]) for run in answer.json["results"]]

    edit(paper / "workloads.yaml", "is: 0.830", "is: 0.840")
    assert run_paper(paper).code == 1
    assert packaged() == [(0, False)]
    edit(paper / "workloads.yaml", "is: 0.840", "is: 0.83")
    run_paper(paper, "--no-reuse").ok()
    run_paper(paper, "--no-reuse").ok()
    run_paper(paper, "--seed", 7).ok()
    assert sorted(packaged()) == [(0, True), (0, True), (7, True)]


def test_a_rerun_of_an_old_draft_does_not_replace_the_final_run(paper):
    [draft] = (paper / "results").glob("paper-*")
    edit(paper / "workloads.yaml", "at: Table 2", "at: Table 7")
    run_paper(paper).ok()
    call("reproduce", draft, "--output-dir", paper / "results").ok()
    assert "Table 7" in report(paper, "latex").ok().out
    target, answer = package(paper)
    answer.ok()
    assert "Table 7" in call("report", target, "--format", "latex").ok().out
