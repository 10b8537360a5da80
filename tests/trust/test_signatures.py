import base64
import hashlib
import json
from typing import get_args

import pytest
from cryptography.hazmat.primitives.asymmetric.ed448 import Ed448PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.statement import FileDigest, Kind, Statement
from mlperf_harness.trust.signatures import (
    FolderListing,
    PrivateKey,
    SignedStatement,
    TrustedSigners,
    file_faults,
    key_fingerprint,
    open_envelope,
    openssh_line,
    parse_public,
    public_pem,
    sign_statement,
    signer_findings,
    withheld_files,
)
from trust.values import sha, told

KEY, OTHER_KEY = (PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))
PUBLIC = KEY.public_key()
SIGNED_FILES = (
    "report.json",
    "recipe/recipe.json",
    "recipe/code/outputs/plot.py",
    "outputs/weights.bin",
    "recipe/upstream/recipe/upstream/outputs/model.bin",
)
UNSIGNED = dict.fromkeys(["provenance.json", "verification.json", "grade.json"])


def hashed(content):
    return FileDigest(sha256=sha(content), blake3=sha(f"blake3 of {content}"), bytes=1)


def statement(names=SIGNED_FILES, kind="run", version=1):
    return Statement(
        subject=[{"name": name, "digest": hashed(name).model_dump()} for name in names],
        predicate={"build_definition": {"build_type": f"urn:mlperf-edu:{kind}:{version}"}, "run_details": {}},
    )


def signed(*arguments, **named):
    return SignedStatement(statement(*arguments, **named), "", PUBLIC)


def encoded(data):
    return base64.b64encode(data).decode()


def signature(payload, key=KEY):
    """As the DSSE specification defines it."""
    return key.sign(b"DSSEv1 28 application/vnd.in-toto+json " + str(len(payload)).encode() + b" " + payload)


PAYLOAD = statement().to_json()


def envelope(content=PAYLOAD, encode=encoded, **changes):
    fields = {
        "payloadType": "application/vnd.in-toto+json",
        "payload": encode(content),
        "signatures": [{"sig": encode(signature(content))}],
    }
    return json.dumps(fields | changes).encode()


def test_a_key_has_the_line_and_the_fingerprint_that_openssh_gives_it():
    assert (
        openssh_line(PUBLIC)
        == "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIIqI4910CfGV/VLbLTy6XXLKZwm/HZQSG/N0iAG0D29c"
    )
    assert key_fingerprint(PUBLIC) == "SHA256:fe85JkIjo8VPe+XqXJGH5Mau1EMFdK1OdKvJUFicyA8"


@pytest.mark.parametrize(
    "text",
    [
        public_pem(PUBLIC),
        public_pem(PUBLIC).replace(b"\n", b"\r\n"),
        f"\n {openssh_line(PUBLIC)} ada@laptop\r\n".encode(),
    ],
)
def test_a_public_key_is_read_as_pem_or_as_an_openssh_line(text):
    assert parse_public(text, "key.pub") == PUBLIC


def test_a_public_key_is_written_as_standard_pem():
    assert public_pem(PUBLIC).startswith(b"-----BEGIN PUBLIC KEY-----\n")


def compressed_ecdsa_line():
    fields = (b"ecdsa-sha2-nistp256", b"nistp256", b"\x02" + bytes(32))
    return b"ecdsa-sha2-nistp256 " + base64.b64encode(b"".join(len(f).to_bytes(4) + f for f in fields))


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (b"", "not a public key"),
        (b"ssh-unknown AAAA", "not a public key"),
        (public_pem(PUBLIC)[:60], "not a public key"),
        (compressed_ecdsa_line(), "not a public key"),
        (public_pem(Ed448PrivateKey.from_private_bytes(bytes(57)).public_key()), "not an Ed25519 key"),
    ],
)
def test_anything_else_is_refused_by_its_name(text, fault):
    with pytest.raises(InputError, match=rf"key\.pub is {fault}"):
        parse_public(text, "key.pub")


def test_a_signed_statement_opens_with_its_files_and_signer():
    opened = open_envelope(sign_statement(statement(), KEY), PUBLIC)
    assert (opened.statement, opened.fingerprint) == (statement(), key_fingerprint(PUBLIC))
    assert opened.files == {name: sha(name) for name in SIGNED_FILES}


def test_what_we_sign_is_a_standard_envelope_around_compact_sorted_json():
    payload = json.dumps(json.loads(PAYLOAD), sort_keys=True, separators=(",", ":")).encode()
    signatures = [{"keyid": key_fingerprint(PUBLIC), "sig": encoded(signature(payload))}]
    assert json.loads(sign_statement(statement(), KEY)) == json.loads(
        envelope(payload, signatures=signatures)
    )


def test_a_statement_is_named_by_the_digest_of_the_very_bytes_that_were_signed():
    assert open_envelope(envelope(), PUBLIC).digest == f"sha256:{hashlib.sha256(PAYLOAD).hexdigest()}"


@pytest.mark.parametrize("spaces", range(3))
def test_url_safe_base64_without_padding_opens_too(spaces):
    unusual = statement(["??????>>>>>>"])
    data = envelope(
        unusual.to_json() + b" " * spaces, lambda data: base64.urlsafe_b64encode(data).decode().rstrip("=")
    )
    assert {"-", "_"} <= set(json.loads(data)["payload"])
    assert open_envelope(data, PUBLIC).statement == unusual


def test_one_good_signature_among_several_is_enough_whatever_its_keyid():
    signatures = [{"keyid": "anyone", "sig": encoded(signature(PAYLOAD, key))} for key in (OTHER_KEY, KEY)]
    assert open_envelope(envelope(signatures=signatures), PUBLIC).fingerprint == key_fingerprint(PUBLIC)


