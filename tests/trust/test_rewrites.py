import pytest

from mlperf_harness.trust.rewrites import (
    FileUse,
    RewrittenFile,
    files_read,
    first_opened,
    may_have_unpacked,
    read_then_rewritten,
)


def fails(name, kinds, *, was_empty=False, has_same_bytes=False):
    uses = [FileUse(kind, name) for kind in kinds.split()]
    return read_then_rewritten(uses, [RewrittenFile(name, was_empty, has_same_bytes)]) == [name]


@pytest.mark.parametrize("has_same_bytes", [False, True])
@pytest.mark.parametrize("name", ["state.json", "state.h5"])
@pytest.mark.parametrize(
    "kinds", ["read", "read emptied", "read extended", "updated", "read emptied touched"]
)
def test_reading_a_sealed_file_and_then_rewriting_it_fails_even_with_the_same_bytes(
    kinds, name, has_same_bytes
):
    assert fails(name, kinds, has_same_bytes=has_same_bytes)


@pytest.mark.parametrize("kinds", ["", "emptied", "extended", "touched"])
def test_writing_over_a_file_without_reading_it_is_fine(kinds):
    assert not fails("state.json", kinds)


def test_a_notebook_may_be_executed_in_place_and_an_empty_file_holds_no_state():
    assert not fails("Analysis.IPYNB", "read emptied")
    assert not fails("state.json", "read emptied", was_empty=True)


def test_touching_a_file_that_was_read_is_fine_only_if_its_bytes_stay():
    assert not fails("train.py", "read touched", has_same_bytes=True)
    assert fails("train.py", "read touched")


def test_only_an_hdf5_file_may_be_opened_for_update_before_it_is_emptied():
    assert not fails("Results.H5", "updated emptied")
    assert fails("results.db", "updated emptied")


def test_each_file_is_judged_by_its_own_uses():
    uses = [FileUse("read", name) for name in ("only read", "b", "a")]
    rewritten = [RewrittenFile(name, False, False) for name in ("b", "only written", "a")]
    assert read_then_rewritten(uses, rewritten) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "kind", "is_refused"),
    [
        ("state.json", "read", True),
        ("state.db", "updated", True),
        ("state.json", "copied", False),
        ("table.csv.gz", "unpacked", False),
        ("setup.sh", "read", False),
    ],
)
def test_deleting_a_file_that_was_read_fails_unless_it_was_source_or_only_unpacked(name, kind, is_refused):
    deleted = RewrittenFile(name, was_empty=False, has_same_bytes=False, is_deleted=True)
    assert read_then_rewritten([FileUse(kind, name)], [deleted]) == [name] * is_refused


def test_copying_a_file_is_no_reading_for_this_rule_and_unpacking_it_is():
    assert not fails("state.json", "copied emptied")
    assert not fails("results.h5", "copied updated emptied")
    assert fails("state.json.gz", "unpacked")


def test_the_files_read_are_those_other_than_source_whose_content_was_taken_in():
    kinds = ["read", "copied", "unpacked", "updated", "extended", "emptied", "touched"]
    uses = [FileUse("read", "train.py"), *(FileUse(kind, f"{kind}.json") for kind in kinds)]
    assert files_read(uses) == {f"{kind}.json" for kind in kinds[:4]}


def test_any_use_but_emptying_may_have_passed_a_file_on():
    uses = [
        FileUse("read", "a", 2),
        FileUse("packed", "a", 1),
        FileUse("read", "a", 3),
        FileUse("emptied", "b", 0),
    ]
    assert first_opened(uses) == {"a": 1}


def test_setuptools_may_rewrite_its_records():
    assert not fails("src/tool.egg-info/SOURCES.txt", "read emptied")


def test_results_count_as_read_even_in_a_type_that_is_source_elsewhere():
    names = ["runs/0/final.yaml", "Results.md", "configs/prune.yaml", "runs/plot.py"]
    assert files_read(FileUse("read", name) for name in names) == set(names[:2])


def test_only_a_step_with_an_archive_may_have_unpacked_an_old_result():
    assert not may_have_unpacked([FileUse("read", "rows.csv")], ["train.npy"])
    assert may_have_unpacked([FileUse("read", "old.TGZ")], [])
    assert may_have_unpacked([FileUse("unpacked", "old")], [])
    assert may_have_unpacked([], ["rows.tar.gz"])
