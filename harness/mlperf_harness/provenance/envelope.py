"""DSSE envelopes around in-toto statements. Bytes in and values out, with no I/O.

`open_envelope` returns only what the given key signed, parsed from the very bytes that it verified.
The envelope's `keyid` is a hint that anyone can edit, and decides nothing.
"""

import base64
import hashlib
import json
from dataclasses import dataclass
from typing import Literal

from cryptography.exceptions import InvalidSignature
from pydantic import ConfigDict, Field, JsonValue
from pydantic.alias_generators import to_camel

from mlperf_harness.errors import CheckError, InputError
from mlperf_harness.files.documents import parse_model
from mlperf_harness.model import Hex256, Model, RelativePath
from mlperf_harness.provenance.keys import PrivateKey, PublicKey, key_fingerprint

PAYLOAD_TYPE = "application/vnd.in-toto+json"


class _Spec(Model):
    """A structure of DSSE, in-toto or SLSA, all of which tell readers to pass over unknown fields."""

    model_config = ConfigDict(alias_generator=to_camel, extra="ignore")


class Digests(_Spec):
    sha256: Hex256
    blake3: Hex256 = Field(alias="blake3")


class Subject(_Spec):
    name: RelativePath
    digest: Digests


class Dependency(_Spec):
    name: str
    digest: dict[str, str]


class BuildDefinition(_Spec):
    build_type: str
    external_parameters: dict[str, JsonValue] = {}
    internal_parameters: dict[str, JsonValue] = {}
    resolved_dependencies: tuple[Dependency, ...] = ()


class Predicate(_Spec):
    build_definition: BuildDefinition
    run_details: dict[str, JsonValue]


class Statement(_Spec):
    type_: Literal["https://in-toto.io/Statement/v1"] = Field(
        "https://in-toto.io/Statement/v1", alias="_type"
    )
    subject: tuple[Subject, ...] = Field(min_length=1)
    predicate_type: Literal["https://slsa.dev/provenance/v1"] = "https://slsa.dev/provenance/v1"
    predicate: Predicate


class _Signature(_Spec):
    keyid: str = ""
    sig: str


class _Envelope(_Spec):
    payload_type: str
    payload: str
    signatures: tuple[_Signature, ...] = Field(max_length=16)


@dataclass(frozen=True)
class Signed:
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


def open_envelope(data: bytes, key: PublicKey) -> Signed:
    envelope = parse_model(_Envelope, data, "provenance.json")
    if envelope.payload_type != PAYLOAD_TYPE:
        raise InputError(f"provenance.json holds {envelope.payload_type[:80]!r}, not an in-toto statement.")
    payload = _decode(envelope.payload)
    if not any(_verifies(key, _decode(signature.sig), payload) for signature in envelope.signatures):
        raise CheckError("The signature in provenance.json was not made by signer.pem over this statement.")
    statement = parse_model(Statement, payload, "The signed statement")
    if len({subject.name for subject in statement.subject}) < len(statement.subject):
        raise InputError("The signed statement names one file twice.")
    return Signed(statement, f"sha256:{hashlib.sha256(payload).hexdigest()}", key)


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
