"""The guard on a program's downloads. Its rule is tested as a pure function, and its wiring only on loopback."""

import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.host import public
from mlperf_harness.host.addresses import is_public, lies_below, may_hold_credential, why_not_public
from mlperf_harness.host.download import DownloadError, download, head
from web import serving

PRIVATE = [
    *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.100.100.200"),
    *("192.0.0.192", "168.63.129.16", "198.18.0.1", "203.0.113.7", "224.0.0.1", "255.255.255.255"),
    *(
        "::",
        "::1",
        "::127.0.0.1",
        "fe80::1%eth0",
        "fec0::1",
        "fd00:ec2::254",
        "ff0e::1",
        "64:ff9b:1::1",
        "2001::1",
    ),
]


@pytest.mark.parametrize("address", PRIVATE)
def test_one_private_address_of_a_name_is_enough_to_refuse_it(address):
    assert (
        why_not_public("a.example.org", ["93.184.215.14", address]) == "a.example.org is not a public address"
    )


def test_a_name_with_only_public_addresses_is_allowed():
    assert why_not_public("a.example.org", ["93.184.215.14", "2606:4700::6810:84e5"]) is None


@given(st.ip_addresses(v=4) | st.sampled_from([a for a in PRIVATE if ":" not in a]).map(ipaddress.ip_address))
def test_an_address_is_judged_alike_inside_each_kind_of_ipv6_address(address):
    in_6to4 = ipaddress.IPv6Address((0x2002 << 112) | (int(address) << 80))
    verdicts = {
        is_public(str(form)) for form in (address, f"::ffff:{address}", f"64:ff9b::{address}", in_6to4)
    }
    assert len(verdicts) == 1


@pytest.mark.parametrize(
    ("name", "allowed"),
    [
        ("data.example.org", True),
        ("wiki", False),
        ("db.corp.", False),
        ("A.INTERNAL", False),
        ("0x7f.1", False),
    ],
)
def test_a_name_that_only_the_proxy_can_look_up_must_look_public(name, allowed):
    assert (why_not_public(name, []) is None) == allowed


@pytest.mark.parametrize(
    ("rest", "is_secret"),
    [
        ("me:word@h.invalid/a", True),
        ("h.invalid/a?Expires=1&Signature=abc", True),
        (f"h.invalid/a?key={'k' * 39}", True),
        ("h.invalid/eyJhbGc.eyJzdWI.sig/a", True),
        ("h.invalid/@lab/a?key=train&rev=" + "c" * 40, False),
    ],
)
def test_a_signed_address_is_known_and_a_plain_one_is_not_taken_for_one(rest, is_secret):
    assert may_hold_credential(f"https://{rest}") == is_secret


def test_an_address_lies_below_a_mirror_by_whole_segments():
    assert lies_below("https://h.example/m/a", "https://user:word@H.example:443/m/")
    assert not lies_below("https://h.example/more", "https://h.example/m")


@pytest.fixture
def get(tmp_path):
    def get(url, reach):
        download(url, tmp_path / "file", 100, lambda _: None, reach)
        return (tmp_path / "file").read_bytes()

    return get


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433"])
def test_a_local_server_is_never_contacted(get, host):
    with serving({"/a": b"private"}) as server:
        for ask in (get, head):
            with pytest.raises(DownloadError, match="not a public address"):
                ask(f"http://{host}:{server.server_port}/a", "public")
    assert server.requests == []


def test_a_mirror_may_redirect_to_itself_but_to_no_other_local_server(get):
    with serving({"/a": b"private"}) as other, serving({"/a": b"mirrored"}) as mirror:
        mirror.pages |= {
            "/in": (302, {"Location": "/a"}, b""),
            "/out": (302, {"Location": f"{other.url}/a"}, b""),
        }
        with pytest.raises(DownloadError, match="not a public address"):
            get(f"{mirror.url}/out", "mirror")
        assert get(f"{mirror.url}/in", "mirror") == b"mirrored"
    assert other.requests == []


def test_the_users_proxy_is_not_asked_for_a_local_address_even_after_a_redirect(get, monkeypatch):
    with serving() as other, serving() as proxy:
        proxy.pages["http://data.invalid/a"] = (302, {"Location": f"{other.url}/a"}, b"")
        monkeypatch.setenv("http_proxy", proxy.url)
        with pytest.raises(DownloadError, match="not a public address"):
            get("http://data.invalid/a", "public")
    assert ([path for _, path, _ in proxy.requests], other.requests) == (["http://data.invalid/a"], [])


def test_the_connection_goes_to_the_address_that_was_checked(get, monkeypatch):
    checked = []
    monkeypatch.setattr(public, "look_up", lambda host: ["127.0.0.1"])
    monkeypatch.setattr(public, "why_not_public", lambda *arguments: checked.append(arguments))
    with serving({"/a": b"rows"}) as server:
        assert get(f"http://data.invalid:{server.server_port}/a", "public") == b"rows"
    assert checked == [("data.invalid", ["127.0.0.1"])]


def test_the_hub_is_reached_at_the_users_endpoint(get, monkeypatch):
    with serving({"/hub/o/m/resolve/main/a": b"weights"}) as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"{hub.url}/hub/")
        assert get("https://huggingface.co/o/m/resolve/main/a", "public") == b"weights"
