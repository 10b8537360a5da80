"""`key show`, `key trust` and `key cluster`."""

from pathlib import Path

from mlperf_harness.commands.arguments import (
    AnyPath,
    as_path,
    chosen_key,
    verb,
)
from mlperf_harness.execution.cluster import require_dask
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.home import config_dir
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


class ClusterKey(Model):
    path: Path
    """What DASK_CONFIG should name on every machine."""
    created: bool
    """False if the file was there already, and is left as it was."""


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


@verb
def key_cluster(path: AnyPath | None = None) -> ClusterKey:
    """Make the certificate that puts a Dask cluster behind mutual TLS, as one file of Dask's configuration."""
    require_dask()
    from mlperf_harness.execution.cluster.security import is_configuration, write_configuration

    target = as_path(path).absolute() if path else config_dir() / "cluster.yaml"
    if target.suffix not in (".yaml", ".yml"):
        raise InputError(f"{target} is no name for a file of Dask's configuration.", "End it with .yaml.")
    if created := not target.exists():
        write_configuration(target)
    elif not is_configuration(target):
        raise InputError(f"{target} exists, and holds no cluster's certificate.", "Name another file.")
    return ClusterKey(path=target, created=created)
