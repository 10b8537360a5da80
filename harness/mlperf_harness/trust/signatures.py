"""DSSE envelopes around in-toto statements. Bytes in and values out, with no I/O.

`open_envelope` returns only what the given key signed, parsed from the very bytes that it verified.
The envelope's `keyid` is a hint that anyone can edit, and decides nothing.
"""

import base64
import hashlib
import json
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from mlperf_harness.formats.base import parse_model
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.statement import (
    PAYLOAD_TYPE,
    Statement,
    _Envelope,
    _Signature,
)

PrivateKey = Ed25519PrivateKey
PublicKey = Ed25519PublicKey


def parse_public(data: bytes, name: object) -> PublicKey:
    try:
        key = (
            form.load_pem_public_key(data)
            if b"-----BEGIN" in data
            else form.load_ssh_public_key(data.strip())
        )
    except (ValueError, UnsupportedAlgorithm) as error:
        raise InputError(f"{name} is not a public key.") from error
    if not isinstance(key, PublicKey):
        raise InputError(f"{name} is not an Ed25519 key.")
    return key


def public_pem(key: PublicKey) -> bytes:
    return key.public_bytes(form.Encoding.PEM, form.PublicFormat.SubjectPublicKeyInfo)


def openssh_line(key: PublicKey) -> str:
    return key.public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH).decode()


def key_fingerprint(key: PublicKey) -> str:
    """What `ssh-keygen -l` prints."""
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


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def sign_statement(statement: Statement, key: PrivateKey) -> bytes:
    payload = json.dumps(statement.model_dump(mode="json"), sort_keys=True, separators=(",", ":")).encode()
    signature = base64.b64encode(key.sign(_signed_bytes(payload))).decode()
    return _Envelope(
        payload_type=PAYLOAD_TYPE,
        payload=base64.b64encode(payload).decode(),
        signatures=(_Signature(keyid=key_fingerprint(key.public_key()), sig=signature),),
    ).to_json()


def open_envelope(data: bytes, key: PublicKey) -> SignedStatement:
    envelope = parse_model(_Envelope, data, "provenance.json")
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
