"""`key show` and `key trust`."""

from pathlib import Path

from mlperf_harness.commands.arguments import (
    AnyPath,
    as_path,
    chosen_key,
    verb,
)
from mlperf_harness.formats.base import Model
from mlperf_harness.host.keys import allowed_signers_path, enrol, load_trust, signing_key
from mlperf_harness.results.verify import keys_at
from mlperf_harness.trust.signatures import key_fingerprint, openssh_line


class TrustedKey(Model):
    fingerprint: str
    name: str


class OwnKey(Model):
    fingerprint: str
    public_key: str
    allowed_signers: Path
    trusted: tuple[TrustedKey, ...]


class EnrolledKey(Model):
    fingerprint: str
    added: bool
    """False if it was trusted already."""


class EnrolledKeys(Model):
    trusted: tuple[EnrolledKey, ...]


@verb
def key_show(*, key: AnyPath | None = None) -> OwnKey:
    """Give your key's fingerprint, which is what you tell reviewers, and the keys that you trust."""
    source = chosen_key(key)
    public = signing_key(source).public_key()
    trusted = load_trust(key=source).names
    return OwnKey(
        fingerprint=key_fingerprint(public),
        public_key=openssh_line(public),
        allowed_signers=allowed_signers_path(),
        trusted=tuple(TrustedKey(fingerprint=signer, name=name) for signer, name in trusted.items()),
    )


@verb
def key_trust(path: AnyPath, *, name: str = "unnamed") -> EnrolledKeys:
    """Trust the signer of a result, or a public key file, from now on. Confirm the fingerprint first."""
    return EnrolledKeys(
        trusted=tuple(
            EnrolledKey(
                fingerprint=key_fingerprint(public), added=enrol(allowed_signers_path(), public, name)
            )
            for public in keys_at(as_path(path))
        )
    )
