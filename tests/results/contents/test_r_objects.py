"""In R's files, the numbers of a `proc_time` are passed over, and nothing else is."""

import gzip
import lzma
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlperf_harness.results.contents.digests import digests_of

TIMES = ("user.self", "sys.self", "elapsed", "user.child", "sys.child")
KIND = "R's timings (proc_time)"


def integers(*values):
    return struct.pack(f">{len(values)}i", *values)


def text(value):
    return integers(9, len(value)) + value.encode()


def texts(*values):
    return integers(16, len(values)) + b"".join(map(text, values))


def reals(*values, names=TIMES, kind="proc_time", more=b"", again=False):
    """A vector with names and a class. With `again`, the two tags refer to the file's first symbols."""
    tags = (
        [integers(0x1FF), integers(0x2FF)] if again else [integers(1) + text(n) for n in ("names", "class")]
    )
    attributes = (integers(0x402), tags[0], texts(*names), integers(0x402), tags[1], texts(kind), more)
    content = struct.pack(f">{len(values)}d", *values)
    return integers(0x30E, len(values)) + content + b"".join(attributes) + integers(254)


def timing(seconds, **changes):
    return reals(seconds, 0, seconds, 0, 0, **changes)


def rds(*items):
    return b"X\n" + integers(3, 0x40400, 0x30500, 5) + b"UTF-8" + integers(19, len(items)) + b"".join(items)


def model(seconds, weight=0.5):
    return rds(timing(seconds), integers(14, 1) + struct.pack(">d", weight), timing(seconds / 2, again=True))


def passed_over(first, second):
    theirs, ours = (digests_of("model.rds", memoryview(data)) for data in (first, second))
    return theirs.differing_metadata(ours) if theirs.content == ours.content else None


@pytest.mark.parametrize("saved", [bytes, gzip.compress, lzma.compress, lambda data: b"RDX3\n" + data])
def test_models_that_differ_only_in_their_timings_are_equal(saved):
    assert KIND in passed_over(saved(model(1.25)), saved(model(7.5)))
    assert passed_over(saved(model(1.25)), saved(model(1.25, weight=0.5000000000000001))) is None


OTHERS = {
    "another class": lambda value: timing(value, kind="scores"),
    "other names": lambda value: timing(value, names=("accuracy", *TIMES[1:])),
    "a sixth value": lambda value: reals(0, 0, 0, 0, 0, value),
    "a further attribute": lambda value: timing(value, more=integers(0x402, 1) + text("a") + texts("b")),
    "no duration": lambda value: timing(-value),
    "a timing inside raw bytes": lambda value: integers(24, len(timing(value))) + timing(value),
    "an unknown type before it": lambda value: integers(19, 2, 99) + timing(value),
}


@pytest.mark.parametrize("name", OTHERS)
def test_what_only_looks_like_a_timing_is_a_difference(name):
    first, second = (rds(timing(1), OTHERS[name](value)) for value in (1.0, 2.0))
    assert passed_over(first, second) is None


@pytest.mark.parametrize(
    "rest",
    [integers(19, 2**31 - 1), integers(19, -1, 2**30, 0), integers(19, 1) * 100_000, integers(0x7FFFFF)],
    ids=["endless", "long form", "deep", "dangling reference"],
)
def test_a_damaged_file_is_compared_as_bytes(rest):
    assert passed_over(rds(timing(1), rest), rds(timing(2), rest)) is None


@settings(max_examples=200, deadline=None)
@given(st.integers(0, len(model(1))), st.integers(1, 255))
def test_no_byte_outside_a_timing_can_change_unseen(at, bits):
    original = model(1)
    changed = bytearray(original + b"\0"[: at == len(original)])
    changed[at] ^= bits
    starts = [original.index(struct.pack(">5d", value, 0, value, 0, 0)) for value in (1, 0.5)]
    if not any(start <= at < start + 40 for start in starts):
        assert passed_over(original, bytes(changed)) is None
