"""Results from each released format, which every later version must open. Never regenerate them."""

import pytest

from mlperf_harness.provenance.keys import key_fingerprint, parse_public
from support import ROOT, mlperf

RELEASES = sorted((ROOT / "tests/fixtures").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def signer(release):
    return key_fingerprint(parse_public((release / "run/signer.pem").read_bytes(), "signer.pem"))


@pytest.mark.parametrize("name", ["run", "package.zip"])
def test_it_verifies_and_its_report_opens(release, name):
    mlperf("verify", release / name, "--signer", signer(release)).ok()
    assert mlperf("report", release / name, "--format", "json").ok().json["passed"]


def test_its_package_still_reproduces_bit_for_bit(release, tmp_path):
    mlperf(
        "reproduce",
        release / "package.zip",
        "--signer",
        signer(release),
        "--require",
        "identical",
        cwd=tmp_path,
    ).ok()
