"""Get a lock's packages into the cache, and make their layer. Locks hold no addresses, so any mirror will do."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mlperf_harness.containers.builders import builder, builder_key
from mlperf_harness.containers.indexes import REMEDY, conda_channel, index_files
from mlperf_harness.containers.unpacked import layer_size
from mlperf_harness.formats.datasets import DataFile
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import LAYER_FORMAT, Lock, Package
from mlperf_harness.host.console import human_bytes, progress
from mlperf_harness.host.fetch import Place, obtain
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import cache_lock, write_file
from mlperf_harness.host.store import PACKAGES
from mlperf_harness.host.trim import trim_cache


def fetch_packages(packages: Sequence[Package], wheels: Path | None) -> None:
    """Check every package's hash, and download those that are missing. `wheels` holds the built ones."""
    missing = [package for package in packages if not PACKAGES.checked(package.sha256)]
    if not missing:
        return
    total = sum(package.bytes for package in missing)
    received: dict[str, int] = {}
    stopping = False
    channel = conda_channel()

    with progress(f"Fetching {len(missing)} packages ({human_bytes(total)})") as advance:

        def fetch(package: Package) -> None:
            def on_bytes(count: int) -> None:
                if stopping:
                    raise InterruptedError
                received[package.file] = count
                advance(sum(list(received.values())), total, package.name)

            pin = DataFile(name=package.file, sha256=package.sha256, bytes=package.bytes)
            obtain(PACKAGES, pin, _places(package, channel, wheels), REMEDY, on_bytes)

        with ThreadPoolExecutor(6) as pool:
            try:
                list(pool.map(fetch, sorted(missing, key=lambda package: -package.bytes)))
            finally:
                stopping = True  # so that Ctrl-C, or one failure, does not wait for the other downloads


def _places(package: Package, channel: str, wheels: Path | None) -> list[Place]:
    if package.origin == "built":
        return [Place(wheels / package.file, is_carried=True)] if wheels else []
    if package.origin == "conda-forge":
        return [Place(f"{channel}/{package.subdir}/{package.file}")]
    return [Place(file.url) for file in index_files(package.name) if file.name == package.file]


def _note(source: str, layer_format: int) -> Path:
    return cache_dir() / "derived" / f"{builder_key(layer_format)}-{source.replace(':', '-')}"


def known_layer(source: str, layer_format: int) -> str | None:
    """The cached layer that this machine itself derived from `source`. A lock's claim never counts."""
    note = _note(source, layer_format)
    digest = note.read_text(errors="replace") if note.is_file() else ""
    return digest if len(digest) == 71 and layer_size(digest) else None


def derived_layer(source: str, layer_format: int, derive: Callable[[], str]) -> str:
    with cache_lock(source, "building the same image"):
        if (digest := known_layer(source, layer_format)) is None:
            digest = derive()
            write_file(_note(source, layer_format), digest)
        return digest


def package_layer(lock: Lock, wheels: Path | None, layer_format: int | None = None) -> str:
    """The digest of the lock's package layer, which is now in the cache. By default, in the lock's format."""
    chosen = layer_format or lock.layer_format
    digest = derived_layer(lock.digest, chosen, lambda: builder(chosen).write_package_layer(lock, wheels))
    if (expected := lock.layers.get(chosen, digest)) != digest:
        raise CheckError(
            f"The lock's packages give the layer {digest}, but the lock expects {expected}.",
            "The lock was edited. If it is yours, run `mlperf lock --upgrade`.",
        )
    return digest


def with_layer(lock: Lock, layer_format: int = LAYER_FORMAT) -> Lock:
    """Complete a newly resolved lock with the digest and size of its package layer."""
    digest = package_layer(lock, None, layer_format)
    trim_cache()
    return lock.replace(layers={layer_format: digest}, layer_bytes=layer_size(digest) or 0)
