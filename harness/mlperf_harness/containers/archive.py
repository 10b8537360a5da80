"""One tar that is both an OCI image layout and a `docker load` archive."""

import hashlib
import json
import tarfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from mlperf_harness.containers.unpacked import layer_size, layer_stream
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.image import Image
from mlperf_harness.host.hashing import hash_stream
from mlperf_harness.host.scratch import replacing, scratch
from mlperf_harness.host.store import LAYERS
from mlperf_harness.host.tar import tar_header

_OCI = "application/vnd.oci.image"
_MANIFEST = f"{_OCI}.manifest.v1+json"


def _blob(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def archive_chunks(images: Sequence[Image], omit: Collection[str] = ()) -> Iterator[bytes]:
    """Yield an archive of some images, with the same bytes every time.

    Shared layers go in once. `omit` names the layers that the receiver already has.
    """
    layers = dict.fromkeys(digest for image in images for digest in image.layers if digest not in omit)
    streams = {digest: layer_stream(digest) for digest in layers}
    blobs: dict[str, bytes] = {}
    listed, for_docker = [], []
    for image in images:
        manifest = _manifest(image)
        digest = f"sha256:{hashlib.sha256(manifest).hexdigest()}"
        blobs |= {_blob(digest): manifest, _blob(image.digest): image.config}
        names = {"io.containerd.image.name": image.tag, "org.opencontainers.image.ref.name": image.tag}
        listed.append({"mediaType": _MANIFEST, "digest": digest, "size": len(manifest), "annotations": names})
        paths = list(map(_blob, image.layers))
        for_docker.append({"Config": _blob(image.digest), "RepoTags": [image.tag], "Layers": paths})
    documents = {
        "oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
        "index.json": json.dumps({"schemaVersion": 2, "manifests": listed}).encode(),
        "manifest.json": json.dumps(for_docker).encode(),
    }
    return _chunks(documents | blobs, streams)


def _manifest(image: Image) -> bytes:
    layers = [
        {
            "mediaType": f"{_OCI}.layer.v1.tar",
            "digest": digest,
            "size": layer_size(digest),
        }
        for digest in image.layers
    ]
    config = {"mediaType": f"{_OCI}.config.v1+json", "digest": image.digest, "size": len(image.config)}
    return json.dumps(
        {"schemaVersion": 2, "mediaType": _MANIFEST, "config": config, "layers": layers}
    ).encode()


def _chunks(documents: dict[str, bytes], streams: dict[str, tuple[int, Iterator[bytes]]]) -> Iterator[bytes]:
    for name, content in documents.items():
        yield tar_header(name, tarfile.REGTYPE, 0o644, len(content)) + content + bytes(-len(content) % 512)
    for digest, (size, chunks) in streams.items():
        yield tar_header(_blob(digest), tarfile.REGTYPE, 0o644, size)
        yield from filter(None, chunks)  # an empty chunk would end an HTTP request
        if padding := -size % 512:
            yield bytes(padding)
    yield bytes(1024)


def export_images(images: Sequence[Image], target: Path) -> None:
    with replacing(target) as draft, draft.open("wb") as file:
        file.writelines(archive_chunks(images))


def import_layer(archive: Path, digest: str) -> bool:
    """Cache the layer with this digest, if the archive holds it. Nothing else of the archive is used."""
    try:
        with tarfile.open(archive, "r:") as tar, scratch() as work:
            entry = next((e for e in tar if e.name == _blob(digest) and e.isreg() and not e.issparse()), None)
            if entry is None or (content := tar.extractfile(entry)) is None:
                return False
            with (work / "layer").open("wb") as draft:
                found = hash_stream(content, draft)
            if f"sha256:{found.sha256}" != digest:
                raise InputError(
                    f"The packaged image's layer is sha256:{found.sha256}, and should be {digest}."
                )
            LAYERS.add(work / "layer", found)
            return True
    except tarfile.TarError as error:
        raise InputError(f"The packaged image is not a tar archive: {error}.") from error
