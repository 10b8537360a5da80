"""Compiled templates are kept between commands, and never change a page."""

import sys

import pytest

from mlperf_harness.results.pages.run import run_page
from mlperf_harness.results.render import html
from results.pages.sample_reports import sample_report


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """The folder that stands in for `__pycache__`."""
    monkeypatch.setattr(html, "cache_from_source", lambda _: tmp_path / "html.pyc")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield tmp_path
    html._environment.cache_clear()


def page_of_a_new_command():
    html._environment.cache_clear()
    return run_page(sample_report())


def test_a_second_command_compiles_nothing(kept, monkeypatch):
    first = page_of_a_new_command()
    monkeypatch.setattr(html.Environment, "compile", None)
    assert page_of_a_new_command() == first


@pytest.mark.parametrize("length", [0, 20, 200])
def test_a_torn_file_is_compiled_again(kept, length):
    first = page_of_a_new_command()
    for file in kept.iterdir():
        file.write_bytes(file.read_bytes()[:length])
    assert page_of_a_new_command() == first
    assert min(file.stat().st_size for file in kept.iterdir()) > length


def test_a_page_is_drawn_where_nothing_can_be_kept(kept):
    kept.rmdir()
    assert "</html>" in page_of_a_new_command()
