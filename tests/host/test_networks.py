"""A company's certificate and proxy, busy servers, passwords and tokens, all against servers on loopback."""

import base64
import datetime
import email.utils
import hashlib
import json
import os
import time
import zipfile

import pytest
from cryptography import x509

import mlperf_harness as api
from mlperf_harness.containers.indexes import index_files
from mlperf_harness.formats.lock import Spec
from mlperf_harness.host import download as downloads
from mlperf_harness.host.download import DownloadError, download
from mlperf_harness.host.hub import authorization
from mlperf_harness.host.store import DATA
from mlperf_harness.registry.resolve.index import conda_index
from mlperf_harness.registry.resolve.pypi import Target, solve_pypi
from mlperf_harness.results.bag import write_bag
from mlperf_harness.results.unzip import unzip_package
from mlperf_harness.trust.signatures import PrivateKey
from mlperf_harness.trust.stored_models import stored_models
from support import mlperf, open_run, read_json, run_folder, small_registry
from web import company_tls, serving

CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")
COMMIT, TOKEN = "c" * 40, "hf_" + "Qz7" * 11
REPODATA = {
    "packages": {
        "tool-1-0.tar.bz2": {"name": "tool", "version": "1", "build": "0", "build_number": 0, "depends": []}
        | {"subdir": "noarch", "sha256": "0" * 64, "size": 1}
    }
}
CHANNEL = {"/c/noarch/repodata.json": json.dumps(REPODATA).encode(), "/c/linux-64/repodata.json": b"{}"}


@pytest.fixture
def get(tmp_path):
    def get(url):
        (tmp_path / "file").unlink(missing_ok=True)
        download(url, tmp_path / "file", 1000, lambda _: None)
        return (tmp_path / "file").read_bytes()

    return get


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(downloads.time, "sleep", (waits := []).append)
    return waits


@pytest.fixture
def company(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in CERTIFICATE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "certs").mkdir()
    with serving(CHANNEL | {"/a": b"rows"}, company_tls(tmp_path / "certs/root.pem")) as server:
        yield server


def conda_names():
    with conda_index() as index:
        return [build.name for build in index.matches(["tool"], "linux-64")[0]]


@pytest.mark.parametrize("name", CERTIFICATE_VARIABLES)
def test_any_one_variable_gives_downloads_and_the_solver_a_companys_certificate(
    name, company, get, tmp_path, monkeypatch
):
    monkeypatch.setenv(name, str(tmp_path / ("certs" if name.endswith("DIR") else "certs/root.pem")))
    monkeypatch.setenv("MLPERF_CONDA_CHANNEL", f"{company.url}/c")
    assert (get(f"{company.url}/a"), conda_names()) == (b"rows", ["tool"])


def test_the_wheel_solver_takes_the_certificate_too(company, tmp_path, monkeypatch):
    metadata, wheel = b"Metadata-Version: 2.1\nName: tool\nVersion: 1\n", "tool-1-py3-none-any.whl"
    file = {
        "filename": wheel,
        "url": f"/{wheel}",
        "hashes": {"sha256": "0" * 64},
        "size": 1,
        "core-metadata": True,
    }
    page = json.dumps({"meta": {"api-version": "1.1"}, "name": "tool", "versions": ["1"], "files": [file]})
    company.pages["/simple/tool/"] = (
        200,
        {"Content-Type": "application/vnd.pypi.simple.v1+json"},
        page.encode(),
    )
    company.pages[f"/{wheel}.metadata"] = metadata
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "certs/root.pem"))
    monkeypatch.setenv("MLPERF_PYPI_INDEX", f"{company.url}/simple")
    [package] = solve_pypi(Spec(pypi=("tool",)), {}, (), Target("3.12.4", "linux-64"))
    assert package.file == wheel


def test_an_unknown_authority_and_an_unreadable_file_are_named(company, get, waits, tmp_path, monkeypatch):
    with pytest.raises(DownloadError, match=r"could not be verified.*SSL_CERT_FILE"):
        get(f"{company.url}/a")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    with pytest.raises(api.InputError, match="REQUESTS_CA_BUNDLE names"):
        get(f"{company.url}/a")


