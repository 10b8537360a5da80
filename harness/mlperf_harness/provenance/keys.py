"""Ed25519 keys, and their OpenSSH-style fingerprints."""

import base64
import getpass
import hashlib
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from mlperf_harness.console import say
from mlperf_harness.errors import InputError
from mlperf_harness.files.documents import read_bytes
from mlperf_harness.files.scratch import flush, scratch
from mlperf_harness.home import config_dir
from mlperf_harness.limits import MIB

PrivateKey = Ed25519PrivateKey
PublicKey = Ed25519PublicKey


def own_key_path() -> Path:
    return config_dir() / "signing-key.pem"


def signing_key(given: str | None) -> PrivateKey:
    """The given key (a path, or the key's own text), or else the user's, which is made on first use."""
    if given and "PRIVATE KEY" in given:
        return _parse_private(given.encode(), "The key in MLPERF_KEY")
    if given and not os.path.isfile(given):  # noqa: PTH113 - Path raises on a name that is too long
        # What was given may be a mangled secret, so only a short, path-like value is repeated.
        harmless = len(given) < 200 and Path(given).parent.is_dir() and len(Path(given).name) < 40
        raise InputError(
            f"The key file {given if harmless else 'given'} does not exist.",
            f"Make one with: ssh-keygen -t ed25519 -N '' -C '' -f {shlex.quote(given) if harmless else 'FILE'}",
        )
    path = Path(given) if given else own_key_path()
    if not path.exists():
        _create(path)
    return _parse_private(read_bytes(path, MIB), str(path))


def _create(path: Path) -> None:
    pem = PrivateKey.generate().private_bytes(
        form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()
    )
    with scratch(path.parent) as folder, suppress(FileExistsError):  # another command got there first
        (folder / "key").touch(mode=0o600)
        (folder / "key").write_bytes(pem)
        flush(folder / "key")
        os.link(folder / "key", path)
        say(f"Made a signing key at {path}.")


def _parse_private(data: bytes, name: str) -> PrivateKey:
    load = form.load_ssh_private_key if b"OPENSSH" in data else form.load_pem_private_key
    try:
        try:
            key = load(data, None)
        except TypeError:
            key = load(data, _passphrase(name))
    except (ValueError, UnsupportedAlgorithm) as error:
        raise InputError(
            f"{name} is not a PEM or OpenSSH private key, or the passphrase is wrong."
        ) from error
    if not isinstance(key, PrivateKey):
        raise InputError(f"{name} is not an Ed25519 key.", "Make one with `ssh-keygen -t ed25519`.")
    return key


def _passphrase(name: str) -> bytes:
    passphrase = os.environ.get("MLPERF_KEY_PASSPHRASE")
    if not passphrase and sys.stdin.isatty():
        passphrase = getpass.getpass(f"Passphrase of {name}: ")
    if not passphrase:
        raise InputError(f"{name} is encrypted.", "Set MLPERF_KEY_PASSPHRASE.")
    return passphrase.encode()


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
