"""Real runs whose outputs carry the time, and the page that shows two figures."""

import base64
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import mlperf, run_folder, small_registry

STAMPED = """
    import gzip, json, logging, os, tarfile, time

    folder = time.strftime("runs/%Y-%m-%d/%H-%M-%S") + f".{time.time_ns() % 10**9:09}"
    os.makedirs(folder)
    os.chdir(folder)
    json.dump({"acc": 0.9}, open("m.json", "w"))
    open("model.bin", "wb").write(b"always the same weights")
    name = f"m{time.time_ns():x}"
    open("curve.svg", "w").write(f'<svg><path id="{name}" d="M0 0h9"/><use href="#{name}"/></svg>')
    gzip.GzipFile("curve.csv.gz", "wb", mtime=time.time_ns() % 2**32).write(b"1,2")
    with tarfile.open("all.tgz", "w:gz") as archive:
        archive.add("curve.svg")
    logging.warning("loss: 0.25")
"""
SEEDED = """
    import json, os, struct, zlib

    seed = int(os.environ["MLPERF_SEED"])
    colour = [(0, 128, 0), (0, 0, 255)][seed]
    json.dump({"acc": 0.9, "history": [1, 0.5 + seed]}, open("m.json", "w"))
    open("private.txt", "w").write(f"patient {seed}")
    open("notes.txt", "w").write(f"<script>alert({seed})</script> | [a](b)")

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rows = b"".join(b"\\0" + bytes([90 * seed * (y < 2)] * 8) for y in range(8))
    head = b"\\x89PNG\\r\\n\\x1a\\n" + chunk(b"IHDR", struct.pack(">II5B", 8, 8, 8, 0, 0, 0, 0))
    open("a.png", "wb").write(head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))
    open("b.svg", "w").write(
        '<svg xmlns="http://www.w3.org/2000/svg" width="200" height="100">'
        f'<rect width="200" height="100" fill="rgb{colour}"/>' + MORE + "</svg>"
    )
"""
ACTIVE = """
    <style>@import url(HOST/import); @font-face {font-family: f; src: url(HOST/font)} text {font-family: f}</style>
    <text y="9">x</text><image href="HOST/image" width="1" height="1"/><script>fetch("HOST/script")</script>
    <foreignObject width="1" height="1"><iframe xmlns="http://www.w3.org/1999/xhtml" src="HOST/frame"/></foreignObject>
"""
ACC = {"acc": {"scorer": "json", "file": "m.json", "key": "acc"}}


def two_seeds(folder, more=""):
    """A package of seed 0, and a run of seed 1."""
    outputs = ["a.png", "b.svg", "m.json", "notes.txt", "private.txt"]
    script = f"\n    MORE = {more!r}{SEEDED}"
    registry = small_registry(
        folder / "work", script, metrics=ACC, deterministic=outputs, withhold=["private.txt"]
    )
    first, second = (
        run_folder("--seed", seed, "--output-dir", folder / "results", cwd=registry) for seed in (0, 1)
    )
    mlperf("package", first, "-o", folder / "paper.zip", cwd=registry).ok()
    return folder / "paper.zip", second


def test_times_in_names_and_inside_files_leave_a_rerun_identical(tmp_path, engine):
    metrics = {
        "acc": ACC["acc"] | {"file": "runs/*/m.json"},
        "loss": {"scorer": "stdout", "pattern": r"loss: (\S+)"},
    }
    registry = small_registry(tmp_path / "work", STAMPED, metrics=metrics, deterministic=["runs"])
    original = run_folder("--engine", engine, cwd=registry)
    answer = mlperf(
        "reproduce", original, "--engine", engine, "--require", "identical", "--format", "json", cwd=tmp_path
    )
    (result,) = answer.ok().json["results"]
    assert {metric["name"]: metric["rerun"] for metric in result["metrics"]} == {"acc": 0.9, "loss": 0.25}
    assert all(output["equal"] and output["rerun_name"] for output in result["outputs"])
    ignored = {Path(output["name"]).name: output.get("metadata") for output in result["outputs"]}
    assert {"SVG ids", "tar times"} <= set(ignored.pop("all.tgz"))
    assert ignored == {
        "curve.csv.gz": ["gzip time"],
        "curve.svg": ["SVG ids"],
        "m.json": None,
        "model.bin": None,
    }
    assert "curve.svg (SVG ids)" in result["reason"]
    assert "same content" in mlperf("report", answer.json["path"], "--format", "html").ok().out