def test_a_certificate_that_has_lapsed_is_named(get, waits, tmp_path, monkeypatch):
    sign = x509.CertificateBuilder.sign

    def lapsed(draft, *arguments):
        if draft._subject_name != draft._issuer_name:
            draft._not_valid_after = datetime.datetime.fromisoformat("2020-01-01")
        return sign(draft, *arguments)

    monkeypatch.setattr(x509.CertificateBuilder, "sign", lapsed)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    with (
        serving({"/a": b"rows"}, company_tls(tmp_path / "root.pem")) as server,
        pytest.raises(DownloadError, match="certificate has expired"),
    ):
        get(f"{server.url}/a")


@pytest.mark.parametrize(("status", "cause"), [(407, "asks for a password"), (403, "your proxy answers 403")])
def test_a_proxy_that_refuses_says_how(status, cause, get, waits, monkeypatch):
    with serving({"data.invalid:443": (status, {}, b"")}) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url)
        with pytest.raises(DownloadError, match=cause):
            get("https://data.invalid/a")


def test_downloads_and_the_solver_take_the_same_proxy(get, tmp_path, monkeypatch):
    pages = {f"http://mirror.invalid{path}": page for path, page in (CHANNEL | {"/a": b"rows"}).items()}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("MLPERF_CONDA_CHANNEL", "http://mirror.invalid/c")
    with serving(pages) as proxy, serving() as stale:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("HTTP_PROXY", stale.url)
        assert (get("http://mirror.invalid/a"), conda_names()) == (b"rows", ["tool"])
    assert stale.requests == []


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, lambda: {"Retry-After": "40"}),
        (503, lambda: {"Retry-After": email.utils.formatdate(time.time() + 41, usegmt=True)}),
        (429, lambda: {"RateLimit": '"resolvers";r=0;t=40'}),
    ],
)
def test_a_busy_server_is_given_the_time_that_it_asks_for(get, waits, status, headers):
    with serving({"/a": lambda _: b"rows" if waits else (status, headers(), b"")}) as server:
        assert get(f"{server.url}/a") == b"rows"
    assert waits == [pytest.approx(40, abs=5)]


@pytest.mark.parametrize(("seconds", "waited"), [(3600, []), (2, [2] * 5)])
def test_a_server_that_stays_busy_is_given_up(get, waits, seconds, waited):
    with (
        serving({"/a": (429, {"Retry-After": seconds}, b"")}) as server,
        pytest.raises(DownloadError) as caught,
    ):
        get(f"{server.url}/a")
    assert (f"try again in {seconds} s" in str(caught.value), waits) == (True, waited)


def test_an_indexs_password_goes_with_its_own_absolute_links_and_no_others(get, monkeypatch):
    with serving({"/f/t-1.tar.gz": b"1"}) as index, serving({"/f/t-2.tar.gz": b"2"}) as other:
        links = f'<a href="{index.url}/f/t-1.tar.gz">t-1.tar.gz</a><a href="{other.url}/f/t-2.tar.gz">t-2.tar.gz</a>'
        index.pages["/simple/t/"] = (200, {"Content-Type": "text/html"}, links.encode())
        monkeypatch.setenv("MLPERF_PYPI_INDEX", index.url.replace("//", "//me:p%40ss@") + "/simple")
        assert [get(file.url) for file in index_files("t")] == [b"1", b"2"]
    sent = [server.requests[-1][2].get("Authorization") for server in (index, other)]
    assert sent == ["Basic " + base64.b64encode(b"me:p@ss").decode(), None]


