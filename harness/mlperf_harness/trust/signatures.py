"""The rules of `verify`: a key signed a statement, the files are those that it names, and we trust the key.

A statement is an in-toto Statement in a DSSE envelope. `open_envelope` returns only what the given key signed,
parsed from the very bytes that it verified. The envelope's `keyid` is a hint that anyone can edit, and decides nothing.
"""

import base64
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from mlperf_harness.formats.base import parse_model
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.statement import (
    DERIVED,
    ENVELOPE,
    PAYLOAD_TYPE,
    RECIPE,
    Envelope,
    FileDigest,
    Kind,
    Signature,
    Statement,
    build_type,
)

READABLE = Rule("verify.readable", "The result is in a format that this version can read.")
SIGNATURE = Rule("verify.signature", "signer.pem signed the statement in provenance.json.")
FILES = Rule("verify.files", "The files are exactly those that the statement names.")
KIND = Rule("verify.kind", "A folder that holds a recipe was signed as a run.")
TRUSTED = Rule("verify.signer", "The signer is one whom you trust.")

_OUTPUT = re.compile(r"(recipe/upstream/)*outputs/")

PrivateKey = Ed25519PrivateKey
PublicKey = Ed25519PublicKey


def parse_public(data: bytes, name: object) -> PublicKey:
    try:
        key = (
            form.load_pem_public_key(data)
            if b"-----BEGIN" in data
            else form.load_ssh_public_key(data.strip())
        )
    except (ValueError, UnsupportedAlgorithm, NotImplementedError) as error:
        raise InputError(f"{name} is not a public key.") from error
    if not isinstance(key, PublicKey):
        raise InputError(f"{name} is not an Ed25519 key.")
    return key


def public_pem(key: PublicKey) -> bytes:
    return key.public_bytes(form.Encoding.PEM, form.PublicFormat.SubjectPublicKeyInfo)


def openssh_line(key: PublicKey) -> str:
    return key.public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH).decode()


def key_fingerprint(key: PublicKey) -> str:
    """A key's fingerprint, as `ssh-keygen -l` prints it."""
    blob = base64.b64decode(openssh_line(key).split()[1])
    return "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")


@dataclass(frozen=True)
class SignedStatement:
    statement: Statement
    digest: str
    """Of the statement's bytes. It is how one result names another."""
    signer: PublicKey

    @property
    def fingerprint(self) -> str:
        return key_fingerprint(self.signer)

    @property
    def kind(self) -> Kind:
        stated = self.statement.predicate.build_definition.build_type
        kinds: tuple[Kind, ...] = get_args(Kind)
        for kind in kinds:
            if build_type(kind) == stated:
                return kind
        message = f"The result has the format {stated[:80]!r}, which this version cannot read."
        raise InputError(message, "Upgrade mlperf-edu-harness.")

    @property
    def files(self) -> dict[str, str]:
        """The SHA-256 of each signed file, by name."""
        return {subject.name: subject.digest.sha256 for subject in self.statement.subject}


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def sign_statement(statement: Statement, key: PrivateKey) -> bytes:
    payload = json.dumps(statement.model_dump(mode="json"), sort_keys=True, separators=(",", ":")).encode()
    signature = base64.b64encode(key.sign(_signed_bytes(payload))).decode()
    return Envelope(
        payload_type=PAYLOAD_TYPE,
        payload=base64.b64encode(payload).decode(),
        signatures=(Signature(keyid=key_fingerprint(key.public_key()), sig=signature),),
    ).to_json()


def open_envelope(data: bytes, key: PublicKey) -> SignedStatement:
    envelope = parse_model(Envelope, data, "provenance.json")
    if envelope.payload_type != PAYLOAD_TYPE:
        raise InputError(f"provenance.json holds {envelope.payload_type[:80]!r}, not an in-toto statement.")
    payload = _decode(envelope.payload)
    if not any(_verifies(key, _decode(signature.sig), payload) for signature in envelope.signatures):
        raise CheckError("The signature in provenance.json was not made by signer.pem over this statement.")
    statement = parse_model(Statement, payload, "The signed statement")
    if len({subject.name for subject in statement.subject}) < len(statement.subject):
        raise InputError("The signed statement names one file twice.")
    return SignedStatement(statement, f"sha256:{hashlib.sha256(payload).hexdigest()}", key)


