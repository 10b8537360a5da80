"""A difference is said in the terms of its file's format, within limits of time and memory."""

import base64
import io
import os
import pickle
import signal
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mlperf_harness.results.contents import archives, worker
from mlperf_harness.results.contents.places import figures, places
from mlperf_harness.trust.outputs import described
from results.contents.files import (
    LATE,
    chunk,
    compare_written,
    gzipped,
    notebook,
    npy,
    pdf,
    picture,
    safetensors,
    svg,
    tarred,
    zipped,
)

ZEROS = np.zeros((2, 3), np.float32)
MOVED = np.array([[0, 0, 0], [0.25, 0, -0.5]], np.float32)
TWO_OF_SIX = "2 of 6 values differ (33.3%), by at most 0.5, first at [1, 0]"


def checkpoint(weight, epoch=3):
    """What `torch.save({"model": OrderedDict(weight=...), "epoch": ...})` writes."""

    def text(word):
        return b"X" + struct.pack("<I", len(word)) + word

    storage = b"(" + text(b"storage") + b"ctorch\nFloatStorage\n" + text(b"0") + text(b"cpu") + b"K\x06tQ"
    empty = b"ccollections\nOrderedDict\n)R"
    tensor = (
        b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\0K\2K\3\x86K\3K\1\x86\x89" + empty + b"tR"
    )
    model = text(b"model") + empty + text(b"weight") + tensor + b"s"
    index = b"\x80\x02}q\0(" + model + text(b"epoch") + b"K" + bytes([epoch]) + b"u."
    return zipped({"m/data.pkl": index, "m/data/0": weight.tobytes()}, method=zipfile.ZIP_STORED)


def halves(array):
    return (array.view(np.uint32) >> 16).astype(np.uint16)


def drawn(*dots):
    return notebook(shown={"image/png": base64.b64encode(picture(dots=dots)).decode()})


