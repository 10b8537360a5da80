"""Programs that download as they run. Every address is `.invalid`, and a mirror or proxy on loopback answers it."""

import hashlib
import json
import os
import time
import zipfile

import pytest
import yaml

import mlperf_harness as api
from mlperf_harness.execution.downloads.recording import run_recording
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.execution.session import Session
from mlperf_harness.host.store import DATA
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload
from support import mlperf, read_json, run_folder, small_registry
from web import serving

TRAIN = "https://data.invalid/sets/train.csv"
FETCHES = f"""
    import hashlib, urllib.request
    rows = urllib.request.urlopen("{TRAIN}").read()
    open("saved.csv", "wb").write(rows)
    open("sum.txt", "w").write(hashlib.md5(rows).hexdigest())
"""


@pytest.fixture
def rows():
    """Bytes that no cache holds yet."""
    rows = os.urandom(50_000)
    yield rows
    DATA.remove(hashlib.sha256(rows).hexdigest())


def run(project, *options, **more):
    return mlperf("run", "--registry", project, "--output-dir", project.parent / "results", *options, **more)


def pins(project):
    return yaml.safe_load((project / "lockfiles/probe.downloads.yaml").read_text())["downloads"]


def test_a_download_is_pinned_and_the_reviewer_is_served_the_same_bytes(engine, rows, tmp_path):
    script = f"""
        import hashlib, json, urllib.error, urllib.request
        def ask(url, method="GET", **headers):
            try:
                reply = urllib.request.urlopen(urllib.request.Request(url, None, headers, method=method))
            except urllib.error.HTTPError as error:
                reply = error
            return reply.status, hashlib.sha256(reply.read()).hexdigest(), dict(reply.headers)
        json.dump([
            ask("{TRAIN}", "HEAD"),
            ask("{TRAIN}", Authorization="Bearer of-the-program", Cookie="session=of-the-program"),
            ask("{TRAIN}", Range="bytes=10-19"),
            ask("http://data.invalid:8080/a%20b/?page=2"),
            ask("https://data.invalid/optional.json"),
            ask("https://data.invalid/api/list"),
        ], open("seen.json", "w"))
    """
    project = small_registry(tmp_path / "project", script, deterministic=["seen.json"])
    pages = {
        "/data.invalid/sets/train.csv": (
            302,
            {"Location": "/cdn?X-Amz-Signature=s3", "X-Linked-Etag": "e"},
            b"",
        ),
        "/cdn?X-Amz-Signature=s3": (200, {"Set-Cookie": "visitor=1", "Content-Type": "text/csv"}, rows),
        "/data.invalid%3A8080/a%20b/index.html%3Fpage%3D2": b"second page",
        "/data.invalid/optional.json": (404, {"X-Error-Code": "EntryNotFound"}, b""),
        "/data.invalid/api/list": (200, {"Content-Type": "application/json"}, '{"é": 1}\n'.encode()),
    }
    with serving(pages) as mirror:
        options = ["--engine", engine, "--mirror", mirror.url, "--output-dir", tmp_path / "results"]
        original = run_folder("--registry", project, "--allow-downloads", *options)
        head, whole, part, page, absent, _ = read_json(original / "outputs/seen.json")
        sha256 = hashlib.sha256(rows).hexdigest()
        headers = {
            "Content-Type": "text/csv",
            "Etag": "e",
            "Accept-Ranges": "bytes",
            "Content-Length": "50000",
        }
        assert (head[2], whole) == (headers, [200, sha256, headers])
        assert part[:2] == [206, hashlib.sha256(rows[10:20]).hexdigest()]
        assert (page[0], absent[0], absent[2]["X-Error-Code"]) == (200, 404, "EntryNotFound")
        assert [(pin["url"], pin.get("sha256") == sha256) for pin in pins(project)][-1] == (TRAIN, True)
        assert len(pins(project)) == 4
        assert "of-the-program" not in str(mirror.requests)
        stored = [project / "lockfiles/probe.downloads.yaml", *filter(os.path.isfile, original.rglob("*"))]
        for secret in (str(mirror.server_port), "Signature", "visitor"):
            assert not [p for p in stored if p.suffix == ".yaml" and secret in p.read_text()]
        assert not [
            p for p in stored if mirror.url.encode() in p.read_bytes() or b"visitor" in p.read_bytes()
        ]

        planned = plan_workload(load_registry(project), "probe", "min").recipe
        assert json.loads(planned.to_json()) == read_json(original / "recipe/recipe.json")
        DATA.remove(sha256)
        mirror.pages["/data.invalid/api/list"] = b"another reply by now"
        verdict = mlperf("reproduce", original, "--format", "json", *options).ok().json
    assert verdict["results"][0]["verdict"] == "identical"


def test_without_permission_the_error_names_the_address_and_both_remedies(rows, tmp_path):
    project = small_registry(tmp_path / "project", FETCHES)
    with serving({"/data.invalid/sets/train.csv": rows}) as mirror:
        answer = run(project, "--mirror", mirror.url)
    assert (answer.code, mirror.requests) == (1, [])
    assert all(
        word in answer.err for word in (f"{TRAIN}: it is not pinned", "--allow-downloads", "datasets.yaml")
    )


