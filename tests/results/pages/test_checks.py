import csv
import io
import json

from mlperf_harness.formats.findings import Check, Rule
from mlperf_harness.results.pages.check_files import as_csv, as_html
from results.render.parsed_page import HOSTILE, Page

RULE = Rule("example.rule", "An example.")


def test_each_finding_is_a_row_and_no_path_is_a_formula():
    check = Check(title="Grade", findings=(RULE.fails("=A1", "Too low.", "Rerun.", value=-1.5),))
    [row] = csv.DictReader(io.StringIO(as_csv(check)))
    assert json.loads(row.pop("values")) == {"value": -1.5}
    assert list(row.values()) == ["example.rule", "fail", "true", "'=A1", "Too low.", "Rerun."]


def test_a_blocking_warning_leads_ten_thousand_findings_and_none_is_dropped():
    passes = [RULE.passes(f"run-{index}", "Fine.") for index in range(10_000)]
    html = as_html(Check(title="Audit", findings=(*passes, RULE.blocks("data", "Needs approval."))))
    assert "Not passed" in html
    assert html.index("Needs approval.") < html.index("run-0")
    assert html.count("example.rule") == 10_001


def test_checking_nothing_is_not_shown_as_a_pass():
    assert "Not passed Nothing was checked." in Page(as_html(Check(title="Grade", findings=()))).text


def test_names_and_messages_stay_text():
    finding = RULE.warns(HOSTILE, HOSTILE, HOSTILE, value=HOSTILE)
    page = Page(as_html(Check(title=HOSTILE, findings=(finding,), notes=(HOSTILE,))))
    page.assert_shows_hostile_text_as_text()
