"""The certificates and the proxy that every download and both solvers use."""

import hashlib
import os
import re
import ssl
from pathlib import Path
from urllib.request import getproxies

import certifi

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import TEXT_BYTES
from mlperf_harness.host.files import read_bytes
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import write_file

_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
# A Python that was built elsewhere, as conda's and uv's are, may not know where this system keeps them.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_bundles: dict[tuple[str | None, ...], Path] = {}


def certificates() -> Path:
    """One file with every authority that is trusted: the public ones, the system's, and those that a variable names."""
    settings = (str(cache_dir()), *map(os.environ.get, _VARIABLES))
    if settings not in _bundles or not _bundles[settings].exists():
        usual = (certifi.where(), ssl.get_default_verify_paths().openssl_cafile, *_SYSTEM_BUNDLES)
        found = [pem for path in usual if os.access(path, os.R_OK) for pem in _read(Path(path))]
        found += [pem for name in _VARIABLES for pem in _named_by(name)]
        text = b"".join(pem + b"\n" for pem in dict.fromkeys(found))
        _bundles[settings] = cache_dir() / "derived" / f"certificates-{hashlib.sha256(text).hexdigest()}.pem"
        write_file(_bundles[settings], text)
    return _bundles[settings]


def _named_by(variable: str) -> list[bytes]:
    value, is_list = os.environ.get(variable, ""), variable == "SSL_CERT_DIR"
    found = []
    for path in map(Path, filter(None, value.split(":") if is_list else [value])):
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        found += [pem for file in files if os.access(file, os.R_OK) and file.is_file() for pem in _read(file)]
    if value and not found and not is_list:
        raise InputError(
            f"{variable} names {value}, from which no PEM certificate can be read.",
            "Point it at your organisation's certificate in PEM form, or unset it.",
        )
    return found


def _read(path: Path) -> list[bytes]:
    return _CERTIFICATE.findall(read_bytes(path, TEXT_BYTES).replace(b"\r", b""))


def solver_variables() -> dict[str, str]:
    """This process's variables for a solver or git, with our own certificates and proxy in each spelling."""
    ours = {"SSL_CERT_FILE": str(certificates())}
    if any(map(os.environ.get, _VARIABLES)):  # or else git's own settings may know better
        ours["GIT_SSL_CAINFO"] = ours["SSL_CERT_FILE"]
    for scheme, value in getproxies().items():
        ours |= dict.fromkeys((f"{scheme}_proxy", f"{scheme.upper()}_PROXY"), value)
    others = {n: v for n, v in os.environ.items() if n not in _VARIABLES and not n.lower().endswith("_proxy")}
    return others | ours
