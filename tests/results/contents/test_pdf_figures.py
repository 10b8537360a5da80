"""PDF figures are drawn for the page, by a process that can do nothing else."""

import base64
import io
import subprocess
import sys

import pytest
from PIL import Image

from mlperf_harness.containers.syscalls import computing_only_filter
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.results.contents import pdf_figures, pdf_renderer
from mlperf_harness.results.contents.pieces import LimitError
from mlperf_harness.results.contents.places import figures
from results.contents.files import compare_written

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can confine the renderer")
WHITE, RED, MARK = (255, 255, 255), (255, 0, 0), (214, 0, 96)
LEFT, RIGHT = "1 0 0 rg 0 0 20 20 re f", "1 0 0 rg 80 0 20 20 re f"
TEXT = "BT /F 40 Tf 5 10 Td (Loss) Tj ET"


@pytest.fixture(autouse=True)
def whatever_earlier_tests_started(monkeypatch):
    """Their processes would count as time spent on drawing."""
    monkeypatch.setattr(pdf_figures, "_TOTAL_SECONDS", 10**9)


def document(*drawings, box="0 0 100 50"):
    """A PDF with a page for each drawing. Like R's, it does not embed its font."""
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(drawings)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {len(drawings)} /Kids [{kids}] >>",
    ]
    for drawing in drawings:
        contents = f"/Contents {len(objects) + 2} 0 R"
        objects.append(f"<< /Type /Page /Parent 2 0 R /MediaBox [{box}] /Resources {font} {contents} >>")
        objects.append(f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return memoryview(f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R >>\n%%EOF\n".encode())


def picture(address):
    return Image.open(io.BytesIO(base64.b64decode(address.removeprefix("data:image/png;base64,"))))


def corners(address):
    return [picture(address).getpixel(at) for at in ((50, 450), (950, 450))]


def test_two_figures_are_shown_with_their_difference(tmp_path):
    [compared] = compare_written(tmp_path, {"a.pdf": document(LEFT)}, {"a.pdf": document(f"{LEFT} {RIGHT}")})
    shown = compared.figures
    assert not compared.equal
    assert (corners(shown.original), corners(shown.rerun)) == ([RED, WHITE], [RED, RED])
    assert [colour == MARK for colour in corners(shown.difference)] == [False, True]
    assert shown.part == ""


def test_text_is_drawn_in_a_font_that_the_file_does_not_embed():
    shown = figures("a.pdf", document(TEXT), document(TEXT))
    assert picture(shown.original).convert("L").getextrema() == (0, 255)


@pytest.mark.parametrize(
    ("rerun", "part", "expected"),
    [
        ((LEFT, RIGHT, LEFT), "page 2 of 3", [WHITE, RED]),
        ((LEFT, LEFT), "page 3 of 3", [WHITE, WHITE]),
    ],
)
def test_the_first_page_that_differs_is_shown(rerun, part, expected):
    shown = figures("a.pdf", document(LEFT, LEFT, LEFT), document(*rerun))
    assert (shown.part, corners(shown.rerun)) == (part, expected)


def test_a_huge_document_is_drawn_small_and_in_part():
    huge = document(*[LEFT] * 25, box="0 0 900000 9000")
    shown = figures("a.pdf", huge, huge)
    assert picture(shown.original).size == (1000, 10)
    assert shown.part == "page 1 of 25, of which the first 20 were drawn"


def test_a_damaged_file_is_not_shown():
    assert figures("a.pdf", document(LEFT)[:30], document(LEFT)) is None


def test_nothing_is_drawn_unless_the_filter_holds(monkeypatch):
    monkeypatch.setattr(pdf_figures, "computing_only_filter", lambda _: b"\xff" * 8)
    assert figures("a.pdf", document(LEFT), document(LEFT)) is None


def stand_in(tmp_path, monkeypatch, code):
    """Run this code, confined, in place of the renderer."""
    (tmp_path / "renderer.py").write_text(
        "import os, runpy, sys\n"
        f"renderer = runpy.run_path({pdf_renderer.__file__!r})\n"
        "confine = renderer['confine']\n"
        "confine.__globals__.update(renderer, SECONDS=1)\n"
        f"confine(bytes.fromhex(sys.argv[1]))\n{code}\nos._exit(0)"
    )
    monkeypatch.setattr(pdf_renderer, "__file__", str(tmp_path / "renderer.py"))


def test_a_renderer_that_never_ends_is_stopped(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, "while True: pass")
    with pytest.raises(LimitError, match="passed the limit"):
        figures("a.pdf", document(LEFT), document(LEFT))


def test_the_renderer_gets_no_secret_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("MLPERF_KEY", "secret")
    colour = "bytes([255 * ('MLPERF_KEY' in os.environ), 0, 0])"
    stand_in(tmp_path, monkeypatch, f"os.write(1, bytes([0, 0, 0, 1, 0, 1, 0, 1]) + {colour})")
    assert picture(figures("a.pdf", document(LEFT), document(LEFT)).original).getpixel((0, 0)) == (0, 0, 0)


def test_a_confined_process_gets_no_file_socket_or_process(tmp_path):
    (tmp_path / "private").touch()
    code = """
import os, socket, sys
from mlperf_harness.results.contents.pdf_renderer import confine
confine(bytes.fromhex(sys.argv[1]))
for attempt in (lambda: open("private"), lambda: os.unlink("private"), socket.socketpair, os.fork):
    try:
        attempt()
    except OSError:
        os.write(1, b"refused ")
os._exit(0)
"""
    command = [sys.executable, "-c", code, computing_only_filter(host_platform()).hex()]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout == b"refused " * 4
