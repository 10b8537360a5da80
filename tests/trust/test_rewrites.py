import pytest

from mlperf_harness.trust.rewrites import FileUse, RewrittenFile, read_then_rewritten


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
