"""Properties of the envelope and trust-list readers."""

import base64
import datetime
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.errors import HarnessError, InputError
from mlperf_harness.formats.statement import FileDigest
from mlperf_harness.host.keys import enrol, parse_allowed_signers, read_allowed_signers
from mlperf_harness.results.signed_folder import sign_files
from mlperf_harness.trust.signatures import PrivateKey, key_fingerprint, open_envelope, openssh_line

KEY = PrivateKey.from_private_bytes(bytes(range(32)))
PUBLIC = KEY.public_key()
LINE, FINGERPRINT = openssh_line(PUBLIC), key_fingerprint(PUBLIC)
NOW = datetime.datetime(2030, 6, 1, tzinfo=datetime.UTC)
ENVELOPE = sign_files(
    {"a": FileDigest(sha256="a" * 64, blake3="b" * 64, bytes=1)}, "run", KEY, {"x": "?>?>~~~"}
)
ORIGINAL = open_envelope(ENVELOPE, PUBLIC)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["sig", "keyid"]), inner),
    max_leaves=5,
)


@given(st.integers(0, len(ENVELOPE) - 1), st.integers(0, 3), st.binary(max_size=3))
def test_no_edit_of_an_envelope_gives_another_statement(start, length, inserted):
    with suppress(HarnessError):
        assert open_envelope(ENVELOPE[:start] + inserted + ENVELOPE[start + length :], PUBLIC) == ORIGINAL


@given(st.sampled_from(["payload", "payloadType", "signatures"]), JSON)
def test_any_other_value_in_an_envelope_is_refused(field, value):
    with pytest.raises(HarnessError):
        open_envelope(json.dumps(json.loads(ENVELOPE) | {field: value}).encode(), PUBLIC)


def test_the_url_safe_alphabet_is_accepted():
    document = json.loads(ENVELOPE)
    safe = base64.urlsafe_b64encode(base64.b64decode(document["payload"])).decode().rstrip("=")
    assert set(safe) & set("-_")
    assert open_envelope(json.dumps(document | {"payload": safe}).encode(), PUBLIC) == ORIGINAL


def test_another_key_does_not_open_it():
    with pytest.raises(HarnessError, match="not made by"):
        open_envelope(ENVELOPE, PrivateKey.generate().public_key())


@pytest.mark.parametrize(
    ("options", "trusted"),
    [
        ("", True),
        ('namespaces="git"', False),
        ('namespaces="git,mlperf-*"', True),
        ('NAMESPACES="*,!mlperf-edu"', False),
        ('valid-after="20300101"', True),
        ('valid-after="20310101Z"', False),
        ('namespaces="*",valid-before="203005311200Z"', False),
    ],
)
def test_each_option_is_honoured(options, trusted):
    assert (
        FINGERPRINT in parse_allowed_signers(f"a@example.org {options} {LINE} a comment", "list", NOW)
    ) == trusted


@pytest.mark.parametrize("options", ["cert-authority", "no-touch-required", 'valid-before="soon"'])
def test_an_option_that_cannot_be_honoured_is_refused_with_its_line(options):
    with pytest.raises(InputError, match="list:2"):
        parse_allowed_signers(f"# signers\nname {options} {LINE}", "list", NOW)


@given(st.text(st.characters(exclude_characters="\n\r")), st.text(max_size=30))
def test_other_lines_never_add_trust_or_crash(line, key):
    with suppress(InputError):
        assert parse_allowed_signers(f"{line}\nname ssh-ed25519 {key}\n# {LINE}", "list", NOW) == {}


@given(st.text(min_size=1, max_size=20))
def test_an_enrolled_name_reads_back_or_is_refused(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("signers") / "allowed_signers"
    try:
        enrol(path, PUBLIC, name)
    except InputError:
        assert not path.exists()
    else:
        assert read_allowed_signers(path) == {FINGERPRINT: name}


def test_a_list_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "list").write_bytes(f"\ufeffJosé {LINE}\r\n\r\n".encode())
    assert read_allowed_signers(tmp_path / "list") == {FINGERPRINT: "José"}