def _verifies(key: PublicKey, signature: bytes, payload: bytes) -> bool:
    try:
        key.verify(signature, _signed_bytes(payload))
    except InvalidSignature:
        return False
    return True


def _decode(text: str) -> bytes:
    try:
        return base64.b64decode(
            text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), validate=True
        )
    except ValueError as error:
        raise InputError("provenance.json holds a field that is not base64.") from error


@dataclass(frozen=True)
class FolderListing:
    """What the host found in a signed folder."""

    files: Mapping[str, FileDigest | None]
    """Every regular file. Only those that the statement names were hashed."""
    irregular: Collection[str] = ()
    """Links and other special files."""
    enclosed: bool = False
    """Whether it lies inside an intact package or run, whose own statement shows that nothing was removed since."""
    finished: bool = True
    """False while `run` has yet to write the unsigned files."""


def withheld_files(signed: SignedStatement, found: FolderListing) -> set[str]:
    """The signed outputs that a run inside a package lacks.

    The signer of a package may leave out a run's outputs, and nothing else. Their digests stay signed.
    """
    absent = signed.files.keys() - found.files.keys() if found.enclosed else set()
    return set(filter(_OUTPUT.match, absent))


def file_faults(signed: SignedStatement, found: FolderListing, path: str) -> Iterator[Finding]:
    expected = {subject.name: subject.digest for subject in signed.statement.subject}
    derived = [name for name in DERIVED if signed.kind == "run" and (found.finished or name in found.files)]
    unsigned, excused = (ENVELOPE, *derived), {*found.irregular, *withheld_files(signed, found)}
    for name in found.irregular:
        yield FILES.fails(path, f"Not a regular file: {name}", file=name, change="irregular")
    for name in (*expected, *unsigned):
        if name not in found.files and name not in excused:
            yield FILES.fails(path, f"Missing: {name}", file=name, change="missing")
    for name, actual in found.files.items():
        if actual is None and name not in unsigned:
            yield FILES.fails(path, f"Extra: {name}", file=name, change="extra")
        elif actual and (actual.sha256, actual.blake3) != (expected[name].sha256, expected[name].blake3):
            digests = {"signed": expected[name].sha256, "found": actual.sha256}
            yield FILES.fails(path, f"Changed: {name}", file=name, change="changed", **digests)
    if signed.kind != "run" and RECIPE in expected:
        yield KIND.fails(path, f"It holds a run's recipe, but was signed as {signed.kind}, not as a run.")


@dataclass(frozen=True)
class TrustedSigners:
    names: dict[str, str]
    """By fingerprint."""
    exclusive: bool = False
    """Whether the user named the signers, so that any other is a failure and not merely unknown."""

    def refuses(self, signer: str) -> bool:
        return self.exclusive and signer not in self.names


def signer_findings(
    signers: Iterable[str], trust: TrustedSigners, path: str, argument: str
) -> Iterator[Finding]:
    """Say for each signer whether the user trusts it. `argument` is how a command line names the result."""
    for signer in signers:
        if signer in trust.names:
            yield TRUSTED.passes(path, f"The signer is {trust.names[signer]}.", signer=signer)
        elif trust.refuses(signer):
            yield TRUSTED.fails(
                path, f"Intact, but signed by {signer}, not the signer you named.", signer=signer
            )
        else:
            remedy = (
                f"Confirm that fingerprint with the author. Then pass --signer {signer}, or trust it from now"
                f" on: mlperf key trust {argument} --name NAME"
            )
            yield TRUSTED.unchecked(
                path, f"Intact, but signed by an unknown key, {signer}.", remedy, signer=signer
            )