@pytest.mark.slow
def test_a_gated_dataset_is_pinned_with_a_token_that_goes_nowhere_else(tmp_path):
    script = """
        import glob, os
        [cached] = glob.glob(os.environ["HF_HUB_CACHE"] + "/datasets--lab--rows/snapshots/*/train.h5")
        open("seen.txt", "w").write(open(cached).read() + open("rows/train.h5").read() + repr(os.environ))
    """
    project, rows = (
        small_registry(tmp_path / "paper", script, datasets=["data"]),
        os.urandom(8).hex().encode(),
    )
    entry = {"huggingface": "datasets/lab/rows", "revision": "main", "at": "rows"}
    (project / "datasets.yaml").write_text(json.dumps({"datasets": {"data": entry}}))

    def gated(page):
        return lambda request: (
            page if request.headers["Authorization"] == f"Bearer {TOKEN}" else (401, {}, b"")
        )

    with serving({"/blob": rows}) as store, serving() as hub:
        listing = {"sha": COMMIT, "siblings": [{"rfilename": ".gitattributes"}, {"rfilename": "train.h5"}]}
        hub.pages["/api/datasets/lab/rows/revision/main"] = gated(json.dumps(listing).encode())
        hub.pages[f"/datasets/lab/rows/resolve/{COMMIT}/train.h5"] = gated(
            (302, {"Location": f"{store.url}/blob"}, b"")
        )
        env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path / "hf", "HF_TOKEN": None}
        refused = mlperf("lock", "--registry", project, env=env)
        assert (refused.code, "set HF_TOKEN" in refused.err) == (3, True)
        mlperf("lock", "--registry", project, env=env | {"HF_TOKEN": TOKEN}).ok()
        DATA.remove(hashlib.sha256(rows).hexdigest())
        (tmp_path / "hf").mkdir(exist_ok=True)
        (tmp_path / "hf/token").write_text(TOKEN)  # as `hf auth login` leaves it
        run = run_folder("--registry", project, "--output-dir", tmp_path / "results", env=env)
    assert (run / "outputs/seen.txt").read_bytes().startswith(2 * rows)
    [file] = read_json(project / "lockfiles/data.data.json")["files"]
    assert file["sources"][0]["url"] == f"https://huggingface.co/datasets/lab/rows/resolve/{COMMIT}/train.h5"
    assert [headers.get("Authorization") for _, _, headers in store.requests] == [None, None]
    stored = [path.read_text() for folder in (project, run) for path in folder.rglob("*") if path.is_file()]
    assert not [text for text in stored if TOKEN in text or hub.url in text]
    assert "datasets/lab/rows" not in stored_models(open_run(run).recipe)


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        ("https://huggingface.co/lab/model/resolve/main/a.bin", True),
        ("https://huggingface.co/api/whoami-v2", False),
        ("https://huggingface.co/api/models/%2e%2e/whoami-v2", False),
        ("https://huggingface.co.evil.invalid/lab/model/resolve/main/a.bin", False),
        ("http://huggingface.co/lab/model/resolve/main/a.bin", False),
    ],
)
def test_a_package_cannot_name_an_address_that_would_get_the_token(url, is_sent, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert bool(authorization(url)) == is_sent


def test_when_movielens_cannot_be_had_the_error_says_how_to_supply_it(waits, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with serving() as proxy, pytest.raises(api.MachineError) as caught:  # noqa: PT012
        monkeypatch.setenv("https_proxy", proxy.url)
        api.fetch(datasets="movielens-100k")
    assert "DIR/movielens-100k/u.data or DIR/movielens-100k/ml-100k.zip" in caught.value.remedy
    assert "https://grouplens.org/datasets/movielens/100k/" in caught.value.remedy


def test_a_percent_sign_is_encoded_in_a_bags_manifest_and_nowhere_else(tmp_path):
    write_bag(tmp_path / "a.zip", {"data/top 5%25 é.csv": b"1"}, {}, "package", PrivateKey.generate(), {})
    with zipfile.ZipFile(tmp_path / "a.zip") as archive, zipfile.ZipFile(tmp_path / "mac.zip", "w") as again:
        assert archive.read("manifest-sha256.txt").decode().endswith("  data/top 5%2525 é.csv\n")
        for name in archive.namelist():
            again.writestr(name.replace("é", "e\u0301"), archive.read(name))
    (tmp_path / "out").mkdir()
    unzip_package(tmp_path / "mac.zip", tmp_path / "out")
    assert (tmp_path / "out/data/top 5%25 é.csv").read_bytes() == b"1"
