import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mlperf_harness.results.render import markdown, numbers
from mlperf_harness.results.render.html import link, local_url
from mlperf_harness.results.render.spreadsheet import to_csv
from results.render.parsed_page import Page

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def cells(*row):
    return list(csv.reader(io.StringIO(to_csv(["heading"] * len(row), [row]))))[1]


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =1", "\t=1", "\n=1", "\uff1d1", "-inf"]
)
def test_a_formula_becomes_text(text):
    assert cells(text) == [f"'{text}"]


def test_a_formula_in_a_heading_becomes_text():
    assert to_csv(["=A1"], []) == "'=A1\n"


def test_negative_numbers_stay_numbers_with_every_digit():
    assert [float(cell) for cell in cells(-3, -0.1 - 0.2, -1e-30, "-2.5")] == [-3, -0.1 - 0.2, -1e-30, -2.5]


def test_separators_and_line_breaks_stay_inside_their_cell():
    assert cells('a,"b"\nc', "é\r=1", None, True) == ['a,"b"\nc', "é\\r=1", "", "true"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(alphabet="ab1 .)(-+=#*_`~|\\[]<>&;!:/\n", min_size=1).filter(str.strip))
def test_any_text_is_one_plain_paragraph_in_markdown(text):
    page = Page(MARKDOWN.render(markdown.escape(text)))
    assert (page.elements, page.text) == ([("p", {})], " ".join(text.split()))


def test_a_bar_or_a_line_break_adds_no_cell_to_a_markdown_table():
    page = Page(MARKDOWN.render(markdown.table(["a", "b"], [["x | y\n| z", -1.5], [None, "<b>"]])))
    assert len(page.all("td")) == 4
    assert page.text == "a b x | y | z -1.5 <b>"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.90523, "0.9052"),
        (12345.6, "12,346"),
        (1.5e-7, "1.5e-7"),
        (-0.0, "0"),
        (3e20, "3e20"),
        (None, "n/a"),
    ],
)
def test_numbers_are_short(value, text):
    assert numbers.number(value) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0 s"),
        (2e-5, "20 µs"),
        (0.0123, "12.3 ms"),
        (0.9999, "1 s"),
        (179.7, "3 min"),
        (3725, "1 h 2 min"),
    ],
)
def test_times_take_a_fitting_unit(value, text):
    assert numbers.seconds(value) == text


@pytest.mark.parametrize(
    ("value", "bound", "text"), [(0.899996, 0.9, "0.899996"), (999.9996, 1000, "999.9996")]
)
def test_a_near_miss_is_not_rounded_onto_its_bound(value, bound, text):
    assert numbers.against(value, bound) == text


def test_only_web_addresses_become_links():
    page = Page(link("javascript:alert(1) file:///etc (see https://example.org/a?b=1&c=2). <b>"))
    assert [(tag, attributes["href"]) for tag, attributes in page.elements] == [
        ("a", "https://example.org/a?b=1&c=2")
    ]


def test_a_file_name_cannot_name_a_scheme():
    assert local_url("javascript:é #1") == "./javascript%3A%C3%A9%20%231"
