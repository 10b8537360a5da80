import base64
import csv
import hashlib
import io
from typing import get_args

import pytest

from mlperf_harness.formats.machine import Machine
from mlperf_harness.formats.report import NOTICE, Report
from mlperf_harness.formats.workloads import DataMode
from mlperf_harness.results.pages.run import run_page
from mlperf_harness.results.pages.tables import overview_page, report_csv
from mlperf_harness.results.pages.wording import summary_rows
from results.pages.sample_reports import ALLOWANCE, HOST, LINEAGE, metric, sample_report
from results.render.parsed_page import HOSTILE, Page


def text_of(**changes):
    return Page(run_page(sample_report(**changes))).text


def facts_of(report):
    rows = csv.DictReader(io.StringIO(report_csv(report)))
    return {(row["section"], row["item"], row["field"]): row["value"] for row in rows}


def near_miss():
    return sample_report(
        passed=False,
        problems=["It misses the target."],
        quality={"metric": "top1", "value": 0.899996, "target": 0.9, "passed": False},
        metrics=[metric("top1", 0.899996)],
    )


def hostile_report():
    texts = dict.fromkeys(["title", "source", "attribution", "license_text", "license_status"], HOSTILE)
    return sample_report(
        title=HOSTILE,
        notice=HOSTILE,
        problems=[HOSTILE + "\nResult passed"],
        public={"rationale": HOSTILE},
        params={"note": HOSTILE},
        metrics=[metric(HOSTILE, 1, unit=HOSTILE, description=HOSTILE, kind="performance")],
        machine=Machine.of([HOST.replace(machine_class=HOSTILE)]),
        datasets=[{"id": "data", "files": [], **texts}],
        shared_checkpoint=HOSTILE,
    )


def test_the_page_gives_the_verdict_first_and_then_all_that_a_reviewer_needs():
    text = text_of()
    expected = ["Passed", "0.9124", "Learning curve", "evaluate 3.2 s", "Example 9000", "The Shapes project"]
    expected += ["status mit", "public-ok-with-attribution", "Baseline top1 0.91", "Any change of code."]
    expected += ["mlperf verify PATH", "mlperf reproduce PATH", NOTICE]
    places = [text.index(phrase) for phrase in expected]
    assert places == sorted(places)
    assert "verified" not in text.lower()


def test_the_page_loads_nothing_and_its_policy_allows_only_its_own_stylesheet():
    page = Page(run_page(sample_report()))
    [policy] = [meta["content"] for meta in page.all("meta") if "http-equiv" in meta]
    digest = base64.b64encode(hashlib.sha256(page.stylesheet.encode()).digest()).decode()
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{digest}';")
    assert not [
        tag for tag, given in page.elements if tag in ("script", "link") or {"src", "style"} & set(given)
    ]


def test_a_report_read_back_from_json_gives_the_same_files():
    report = sample_report(checkpoint_provenance=LINEAGE)
    again = Report.model_validate_json(report.to_json())
    assert (run_page(again), report_csv(again)) == (run_page(report), report_csv(report))


def test_a_near_miss_is_shown_as_a_miss():
    text = Page(run_page(near_miss())).text
    assert "Not passed top1: 0.899996 (needs at least 0.9). It misses the target." in text
    assert "0.899996 fail" in text
    assert ("Result", "NOT PASSED") in summary_rows(near_miss())


@pytest.mark.parametrize("mode", get_args(DataMode))
def test_only_data_that_is_not_real_gets_a_callout(mode):
    assert (f"Data: {mode}." in text_of(data_mode=mode)) == (mode != "real")


def test_a_self_reported_metric_is_marked_everywhere():
    report = sample_report(metrics=[metric("top1", 0.9124, self_reported=True)])
    assert "self-reported" not in text_of()
    assert "top1 self-reported" in Page(run_page(report)).text
    assert "self-reported" in dict(summary_rows(report))["top1"]
    assert "self-reported" in overview_page([("run", report)])
    assert facts_of(report)["metric", "top1", "self_reported"] == "true"


def test_the_hosts_memory_is_told_from_the_allowance_and_an_unenforced_limit_is_named():
    enforced = {"memory": "none", "processes": "harness", "shared_memory": "kernel"}
    steps = [sample_report().steps[0].replace(allowance=ALLOWANCE.replace(memory_limit_bytes=None))]
    text = text_of(
        engine={"name": "sandbox", "implementation": "bubblewrap", "enforced": enforced}, steps=steps
    )
    assert "Memory 32.0 GiB 4.0 GiB container saw: no limit not enforced" in text


def test_containers_in_a_smaller_virtual_machine_are_pointed_out():
    steps = [sample_report().steps[0].replace(allowance=ALLOWANCE.replace(memory_total_bytes=2**33))]
    assert "another machine" not in text_of()
    assert "another machine Example 9000 (x86_64), kernel 6.8.0, 8.0 GiB" in text_of(steps=steps)


def test_lineage_is_on_the_page_and_in_the_spreadsheet():
    report = sample_report(shared_checkpoint="source-train", checkpoint_provenance=LINEAGE)
    for shown in (run_page(report), report_csv(report)):
        for fact in (LINEAGE.source_statement_digest, LINEAGE.source_run_selector, LINEAGE.artifact_policy):
            assert fact in shown


def test_a_run_with_nothing_measured_still_has_a_page():
    empty = dict.fromkeys(["metrics", "plots", "datasets", "steps"], ())
    text = text_of(quality={}, reference_protocol=None, verified_baseline=None, **empty)
    assert "It has no quality metric." in text
    assert "Reference protocol" not in text


def test_the_spreadsheet_has_one_fact_a_row():
    report = sample_report(metrics=[metric("top1", -0.123456789), metric("lost", None, passed=False)])
    facts = facts_of(report)
    assert len(facts) == len(report_csv(report).splitlines()) - 1
    assert facts["metric", "top1", "value"] == "-0.123456789"
    assert facts["metric", "lost", "value"] == ""
    assert facts["dataset", "shapes", "license_status"] == "mit"
    assert facts["dataset", "shapes", "public_release_status"] == "public-ok-with-attribution"
    assert facts["dataset", "shapes", "attribution"] == "The Shapes project"
    assert facts["reference_protocol", "", "seeds"] == "0 | 1 | 2"
    assert facts["run", "", "notice"] == NOTICE


def test_other_peoples_text_stays_text():
    report = hostile_report()
    Page(run_page(report)).assert_shows_hostile_text_as_text()
    Page(overview_page([(HOSTILE, report)])).assert_shows_hostile_text_as_text()
    assert all((label + value).isprintable() for label, value in summary_rows(report))
    assert facts_of(sample_report(title="=1+1"))["run", "", "title"] == "'=1+1"


def test_the_overview_links_each_run_with_failures_first():
    page = Page(overview_page([("a good run", sample_report()), ("z/bad", near_miss())]))
    assert "1 of 2 passed" in page.text
    assert [link["href"] for link in page.all("a")] == ["./z/bad/report.html", "./a%20good%20run/report.html"]
    assert page.text.count("The Shapes project") == 1


def test_an_overview_of_no_runs_is_not_a_pass():
    assert Page(overview_page([])).all("section") == [{"class": "verdict fail"}]
