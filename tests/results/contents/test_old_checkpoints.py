"""Old versions of torch name storages by address, so equal weights had other bits at each run."""

import pickle
import struct

import pytest

from mlperf_harness.results.contents.digests import digests_of
from mlperf_harness.results.contents.places import places
from results.contents.files import zipped

LOW, HIGH, OTHER = "94512160073680", "94512160263808", "140012160263808"
WEIGHTS = (struct.pack("<2f", 1, 2), struct.pack("<2f", 3, 4))


def text(value):
    return b"X" + struct.pack("<I", len(value)) + value.encode()


def state(addresses, view, more):
    """The opcodes that torch.save writes for two tensors of two floats. The first address is in memo slot 0."""
    found = b"\x80\x02}("
    for slot, (name, address) in enumerate(zip(("weight", "bias"), addresses, strict=True)):
        storage = (
            b"(" + text("storage") + b"ctorch\nFloatStorage\nq\x09" + text(address) + b"q" + bytes([slot])
        )
        storage += text("cpu") + b"K\x02" + view + b"tQ"
        found += text(name) + b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\x00K\x02\x85K\x01\x85tR"
    return found + more + b"u."


def plain(addresses, weights=WEIGHTS, more=b"", end=b""):
    stored = dict(sorted(zip(addresses, weights, strict=True)))
    header = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {}))
    storages = b"".join(struct.pack("<Q", 2) + values for values in stored.values())
    return header + state(addresses, b"N", more) + pickle.dumps(list(stored), 2) + storages + end


def in_zip(addresses, weights=WEIGHTS, more=b"", end=b""):
    members = {"archive/data.pkl": state(addresses, b"", more)}
    members |= {f"archive/data/{key}": values for key, values in sorted(zip(addresses, weights, strict=True))}
    return zipped(members | {"archive/version": b"3\n"}, method=0, comment=end)


def content(file):
    return digests_of("model.pt", memoryview(file)).content


@pytest.mark.parametrize("save", [plain, in_zip])
def test_only_the_addresses_are_passed_over(save):
    first, second = (digests_of("m.pt", memoryview(save(keys))) for keys in ((LOW, HIGH), (HIGH, OTHER)))
    assert (first.content, first.differing_metadata(second)) == (second.content, ("storage addresses",))
    changed = [
        save((HIGH, LOW), WEIGHTS[::-1]),
        save((LOW, HIGH), more=text("epoch") + b"K\x03"),
        save((LOW, HIGH), end=b"more"),
        save((LOW, LOW)),
    ]
    assert first.content not in map(content, changed)
    as_value = text("seed") + b"h\x00"
    assert content(save((LOW, HIGH), more=as_value)) != content(save((OTHER, HIGH), more=as_value))


@pytest.mark.parametrize("save", [plain, in_zip])
def test_a_difference_is_given_by_its_tensor(save):
    other = save((HIGH, LOW), (WEIGHTS[0], struct.pack("<2f", 3, 5)))
    (place,) = places("model.pt", memoryview(save((LOW, HIGH))), memoryview(other))
    assert (place.where, place.largest) == ("tensor bias", 1)
