"""Whose signatures count: the user's own key, an OpenSSH `allowed_signers` file, or named fingerprints."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from mlperf_harness.errors import InputError
from mlperf_harness.files.documents import read_text
from mlperf_harness.files.scratch import cache_lock, write_file
from mlperf_harness.home import config_dir
from mlperf_harness.provenance.keys import (
    PublicKey,
    key_fingerprint,
    openssh_line,
    own_key_path,
    parse_public,
    signing_key,
)

NAMESPACE = "mlperf-edu"
_FIELD = r'(?:[^\s"]|"[^"]*")+'
_KEY_TYPE = r"(?:ssh-|ecdsa-|sk-)\S+"
_ENTRY = re.compile(rf"({_FIELD})\s+(?:(?!{_KEY_TYPE})({_FIELD})\s+)?({_KEY_TYPE})\s+(\S+)(?:\s.*)?")
_OPTION = re.compile(r'(?:[^,"]|"[^"]*")+')


@dataclass(frozen=True)
class Trust:
    names: dict[str, str]
    """By fingerprint."""
    exclusive: bool = False
    """Whether the user named the signers, so that any other is a failure and not merely unknown."""


def allowed_signers_path() -> Path:
    return config_dir() / "allowed_signers"


def load_trust(signers: Sequence[str] = (), key: str | None = None) -> Trust:
    if signers:
        if odd := [s for s in signers if not re.fullmatch(r"SHA256:[A-Za-z0-9+/]{43}=?", s)]:
            raise InputError(f"{odd[0]!r} is not a key's fingerprint.", "`mlperf key` prints one: SHA256:...")
        return Trust({signer.rstrip("="): "the signer you named" for signer in signers}, exclusive=True)
    names = read_allowed_signers(allowed_signers_path()) if allowed_signers_path().exists() else {}
    for own in [*([None] if own_key_path().exists() else []), *([key] if key else [])]:
        names[key_fingerprint(signing_key(own).public_key())] = "you"
    return Trust(names)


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