@pytest.mark.parametrize(
    "signatures",
    [
        [],
        [{"sig": ""}],
        [{"keyid": key_fingerprint(PUBLIC), "sig": encoded(signature(PAYLOAD, OTHER_KEY))}],
        [{"sig": encoded(KEY.sign(PAYLOAD))}],
    ],
    ids=["none", "empty", "another key under our keyid", "over the bare payload"],
)
def test_an_envelope_that_the_key_did_not_sign_is_refused(signatures):
    with pytest.raises(CheckError, match=r"not made by signer\.pem"):
        open_envelope(envelope(signatures=signatures), PUBLIC)


@given(st.integers(0, len(PAYLOAD) - 1), st.integers(0, 7))
def test_one_flipped_bit_of_the_statement_breaks_the_signature(position, bit):
    changed = bytearray(PAYLOAD)
    changed[position] ^= 1 << bit
    with pytest.raises(CheckError):
        open_envelope(envelope(payload=encoded(changed)), PUBLIC)


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"[", r"provenance\.json is not valid"),
        (envelope(payloadType="x" * 500), "holds 'x{80}', not an in-toto statement"),
        (envelope(payload="****" + encoded(PAYLOAD)), "not base64"),
        (envelope(payload="é"), "not base64"),
        (envelope(b"{}"), "The signed statement is not valid"),
        (envelope(statement(["a", "a"]).to_json()), "names one file twice"),
    ],
    ids=range(6),
)
def test_a_malformed_envelope_is_an_input_error_that_names_the_fault(data, fault):
    with pytest.raises(InputError, match=fault):
        open_envelope(data, PUBLIC)


@pytest.mark.parametrize("kind", get_args(Kind))
def test_a_statement_says_which_kind_of_result_it_is(kind):
    assert signed(kind=kind).kind == kind


@pytest.mark.parametrize("later", [{"version": 99}, {"kind": "x" * 500}])
def test_a_format_of_a_later_version_says_to_upgrade(later):
    with pytest.raises(
        InputError, match=r"'urn:mlperf-edu:.{1,65}', which this version cannot read\. Upgrade"
    ):
        _ = signed(**later).kind


def listing(changes=None, without=(), **state):
    files = {name: hashed(name) for name in SIGNED_FILES} | UNSIGNED | (changes or {})
    return FolderListing({name: found for name, found in files.items() if name not in without}, **state)


def faults(found, sealed=None):
    findings = list(file_faults(sealed or signed(), found, "results/run"))
    assert all(told(finding) == ("verify.files", "fail") for finding in findings)
    assert all(finding.values["file"] in finding.message for finding in findings)
    return [(finding.values["change"], finding.values["file"]) for finding in findings]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (listing(), []),
        (listing({"outputs/more.bin": None}), [("extra", "outputs/more.bin")]),
        (listing({"report.json": hashed("edited")}), [("changed", "report.json")]),
        (
            listing({"report.json": hashed("report.json").replace(sha256=sha(""))}),
            [("changed", "report.json")],
        ),
        (
            listing({"report.json": hashed("report.json").replace(blake3=sha(""))}),
            [("changed", "report.json")],
        ),
        (listing(without=["report.json"], irregular=["report.json"]), [("irregular", "report.json")]),
        (listing(irregular=["link"]), [("irregular", "link")]),
        (listing(without=["grade.json"], finished=False), []),
    ],
)
def test_the_files_must_be_exactly_those_that_the_statement_names(found, expected):
    assert faults(found) == expected


@pytest.mark.parametrize("name", [*SIGNED_FILES, *UNSIGNED])
def test_no_file_may_be_missing_from_a_run_on_its_own(name):
    assert faults(listing(without=[name])) == [("missing", name)]


@pytest.mark.parametrize("name", SIGNED_FILES)
def test_a_package_may_lack_a_runs_outputs_and_nothing_else(name):
    found, is_output = listing(without=[name], enclosed=True), name.endswith(".bin")
    assert withheld_files(signed(), found) == ({name} if is_output else set())
    assert faults(found) == ([] if is_output else [("missing", name)])


def test_a_changed_file_is_shown_with_both_digests():
    [finding] = file_faults(signed(), listing({"report.json": hashed("edited")}), "results/run")
    assert (finding.values["signed"], finding.values["found"]) == (sha("report.json"), sha("edited"))


def test_only_a_run_may_hold_an_unsigned_grade():
    package, files = signed(["a.txt"], "package"), {"a.txt": hashed("a.txt"), "provenance.json": None}
    assert faults(FolderListing(files), package) == []
    assert faults(FolderListing(files | {"grade.json": None}), package) == [("extra", "grade.json")]


def test_a_run_cannot_escape_its_checks_by_being_signed_as_something_else():
    found = listing(without=["verification.json", "grade.json"])
    [finding] = file_faults(signed(kind="storage"), found, "results/run")
    assert told(finding) == ("verify.kind", "fail")


@pytest.mark.parametrize(("exclusive", "status"), [(False, "unchecked"), (True, "fail")])
def test_only_a_trusted_signer_gives_a_yes(exclusive, status):
    trust = TrustedSigners({"SHA256:ada": "Ada"}, exclusive)
    known, unknown = signer_findings(["SHA256:ada", "SHA256:eve"], trust, "results/run", "run.zip")
    assert (told(known), known.values) == (("verify.signer", "pass"), {"signer": "SHA256:ada"})
    assert (told(unknown), unknown.values) == (("verify.signer", status), {"signer": "SHA256:eve"})
    assert unknown.blocking
    assert ("mlperf key trust run.zip" in unknown.remedy) is not exclusive
    assert (trust.refuses("SHA256:ada"), trust.refuses("SHA256:eve")) == (False, exclusive)
