"""A package by its address or DOI, from a server on loopback that answers as Zenodo's API does."""

import hashlib
import json

import pytest

import mlperf_harness as api
from mlperf_harness.commands.review.remote import located
from support import mlperf
from web import company_tls, serving


@pytest.fixture
def zenodo(quick_package, tmp_path, monkeypatch):
    content = quick_package.read_bytes()
    with serving(tls=company_tls(tmp_path / "ca.pem")) as server:

        def publish(number, files):
            entries = []
            for name, data in files.items():
                path = f"/api/records/{number}/files/{name}/content"
                checksum, server.pages[path] = f"md5:{hashlib.md5(data).hexdigest()}", data
                links = {"self": server.url + path}
                entries.append(
                    {"id": "0", "key": name, "size": len(data), "checksum": checksum, "links": links}
                )
            record = {"id": number, "conceptrecid": "10", "doi": f"10.5281/zenodo.{number}", "files": entries}
            server.pages[f"/api/records/{number}"] = json.dumps(record).encode()

        publish(11, {"README.md": b"Read me", "paper.zip": content})
        publish(12, {"a.zip": content, "b.zip": content})
        publish(13, {})
        publish(14, {"paper.zip": content})
        server.pages["/api/records/14/files/paper.zip/content"] = content[:-1] + b"?"
        server.pages["/api/records/10"] = (302, {"Location": f"{server.url}/api/records/11"}, b"")
        server.pages["/api/records/15"] = (410, {}, b'{"status": 410, "message": "Record deleted"}')
        server.pages["/api/records/16"] = b"<html>Down for maintenance</html>"
        server.digest = hashlib.sha256(content).hexdigest()
        monkeypatch.setenv("MLPERF_ZENODO", server.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        yield server


def test_an_address_is_reproduced_and_stays_out_of_the_statement(zenodo, tmp_path):
    zenodo.pages["/paper.zip?token=hunter2"] = zenodo.pages["/api/records/11/files/paper.zip/content"]
    options = [
        "--digest",
        f"sha256:{zenodo.digest}",
        "--output-dir",
        tmp_path / "results",
        "--format",
        "json",
    ]
    answer = mlperf("reproduce", f"{zenodo.url}/paper.zip?token=hunter2", *options).ok()
    assert answer.json["results"][0]["verdict"] == "identical"
    assert "hunter2" not in answer.out + answer.err
    assert not [path for path in tmp_path.glob("results/*/*.*") if zenodo.url in path.read_text()]


@pytest.mark.parametrize(
    "source",
    [
        "10.5281/zenodo.11",
        "doi:10.5281/ZENODO.10",
        "https://doi.org/10.5281/zenodo.11",
        "https://zenodo.org/records/11",
    ],
)
def test_each_spelling_of_a_record_gives_its_package(zenodo, source):
    with located(source, zenodo.digest) as path:
        assert (path.name, api.verify(path).passed) == ("paper.zip", True)
    assert not path.exists()


@pytest.mark.parametrize(
    ("source", "digest", "code", "cause"),
    [
        ("10.5281/zenodo.11", "0" * 64, 1, "not the expected package"),
        ("10.5281/zenodo.11", "abc", 2, "64 digits"),
        ("10.5281/zenodo.12", None, 2, "/api/records/12/files/b.zip/content"),
        ("10.5281/zenodo.13", None, 2, "no file that is open"),
        ("10.5281/zenodo.14", None, 3, "arrived damaged"),
        ("10.5281/zenodo.15", None, 2, "410"),
        ("10.5281/zenodo.16", None, 3, "did not answer with a Zenodo record"),
        ("10.1234/other.1", None, 2, "not one of Zenodo's"),
        ("http://data.invalid/paper.zip", None, 2, "not an HTTPS address"),
    ],
)
def test_what_is_not_the_package_is_refused_before_anything_runs(
    zenodo, tmp_path, source, digest, code, cause
):
    with pytest.raises(api.HarnessError, match=cause) as caught:
        api.reproduce(source, digest=digest, output_dir=tmp_path / "results")
    assert (caught.value.exit_code, (tmp_path / "results").exists()) == (code, False)
