"""Certificates for the proxy inside a container.

Only containers trust this authority, and they can reach nothing but that proxy, so its key protects nothing.
It is kept in the cache only because making one would slow down each run that downloads nothing.
"""

import datetime
import ipaddress
from contextlib import suppress
from dataclasses import dataclass

from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import write_file

_END = b"-----END CERTIFICATE-----\n"


@dataclass(frozen=True)
class Authority:
    certificate: bytes
    key: bytes

    def issue(self, host: str) -> bytes:
        """A server's certificate for one host, followed by its key."""
        return _certify(host, self.key)


def authority() -> Authority:
    path, stored = cache_dir() / "derived/proxy-authority.pem", b""
    with suppress(OSError):
        stored = path.read_bytes()
    if not stored.endswith(b"KEY-----\n") or _END not in stored:
        write_file(path, stored := _certify(None, None))
    certificate, _, key = stored.partition(_END)
    return Authority(certificate + _END, key)


def _certify(host: str | None, issuer_key: bytes | None) -> bytes:
    """Without a host, the authority's own. Each extension is one that Python 3.13's strict check wants."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def named(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    key = ec.generate_private_key(ec.SECP256R1())
    signer = serialization.load_pem_private_key(issuer_key, None) if issuer_key else key
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    draft = (
        x509.CertificateBuilder()
        .subject_name(named("mlperf proxy" if host else "mlperf proxy authority"))
        .issuer_name(named("mlperf proxy authority"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.datetime(1970, 1, 2, tzinfo=datetime.UTC))
        .not_valid_after(datetime.datetime(9999, 1, 1, tzinfo=datetime.UTC))
        .add_extension(x509.BasicConstraints(ca=not host, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, False, False, False, False, not host, False, False, False), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
    )
    if host:
        name: x509.GeneralName = x509.DNSName(host)
        with suppress(ValueError):
            name = x509.IPAddress(ipaddress.ip_address(host))
        draft = draft.add_extension(x509.SubjectAlternativeName([name]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return draft.sign(signer, hashes.SHA256()).public_bytes(pem) + private