def test_a_program_that_goes_on_without_a_network_passes_and_nothing_of_its_own_leaves(tmp_path):
    script = """
        import http.server, os, threading, urllib.error, urllib.request
        for url, data in [
            ("https://stats.invalid/event", b"{}"),
            ("https://data.invalid/a?access_token=hunter2", None),
            ("https://data.invalid/x-1.0-py3-none-any.whl", None),
        ]:
            try:
                urllib.request.urlopen(url, data)
                raise SystemExit(f"{url} answered")
            except urllib.error.URLError:
                pass
        own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=own.handle_request).start()
        assert urllib.request.urlopen(f"http://localhost:{own.server_port}/main.py").status == 200
        try:
            os.wait()
        except ChildProcessError:
            print("The proxy is no child of mine.")
    """
    project = small_registry(tmp_path / "project", script)
    with serving() as mirror:
        answer = run(project, "--allow-downloads", "--mirror", mirror.url).ok()
    assert mirror.requests == []
    assert all(word in answer.err for word in ("used POST", "holds a credential", "package registry"))
    assert "hunter2" not in answer.err
    assert not (project / "lockfiles/probe.downloads.yaml").exists()


def test_a_yes_pins_and_a_program_that_would_not_wait_runs_again(rows, tmp_path):
    script = f"""
        import contextlib, urllib.request
        with contextlib.suppress(OSError):  # so that a busy machine's time to start the proxy does not count
            urllib.request.urlopen("{TRAIN}", b"")
        try:
            urllib.request.urlopen("{TRAIN}", timeout=4)
            print("real data")
        except TimeoutError:
            print("made-up data")
    """
    registry, asked = load_registry(small_registry(tmp_path / "project", script)), []
    with serving({"/data.invalid/sets/train.csv": lambda _: time.sleep(5) or rows}) as mirror:
        session = Session(
            registry, tmp_path / "results", RunSettings(os.environ["MLPERF_ENGINE"], (mirror.url,))
        )
        plan = plan_workload(registry, "probe", "min")
        done = run_recording(session, plan, lambda addresses: not asked.append(addresses))
    assert (asked, [pin.url for pin in done.pins], done.refused) == ([[TRAIN]], [TRAIN], ())
    assert (done.outcome.run.folder / "logs/run.stdout.log").read_text() == "real data\n"


@pytest.mark.slow
def test_pins_travel_through_fetch_and_packages_and_a_change_is_not_the_authors_fault(rows, tmp_path):
    project = small_registry(tmp_path / "project", FETCHES, deterministic=["sum.txt"])
    (tmp_path / "mirror/data.invalid/sets").mkdir(parents=True)
    (tmp_path / "mirror/data.invalid/sets/train.csv").write_bytes(rows)
    sha256, results = hashlib.sha256(rows).hexdigest(), ["--output-dir", tmp_path / "results"]
    run(project, "--allow-downloads", "--mirror", tmp_path / "mirror").ok()

    [withheld] = api.package(tmp_path / "results", tmp_path / "lean.zip").withheld
    assert (withheld.file, withheld.sha256) == ("outputs/saved.csv", sha256)

    DATA.remove(sha256)
    mlperf("fetch", "--registry", project, "--mirror", tmp_path / "mirror").ok()
    lock = project / "lockfiles/probe.downloads.yaml"
    lock.write_text(
        f"license: CC0\nredistributable: true\n{lock.read_text().replace('https://d', 'http://d')}"
    )
    assert f"{TRAIN}: it is not pinned" in run(project).err
    (project / "main.py").write_text((project / "main.py").read_text().replace("https:", "http:"))
    original = run_folder("--registry", project, *results)
    mlperf("package", original, "--with-data", "-o", tmp_path / "all.zip").ok()
    assert any(name.endswith(sha256) for name in zipfile.ZipFile(tmp_path / "all.zip").namelist())

    DATA.remove(sha256)
    with serving({TRAIN.replace("https:", "http:"): b"a later edition"}) as proxy:
        changed = mlperf("reproduce", original, *results, "--format", "json", env={"http_proxy": proxy.url})
    reason = changed.json["error"]["message"]
    assert changed.code == 3
    assert "http://data.invalid/sets/train.csv has changed" in reason
    assert "no fault of the run" in reason
    mlperf("reproduce", tmp_path / "all.zip", *results, "--require", "identical").ok()


@pytest.mark.slow
def test_stages_are_signed_with_their_pins(rows, tmp_path):
    stages = {"fetch": {"command": "python main.py", "outputs": ["sum.txt"], "datasets": []}}
    project = small_registry(tmp_path / "project", FETCHES, command=None, stages=stages)
    with serving({"/data.invalid/sets/train.csv": rows}) as mirror:
        run(project, "--allow-downloads", "--mirror", mirror.url).ok()
    [signed] = (tmp_path / "results").glob("probe-*")
    mlperf("verify", signed).ok()
    assert read_json(signed / "recipe/recipe.json")["inputs"][0]["downloads"][0]["url"] == TRAIN
