"""Tables on standard output."""

from hypothesis import given, settings
from hypothesis import strategies as st

from mlperf_harness.cli import output

CELL = st.text(" ab[]/:", min_size=1, max_size=12).map(lambda text: f"x{text}") | st.just("")


@settings(deadline=None, max_examples=40)
@given(st.lists(st.lists(CELL, min_size=3, max_size=3), max_size=4))
def test_a_plain_table_is_laid_out_as_rich_would(rows):
    header = ["one", "two", "three"]
    padded, laid_out = output._padded([header, *rows]), output._laid_out(header, rows)
    assert [line.rstrip() for line in padded] == [line.rstrip() for line in laid_out]


def test_wide_characters_and_line_breaks_keep_the_columns(capsys):
    output.print_table([], [("\u4e2d\u6587", "a"), ("wider", "b\nc")])
    assert capsys.readouterr().out == "\u4e2d\u6587   a\nwider  b\n       c\n"
