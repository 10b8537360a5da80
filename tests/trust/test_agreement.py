import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.report import DatasetRecord, FileRecord
from mlperf_harness.trust.agreement import (
    changed_outputs,
    given_files,
    same_bits,
    same_value,
    why_bits_may_differ,
    within,
)
from trust.values import CHECKPOINT, RECIPE, edited, image, on_cpu, run, sha

REPORT = run().report
ARM = {"image": image("linux-aarch64")}
NATIVE = {"numerics": "native"}
numbers = st.floats(allow_nan=False, allow_infinity=False)
digests = st.dictionaries(st.sampled_from("abcd"), st.sampled_from("xy"))


def test_equal_bits_are_promised_for_one_portable_recipe_on_two_x86_machines():
    elsewhere = REPORT.replace(machine=REPORT.machine.replace(machine_class="server"))
    assert not list(why_bits_may_differ(REPORT, elsewhere))


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {"execution_digest": RECIPE.replace(seed=1).execution_digest}, "recipes differ"),
        ({}, ARM, "one ran on linux-64, and the other on linux-aarch64"),
        (ARM, ARM, "both ran on Arm CPUs"),
        (NATIVE, NATIVE, "native numerics"),
        ({"device": "cuda"}, {}, "GPU"),
        ({}, {"device": "cuda"}, "GPU"),
    ],
)
def test_each_departure_from_that_lifts_the_promise_and_is_named(first, second, reason):
    [found] = why_bits_may_differ(REPORT.replace(**first), REPORT.replace(**second))
    assert reason in found


@pytest.mark.parametrize(
    ("cpu", "package", "reason"),
    [
        ({"vendor": "another"}, "jaxlib", "differ in vendor, and jaxlib"),
        ({"vendor": "another"}, "tensorflow_cpu", "differ in vendor, and tensorflow_cpu"),
        ({"caches": [{"name": "L2", "bytes": 2**21}]}, "pytorch", "differ in L2 cache size, and pytorch"),
        ({"instruction_sets": ["avx512f"]}, "opencv-python", "differ in instruction sets, and opencv-python"),
        ({"vendor": "another", "caches": [{"name": "L3", "bytes": 2**25}]}, "pytorch", ""),
        ({"vendor": "another"}, "torch", "differ in vendor, and torch"),
        ({"vendor": "another"}, "mkl", "differ in vendor, and mkl"),
        ({"vendor": "another", "instruction_sets": ["avx512f"]}, "numpy", ""),
        ({}, "jaxlib", ""),
    ],
)
def test_a_library_that_cannot_be_pinned_lifts_the_promise_only_where_its_trait_differs(cpu, package, reason):
    elsewhere = on_cpu(run(), **cpu).report
    found = list(why_bits_may_differ(REPORT, elsewhere, ["python", package]))
    assert [reason in text for text in found] == [True] * bool(reason)
    assert not list(why_bits_may_differ(REPORT, elsewhere))


def test_an_existing_image_may_hold_any_library():
    existing = edited(run(), image=image().replace(origin="existing"))
    assert not list(why_bits_may_differ(existing.report, existing.report, ()))
    [found] = why_bits_may_differ(on_cpu(existing, model="another").report, existing.report, ())
    assert "existing image" in found


def test_version_1_promises_equal_bits_only_for_code_that_is_known_to_repeat():
    old = REPORT.replace(schema_="mlperf-edu/report/1")
    assert "version 1 does not pin" in next(why_bits_may_differ(old, old, ()))
    assert not list(why_bits_may_differ(old, old))


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (0.1 + 0.2, 0.3, True),
        (0.924, 0.9240000001, False),
        (0.0, 1e-300, False),
        (None, None, True),
        (None, 0.0, False),
        (0.0, None, False),
    ],
)
def test_values_are_the_same_but_for_the_rounding_of_a_sum(first, second, same):
    assert same_value(first, second) is same


@pytest.mark.parametrize(
    ("first", "second", "tolerance", "holds"),
    [
        (0.3, 0.4, 0.1, True),
        (0.3, 0.400001, 0.1, False),
        (0.0, 1.000000001, 1, True),
        (0.1 + 0.2, 0.3, 0, True),
        (0.9, 0.900001, 0, False),
        (None, None, 1e9, False),
        (None, 0.0, 1e9, False),
        (0.0, None, 1e9, False),
        (-1.7e308, 1.7e308, 1e308, False),
    ],
)
def test_a_tolerance_holds_as_it_does_on_paper_and_never_for_a_missing_value(first, second, tolerance, holds):
    assert within(first, second, tolerance) is holds


@given(numbers, numbers, st.floats(0, 1e300))
def test_being_within_a_tolerance_is_mutual_and_survives_a_wider_one(first, second, tolerance):
    assert within(first, first, 0)
    assert within(first, second, tolerance) == within(second, first, tolerance)
    assert within(first, second, 2 * tolerance) >= within(first, second, tolerance)


@given(digests, digests)
def test_an_output_has_changed_unless_both_runs_have_it_with_one_digest(first, second):
    assert changed_outputs(first, second) == sorted({name for name, _ in first.items() ^ second.items()})


def test_whatever_a_run_was_given_and_the_empty_file_prove_nothing():
    assert given_files(RECIPE.replace(checkpoint=CHECKPOINT)) == {
        sha("the script"): "a copy of the sealed file train.py",
        sha("the data digits.csv"): "a copy of the data digits/digits.csv",
        sha("source weights"): "a copy of the checkpoint model.safetensors",
        sha(""): "empty",
    }


def test_a_copy_of_a_file_from_an_unlisted_folder_proves_nothing():
    copy = FileRecord(name="cats/1.png", sha256=sha("a cat"), blake3=sha(""), bytes=5)
    used = [DatasetRecord(id="photos", files=(), copies=(copy,))]
    assert given_files(RECIPE, used)[sha("a cat")] == "a copy of the data photos/cats/1.png"


@pytest.mark.parametrize(
    ("changes", "same"),
    [
        ({}, True),
        ({"deterministic_outputs": {"weights.bin": sha("other weights")}}, False),
        ({"deterministic_outputs": REPORT.deterministic_outputs | {"more.bin": sha("more")}}, True),
        ({"deterministic_outputs": {"renamed.bin": REPORT.deterministic_outputs["weights.bin"]}}, False),
        ({"quality": REPORT.quality.replace(value=0.901)}, False),
        ({"quality": REPORT.quality.replace(metric="loss")}, False),
    ],
)
def test_reference_runs_have_the_same_bits_only_with_equal_outputs_and_headline(changes, same):
    assert same_bits(REPORT, REPORT.replace(**changes)) is same


@pytest.mark.parametrize("outputs", [{}, {"weights.bin": sha("")}])
def test_reference_runs_with_nothing_to_compare_do_not_have_the_same_bits(outputs):
    report = REPORT.replace(deterministic_outputs=outputs)
    assert not same_bits(report, report)
