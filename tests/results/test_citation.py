from datetime import date

import pytest

from mlperf_harness.formats.errors import InputError
from mlperf_harness.results.citation import Author, Citation, Work, identifying, read_citation

CLEAN = """\
cff-version: 1.2.0
title: 1984
authors:
  - family-names: No
    given-names: Ada
    orcid: 0000-0002-1694-233x
  - name: A Lab
    orcid: https://orcid.org/0000-0000-0000-0000
identifiers:
  - {type: url, value: "https://example.org"}
  - {type: doi, value: "https://doi.org/10.5281/zenodo.10"}
license: MIT
date-released: 2024-02-29
"""


def read(tmp_path, text):
    (tmp_path / "CITATION.cff").write_bytes(text.encode())
    return read_citation(tmp_path / "CITATION.cff")


@pytest.mark.parametrize("text", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_values_are_read_as_written_and_the_artifacts_doi_is_not_the_papers(tmp_path, text):
    authors = (Author("Ada No", orcid="0000-0002-1694-233X"), Author("A Lab", is_person=False))
    assert read(tmp_path, text) == Citation(
        Work("1984", authors, "10.5281/zenodo.10"), Work("1984", authors), "", ("MIT",), date(2024, 2, 29)
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "neither `title` nor `authors`"),
        ("@article{x, title={y}}", "not valid YAML"),
        ("title: x\nauthors: Ada No", ":2: authors: this should be a list"),
        ("authors:\n- Ada No", ":2: authors.0: this should be lines"),
        ("authors:\n- family_names: No", "an author needs `family-names`"),
        ("title: [a, b]", "put it in quotes"),
        ("title: x\ndate-released: 01/02/2024", ":2: date-released: a date looks like"),
        ("title: x\nurl: javascript:alert(1)", "should look like https://"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, problem):
    with pytest.raises(InputError, match=problem):
        read(tmp_path, text)


def test_every_name_and_address_identifies_in_the_forms_that_people_write(tmp_path):
    (tmp_path / "CITATION.cff").write_text("""
date-released: soon
authors: [{given-names: Ada Mae, family-names: Quorn, orcid: 0000-0000-0000-0000}, {family-names: Li}, oops]
contact: {email: desk@uni.example}
repository-artifact: https://www.archive.example/7/
repository-code: code.example/quorn/net.git
doi: 10.5281/zenodo.1
identifiers: [{type: doi, value: "https://doi.org/10.5281/zenodo.2"}, {type: other, value: "1.2"}]
references: [{authors: [{given-names: Some, family-names: Other}], doi: 10.1234/theirs}]
""")
    assert set(identifying(tmp_path / "CITATION.cff")) == {
        *("Ada Mae Quorn", "Ada Quorn", "Quorn, Ada", "desk@uni.example"),
        *("archive.example/7", "code.example/quorn/net", "10.5281/zenodo.1", "10.5281/zenodo.2"),
    }
