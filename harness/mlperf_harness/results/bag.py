"""Write a signed BagIt 1.0 bag as a zip. The same content and key give the same bytes."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from mlperf_harness.formats.base import relative_path
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.statement import (
    ENVELOPE,
    MANIFEST,
    PACKAGE_COMMENT,
    SIGNER,
    FileDigest,
    Kind,
    is_litter,
)
from mlperf_harness.host.console import progress
from mlperf_harness.host.hashing import CHUNK, hash_stream
from mlperf_harness.results.signed_folder import sign_files
from mlperf_harness.trust.signatures import PrivateKey, public_pem

Content = Path | bytes


def write_bag(
    target: Path,
    payload: Mapping[str, Content],
    pages: Mapping[str, bytes],
    kind: Kind,
    key: PrivateKey,
    parameters: Mapping[str, JsonValue],
) -> None:
    """Write a package: a signed zip that holds a BagIt bag.

    The names in `payload` start with `data/`. The statement covers every file but itself.
    """
    with zipfile.ZipFile(target, "w") as archive, progress("Writing the package") as advance:
        archive.comment = PACKAGE_COMMENT
        digests = {}
        for done, name in enumerate(sorted(payload)):
            advance(done, len(payload), "")
            digests[name] = _add(archive, name, payload[name])
        size = sum(digest.bytes for digest in digests.values())
        tags = {
            "bagit.txt": b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n",
            "bag-info.txt": f"Payload-Oxum: {size}.{len(digests)}\n".encode(),
            MANIFEST: _manifest(digests),
            SIGNER: public_pem(key.public_key()),
            **pages,
        }
        tagged = {name: _add(archive, name, content) for name, content in tags.items()}
        tagged[f"tag{MANIFEST}"] = _add(archive, f"tag{MANIFEST}", _manifest(tagged))
        _add(archive, ENVELOPE, sign_files(digests | tagged, kind, key, parameters))


def _manifest(digests: Mapping[str, FileDigest]) -> bytes:
    """With two spaces, which suits both BagIt and `sha256sum -c`. RFC 8493 wants a `%` in a path encoded."""
    lines = (f"{digest.sha256}  {name.replace('%', '%25')}\n" for name, digest in digests.items())
    return "".join(lines).encode()


def _add(archive: zipfile.ZipFile, name: str, content: Content) -> FileDigest:
    try:
        if is_litter(relative_path(name)):
            raise ValueError(f"{name!r} has the name of a file that Finder or Explorer leaves behind")
    except ValueError as error:
        raise InputError(f"This cannot go into a package: {error}.") from error
    entry = zipfile.ZipInfo(name)  # dated 1980
    entry.create_system, entry.external_attr = 3, 0o100644 << 16
    entry.file_size = len(content) if isinstance(content, bytes) else content.stat().st_size
    with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as source:
        sample = source.read(CHUNK)
        # Weights do not shrink, and a large file that shrinks to nothing would look like a zip bomb.
        if len(sample) < CHUNK // 16 or 0.02 < len(zlib.compress(sample, 1)) / len(sample) < 0.85:
            entry.compress_type = zipfile.ZIP_DEFLATED
            entry._compresslevel = 1  # type: ignore[attr-defined]  # public only from Python 3.13
        source.seek(0)
        with archive.open(entry, "w") as member:
            return hash_stream(source, member)
