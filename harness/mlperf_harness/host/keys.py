"""The user's signing key, and whose signatures count: their own, those in `allowed_signers`, or named ones."""

import datetime
import getpass
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as form

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import MIB
from mlperf_harness.host.console import say
from mlperf_harness.host.files import read_bytes, read_text
from mlperf_harness.host.home import config_dir
from mlperf_harness.host.scratch import cache_lock, flush, scratch, write_file
from mlperf_harness.trust.signatures import (
    PrivateKey,
    PublicKey,
    TrustedSigners,
    key_fingerprint,
    openssh_line,
    parse_public,
)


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


NAMESPACE = "mlperf-edu"
_FIELD = r'(?:[^\s"]|"[^"]*")+'
_KEY_TYPE = r"(?:ssh-|ecdsa-|sk-)\S+"
_ENTRY = re.compile(rf"({_FIELD})\s+(?:(?!{_KEY_TYPE})({_FIELD})\s+)?({_KEY_TYPE})\s+(\S+)(?:\s.*)?")
_OPTION = re.compile(r'(?:[^,"]|"[^"]*")+')


def allowed_signers_path() -> Path:
    return config_dir() / "allowed_signers"


def load_trust(signers: Sequence[str] = (), key: str | None = None) -> TrustedSigners:
    if signers:
        if odd := [s for s in signers if not re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}=?", s)]:
            raise InputError(f"{odd[0]!r} is not a key's fingerprint.", "`mlperf key` prints one: SHA256:...")
        return TrustedSigners(
            {signer.rstrip("="): "the signer you named" for signer in signers}, exclusive=True
        )
    names = read_allowed_signers(allowed_signers_path()) if allowed_signers_path().exists() else {}
    for own in [*([None] if own_key_path().exists() else []), *([key] if key else [])]:
        names[key_fingerprint(signing_key(own).public_key())] = "you"
    return TrustedSigners(names)


def read_allowed_signers(path: Path) -> dict[str, str]:
    return parse_allowed_signers(read_text(path), path, datetime.datetime.now(datetime.UTC))


def parse_allowed_signers(text: str, name: object, now: datetime.datetime) -> dict[str, str]:
    """The keys that may sign results now. Each option is honoured or refused, never passed over.

    Validity is judged by the present, because a result's own date is only its signer's claim.
    """
    names = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        place = f"{name}:{number}"
        if len(line) > 20_000 or not (entry := _ENTRY.fullmatch(line)):
            raise InputError(f"{place} is not of the form: NAME [OPTIONS] ssh-ed25519 KEY.")
        allowed = [_allows(option, place, now) for option in _OPTION.findall(entry[2] or "")]
        if entry[3] == "ssh-ed25519":  # no other kind of key can have signed a result
            fingerprint = key_fingerprint(parse_public(f"{entry[3]} {entry[4]}".encode(), place))
            if all(allowed):
                names[fingerprint] = entry[1].strip('"')
    return names


def _allows(option: str, place: str, now: datetime.datetime) -> bool:
    name, _, value = option.partition("=")
    name, value = name.lower(), value.strip('"')
    if name == "namespaces":
        patterns = [pattern.replace("[", "[[]") for pattern in value.split(",")]
        refused = any(fnmatchcase(NAMESPACE, pattern[1:]) for pattern in patterns if pattern.startswith("!"))
        return not refused and any(fnmatchcase(NAMESPACE, pattern) for pattern in patterns)
    if name == "valid-after":
        return now >= _time(value, place)
    if name == "valid-before":
        return now <= _time(value, place)
    raise InputError(
        f"{place}: the option {name!r} is not supported.", "List each signer's own key, without it."
    )


def _time(text: str, place: str) -> datetime.datetime:
    digits = text.removesuffix("Z")
    try:
        if len(digits) in (8, 12, 14):
            moment = datetime.datetime.strptime(digits.ljust(14, "0"), "%Y%m%d%H%M%S")  # noqa: DTZ007
            return moment.replace(tzinfo=datetime.UTC) if text.endswith("Z") else moment.astimezone()
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{place}: {text!r} is not a time of the form YYYYMMDD[HHMM[SS]][Z].")


def enrol(path: Path, key: PublicKey, name: str) -> bool:
    """Add a key to an `allowed_signers` file. False if the file already allows it."""
    if not re.fullmatch(r'[^"\x00-\x1f\x7f-\x9f\u2028\u2029]+', name):
        raise InputError(
            f"{name!r} cannot be a signer's name: it is empty, or holds a quote or a line break."
        )
    with cache_lock("allowed-signers", "editing the trusted signers"):
        if path.exists() and key_fingerprint(key) in read_allowed_signers(path):
            return False
        lines = read_text(path).splitlines() if path.exists() else []
        principal = name if re.fullmatch(r"[\w@.+-]+", name) else f'"{name}"'
        write_file(
            path.resolve(),
            "\n".join([*lines, f'{principal} namespaces="{NAMESPACE}" {openssh_line(key)}', ""]),
        )
    return True