def test_every_view_of_a_comparison_says_where_the_outputs_differ(tmp_path):
    package, rerun = two_seeds(tmp_path)
    summary = tmp_path / "summary.md"
    table = " ".join(mlperf("compare", package, rerun, "--summary", summary).ok().out.split())
    page = mlperf("compare", package, rerun, "--format", "html").ok().out
    answer = mlperf("compare", package, rerun, "--format", "json").ok()
    for view in (table, summary.read_text().replace("\\", ""), page):
        assert "Key history.1: 0.5, then 1.5 (1 apart)." in view
        assert "The pixels: 16 of 64 differ (25%), by at most 90 of 255" in view
        assert "Only digests could be compared, because it is withheld." in view
        assert "patient" not in view
    assert page.count('<img src="data:image/') == 3 + 4
    assert "<script" not in page + summary.read_text().replace("\\<", "")
    (place,) = answer.json["results"][0]["outputs"][0]["places"]
    assert (place["where"], place["share"], place["largest"]) == ("the pixels", 0.25, 90)
    assert "data:image" not in answer.out


@pytest.fixture
def listener():
    """A server of the test's own, with the paths that were asked of it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.fixture
def colours(tmp_path, tool):
    """Open a file in a real browser. It says whether it drew much green, blue, their difference, and our mark."""

    def colours(file):
        offline = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
        offline += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        window = ["--headless", "--no-sandbox", "--window-size=1100,2400", "--virtual-time-budget=3000"]
        files = [
            f"--user-data-dir={tmp_path / 'profile'}",
            f"--screenshot={tmp_path / 'seen.png'}",
            file.as_uri(),
        ]
        subprocess.run(
            [tool("chromium"), *offline, *window, *files], check=True, capture_output=True, timeout=300
        )
        seen = np.asarray(Image.open(tmp_path / "seen.png").convert("RGB"))
        return [(seen == colour).all(axis=2).sum() > 5000 for colour in (green, blue, apart, marked)]

    green, blue, apart, marked = (0, 128, 0), (0, 0, 255), (255, 127, 0), (214, 0, 96)
    return colours


@pytest.mark.slow
def test_a_browser_draws_a_strangers_svg_and_runs_and_loads_nothing_for_it(tmp_path, colours, listener):
    host, asked = listener
    package, rerun = two_seeds(tmp_path, ACTIVE.replace("HOST", host))
    page = mlperf("compare", package, rerun, "--format", "html").ok().out
    (tmp_path / "page.html").write_text(page)
    assert colours(tmp_path / "page.html") == [True] * 4

    # A reviewer may also save a figure, or open it in a tab of its own.
    (tmp_path / "saved.svg").write_bytes(base64.b64decode(re.search(r"svg\+xml;base64,([^\"]+)", page)[1]))
    assert colours(tmp_path / "saved.svg")[0]
    assert asked == []

    colours(rerun / "outputs/b.svg")  # the file itself does all that it says
    assert {"/import", "/image", "/script", "/frame"} <= set(asked)


@pytest.mark.slow
def test_a_browser_draws_a_papers_figures_and_runs_and_loads_nothing_for_its_claims(
    tmp_path, colours, listener
):
    host, asked = listener
    markup = f'</td><img src="{host}/place"><script>fetch("{host}/text")</script>'
    script = (
        f"\n    MORE = {ACTIVE.replace('HOST', host)!r}{SEEDED}    open('table.html', 'w').write({markup!r})"
    )
    stages = {"draw": {"command": "python main.py", "outputs": ["b.svg", "table.html"]}}
    claims = {"figure": {"at": markup, "output": "b.svg"}, "table": {"output": "table.html"}}
    registry = small_registry(tmp_path / "work", script, command=None, stages=stages, claims=claims)
    original = run_folder(cwd=registry)
    page = Path(mlperf("reproduce", original, "--format", "json", cwd=tmp_path).ok().json["page"])
    assert colours(page) == [True, False, False, False]
    colours(original / "report.html")
    assert asked == []
    colours(original / "outputs/table.html")
    assert {"/place", "/text"} <= set(asked)