CASES = [
    ("a.npy", npy(ZEROS), npy(MOVED), [f"the array: {TWO_OF_SIX}"]),
    ("a.npy", *(npy(np.asfortranarray(a)) for a in (ZEROS, MOVED)), [f"the array: {TWO_OF_SIX}"]),
    ("a.npy", npy(ZEROS), npy(ZEROS.T.astype(int).copy()), ["the array: float32 [2, 3], then int64 [3, 2]"]),
    (
        "a.npy",
        npy([np.nan, 1]),
        npy([np.nan, np.inf]),
        ["the array: 1 of 2 values differ (50%), some as NaN or infinity, first at [1]"],
    ),
    ("a.npy", npy(["ab", "cd"]), npy(["ab", "ce"]), ["the array: 1 of 2 values differ (50%), first at [1]"]),
    (
        "a.npz",
        *(zipped({"x.npy": npy(ZEROS), "y.npy": npy(a)}) for a in (ZEROS, MOVED)),
        [f"array y: {TWO_OF_SIX}"],
    ),
    (
        "a.safetensors",
        safetensors(w=("F32", ZEROS)),
        safetensors(w=("F32", MOVED), b=("F32", ZEROS)),
        [f"tensor w: {TWO_OF_SIX}", "tensor b: only in the rerun"],
    ),
    (
        "a.safetensors",
        *(safetensors(w=("BF16", halves(a))) for a in (ZEROS, MOVED)),
        [f"tensor w: {TWO_OF_SIX}"],
    ),
    (
        "a.pt",
        checkpoint(ZEROS),
        checkpoint(MOVED, 4),
        [f"tensor model.weight: {TWO_OF_SIX}", "key epoch: 3, then 4 (1 apart)"],
    ),
    (
        "a.json",
        b'{"a": [1, {"b": 0.5}], "c": 1}',
        b'{"a": [1, {"b": 0.75}]}',
        ["key a.1.b: 0.5, then 0.75 (0.25 apart)", "key c: only in the original"],
    ),
    ("a.json", b'{"a": NaN}', b'{"a": null}', ["key a: NaN, then null"]),
    ("a.json", b'{"a": 1}', b'{"a":1}', ["""line 1: '{"a": 1}', then '{"a":1}'"""]),
    ("a.jsonl", b'{"a": 1}\n{"a": 2}\n', b'{"a": 1}\n{"a": 4}\n', ["key 1.a: 2, then 4 (2 apart)"]),
    ("a.csv", b"n,acc\n1,0.5\n", b"n,acc\n1,0.75\n", ["row 2, column 2 (acc): 0.5, then 0.75 (0.25 apart)"]),
    (
        "a.csv.gz",
        gzipped(b'n;who\n1;"a;b"\n'),
        gzipped(b'n;who\n1;"a;c"\n', 2),
        ["row 2, column 2 (who): 'a;b', then 'a;c'"],
    ),
    (
        "a.csv",
        b"Run 1,\nn,acc\n1,2\n",
        b"Run 1,\nn,acc\n1,3\n",
        ["row 3, column 2 (acc): 2, then 3 (1 apart)"],
    ),
    ("a.csv", b"1,2\n3,4\n", b"1,2\n3,5\n", ["row 2, column 2: 4, then 5 (1 apart)"]),
    ("a.txt", b"a\nb\nc\n", b"a\nB\nc\n", ["line 2: 'b', then 'B'"]),
    ("a.txt", b"a\n", b"a\r\n", [r"line 1: 'a\n', then 'a\r\n'"]),
    ("a.txt", b"a\nc\n", b"a\nb\nc\n", [r"line 2: 'c\n', then 'b\n'", "the length: 2 lines, then 3"]),
    ("a.txt", b"\x1b[2J", b"", [r"line 1: '\x1b[2J', then ''", "the length: 1 lines, then 0"]),
    (
        "a.ipynb",
        notebook(),
        notebook(LATE, printed=["acc: 0.8\n"]),
        ["cell 1, output 1 (text), line 1: 'acc: 0.9', then 'acc: 0.8'"],
    ),
    (
        "a.ipynb",
        drawn(),
        drawn((3, 4)),
        [
            "cell 1, output 2 (image/png), the pixels: 1 of 1,000 differ (0.1%), by at most 255 of 255,"
            " between (3, 4) and (3, 4)"
        ],
    ),
    (
        "a.png",
        picture(),
        picture(dots=[(3, 4), (9, 5)]),
        ["the pixels: 2 of 1,000 differ (0.2%), by at most 255 of 255, between (3, 4) and (9, 5)"],
    ),
    (
        "a.jpg",
        picture(form="JPEG"),
        picture(size=(8, 8), form="JPEG"),
        ["the size: 40 x 25 pixels, then 8 x 8"],
    ),
    (
        "a.svg",
        svg(),
        svg(("q", "r"), date=LATE, text="Gain"),
        ["""line 6: '<text y="30">Loss</text>', then '<text y="30">Gain</text>'"""],
    ),
    (
        "a.pdf",
        pdf(),
        pdf("20270304131416", drawing="(Gain) Tj"),
        ["PDF object 2, line 4: '(Loss) Tj', then '(Gain) Tj'"],
    ),
    (
        "a.tar.gz",
        *(gzipped(tarred({"d/a.txt": text})) for text in (b"x", b"y")),
        ["member d/a.txt, line 1: 'x', then 'y'"],
    ),
    ("a.zip", zipped([("a", b"x")]), zipped([("a", b"x")] * 2), ["member a (copy 2): only in the rerun"]),
    (
        "a.rds",
        gzipped(b"X\n\0\0"),
        gzipped(b"X\n\0\1"),
        ["the unpacked bytes: 1 of 4 differ (25%), first at offset 3"],
    ),
    ("a.bin", b"\0\1", b"\0\1\2", ["the bytes: 2, then 3, which are equal up to offset 2"]),
]


def found(name, first, second):
    return [f"{place.where}: {place.how}" for place in places(name, memoryview(first), memoryview(second))]


