"""`fetch`, against a mirror on loopback that misbehaves in each way."""

import gzip
import hashlib
import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import fresh_cache, mlperf, small_registry

CONTENT = random.Random(0).randbytes(300_000)
PACKED = gzip.compress(CONTENT)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """The first part of the path says how to behave."""

    def do_GET(self):
        mode = self.path.split("/")[1]
        self.server.requests.append((mode, self.headers["Range"]))
        self.server.credentials.append(self.headers["Authorization"])
        if mode == "moved":  # with a body that never ends
            self.send_response(302)
            self.send_header("Location", "/good/numbers.gz")
            self.send_header("Content-Length", str(2**40))
            return self.end_headers() or self.rfile.read(1)
        if mode in ("403", "404") or not self.path.endswith(".gz"):
            return self.send_error(int(mode) if mode.isdigit() else 404)
        if mode == "stalls":
            return time.sleep(1)
        if mode == "busy" and len(self.server.requests) < 3:
            return self.send_error(503)
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and mode == "drops" else 0
        body = {"other": gzip.compress(b"other bytes"), "page": b"<html>Log in</html>"}.get(mode, PACKED)[
            start:
        ]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100_000] if mode in ("drops", "truncates") else body)
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.credentials = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch(server, tmp_path):
    def fetch(*options, upstream="404", **file):
        source = {
            "url": f"{server.url}/{upstream}/numbers.gz",
            "unpack": "gzip",
            "download_bytes": len(PACKED),
        }
        pinned = {"name": "numbers", "sha256": SHA256, "bytes": len(CONTENT), "sources": [source]} | file
        registry = small_registry(tmp_path / "registry", "", datasets=["set"])
        (registry / "datasets.yaml").write_text(
            json.dumps({"datasets": {"set": {"license": "MIT", "files": [pinned]}}})
        )
        variables = fresh_cache(tmp_path / "cache") | {
            "MLPERF_TIMEOUT": "0.3" if "stalls" in str(options) else "30"
        }
        return mlperf("fetch", "--registry", registry, "--format", "json", *options, env=variables)

    return fetch


def cached(tmp_path):
    return tmp_path / "cache/mlperf-edu/data" / SHA256


def test_a_dry_run_says_what_would_be_downloaded_and_downloads_nothing(fetch, server, tmp_path):
    (dataset,) = fetch("--dry-run", upstream="good").ok().json["datasets"]
    (file,) = dataset["files"]
    assert (dataset["license"], file["state"], file["download_bytes"]) == ("MIT", "download", len(PACKED))
    assert (file["addresses"], server.requests) == ([f"{server.url}/good/numbers.gz"], [])
    fetch(upstream="good").ok()
    assert cached(tmp_path).read_bytes() == CONTENT
    assert fetch("--dry-run").ok().json["download_bytes"] == 0


def test_a_dropped_transfer_resumes_where_it_stopped(fetch, server, tmp_path):
    fetch(upstream="drops").ok()
    assert [start for _, start in server.requests] == [
        None,
        "bytes=100000-",
        "bytes=200000-",
        "bytes=300000-",
    ]
    assert cached(tmp_path).read_bytes() == CONTENT


def test_a_redirect_is_followed_without_its_body_or_the_users_netrc(fetch, server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    fetch(upstream="moved").ok()
    assert server.credentials == [None, None]


def test_a_busy_server_is_tried_again(fetch, server):
    fetch(upstream="busy").ok()
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("mode", "code", "cause"),
    [
        ("403", 3, "403 Forbidden"),
        ("stalls", 3, "stalled"),
        ("truncates", 3, "truncated"),
        ("other", 1, f"should be {SHA256}"),
        ("page", 1, "cannot be unpacked"),
    ],
)
def test_a_bad_mirror_is_named_with_its_fault_and_the_way_out(fetch, server, tmp_path, mode, code, cause):
    answer = fetch("--mirror", f"{server.url}/{mode}")
    assert answer.code == code
    assert cause in answer.json["error"]["message"]
    assert "DIR/set/numbers.gz" in answer.json["error"]["remedy"]
    assert not cached(tmp_path).exists()


def test_a_bad_mirror_is_passed_over_and_its_password_is_not_shown(fetch, server, tmp_path):
    answer = fetch("--mirror", f"{server.url}/other".replace("//", "//user:hunter2@"), upstream="good").ok()
    assert "Passed over" in answer.err
    assert "hunter2" not in answer.err + answer.out
    assert cached(tmp_path).read_bytes() == CONTENT


def test_a_mirror_folder_comes_first_and_may_hold_the_file_unpacked(fetch, server, tmp_path):
    (tmp_path / "my mirror/set").mkdir(parents=True)
    (tmp_path / "my mirror/set/numbers").write_bytes(CONTENT)
    fetch("--mirror", tmp_path / "my mirror", upstream="good").ok()
    assert server.requests == []


def test_a_damaged_cached_file_is_never_used(fetch, tmp_path):
    fetch(upstream="good").ok()
    cached(tmp_path).chmod(0o644)
    cached(tmp_path).write_bytes(CONTENT[:-1] + b"\0")
    answer = fetch()
    assert (answer.code, "is damaged" in answer.err) == (3, True)
    fetch(upstream="good").ok()
    assert cached(tmp_path).read_bytes() == CONTENT


def test_cache_verify_finds_damage_and_prune_says_what_it_freed(fetch, tmp_path):
    variables = fresh_cache(tmp_path / "cache")
    fetch(upstream="good").ok()
    mlperf("cache", "verify", env=variables).ok()
    cached(tmp_path).chmod(0o644)
    cached(tmp_path).write_bytes(b"other")
    assert mlperf("cache", "verify", "--format", "json", env=variables).failures == {"cache.intact"}
    fetch(upstream="good").ok()
    assert mlperf("cache", "prune", "--data", "--format", "json", env=variables).ok().json[
        "freed_bytes"
    ] >= len(CONTENT)
    assert not cached(tmp_path).exists()


def test_every_real_dataset_matches_its_pins(mirror, tmp_path):
    names = ["fashion-mnist", "mnist", "movielens-100k", "tinyshakespeare"]
    options, variables = [word for name in names for word in ("--dataset", name)], fresh_cache(tmp_path)
    mlperf("fetch", *options, "--mirror", mirror, env=variables).ok()
    listed = {
        d["id"]: d for d in mlperf("cache", "list", "--format", "json", env=variables).ok().json["datasets"]
    }
    assert [name for name, dataset in listed.items() if dataset["cached"]] == [
        name for name in listed if name in names
    ]
    assert listed["movielens-100k"]["public_release_status"] == "restricted-needs-approval"