@pytest.fixture
def read(tmp_path):
    def reading(name, first, second):
        for side, content in (("first", first), ("second", second)):
            (tmp_path / side).write_bytes(content)
        return worker.read(
            worker.Request(name=name, first=bytes(tmp_path / "first"), second=bytes(tmp_path / "second"))
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "_lower", lambda *_: None)  # this is pytest's own process
        patch.setattr(worker, "TOTAL_SECONDS", float("inf"))
        before = signal.signal(signal.SIGPROF, worker._time_is_up)
        yield reading
        signal.signal(signal.SIGPROF, before)


@pytest.mark.parametrize(("name", "first", "second", "expected"), CASES, ids=[case[0] for case in CASES])
def test_a_difference_is_located_and_measured(name, first, second, expected):
    assert found(name, first, second) == expected


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(CASES), st.integers(0), st.integers(0, 9), st.binary(max_size=9))
def test_a_damaged_file_still_gets_a_place(case, at, length, put):
    name, file, *_ = case
    damaged = file[: at % len(file)] + put + file[at % len(file) + length :]
    assert damaged == file or (found(name, file, damaged) and found(name, damaged, file))


def test_no_pickle_is_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for name, write in (
        ("a.pt", lambda x: zipped({"m/data.pkl": pickle.dumps(x)})),
        ("a.npy", npy),
        ("a.pkl", pickle.dumps),
    ):
        assert found(name, write([Trap(), 1]), write([Trap(), 2]))
    assert not (tmp_path / "sprung").exists()


def test_one_changed_pixel_shows_in_a_shrunken_figure():
    large = {"size": (2500, 30)}
    shown = figures("a.png", memoryview(picture(**large)), memoryview(picture(dots=[(2400, 7)], **large)))
    marked = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown.difference.partition(",")[2]))))
    assert np.argwhere(marked[..., 1] == 0).tolist() == [[2, 800]]


def test_many_places_are_counted_and_few_are_kept(read):
    reading = read("a.txt", b"a\n" * 500, b"b\n" * 500)
    assert (len(reading.places), reading.more_places) == (10, 490)


def test_a_picture_that_claims_huge_dimensions_is_not_decoded(read):
    huge = picture()[:8] + chunk(b"IHDR", struct.pack(">II5B", 10**5, 10**5, 8, 2, 0, 0, 0)) + picture()[33:]
    reading = read("a.png", huge, picture())
    assert "limit of 40,000,000 pixels" in reading.places[0].how
    assert reading.figures is None


def test_a_bomb_is_a_difference_that_names_its_limit(read, monkeypatch):
    monkeypatch.setattr(archives, "MEMBER_BYTES", 2**20)
    reading = read("a.gz", gzipped(bytes(2**21)), gzipped(bytes(2**21), 2))
    assert reading.digests is None
    assert "unpacks to more than the limit of 1 MiB" in reading.problem


def test_reading_ends_when_its_time_is_up(read, monkeypatch):
    monkeypatch.setattr(worker, "FILE_SECONDS", 0.01)
    reading = read("a.svg", svg(more="<g/>" * 10**6), svg(date=LATE, more="<g/>" * 10**6))
    assert reading.digests is None
    assert "took more than the limit of 0.01 s" in reading.problem


def test_two_runs_are_compared_in_a_process_that_imports_nothing_from_the_working_folder(
    tmp_path, monkeypatch
):
    first = {"2026-01-02/data.gz": gzipped(b"one", 1), "2026-01-02/log.txt": b"x"}
    second = {"2026-01-03/data.gz": gzipped(b"one", 2), "2026-01-03/log.txt": b""}
    (tmp_path / "blake3.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    data, log = compare_written(tmp_path, first, second)
    assert (data.equal, data.metadata, data.rerun_name) == (True, ("gzip time",), "2026-01-03/data.gz")
    assert (log.equal, log.places[0].where) == (False, "line 1")


def test_files_that_end_the_reading_process_are_different(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    [output] = compare_written(tmp_path, {"a.gz": gzipped(b"one", 1)}, {"a.gz": gzipped(b"one", 2)})
    assert not output.equal
    assert "ended early" in described(output)
