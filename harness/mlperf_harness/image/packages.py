"""Get a lock's packages into the cache. Locks hold no addresses, so any mirror serves them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mlperf_harness.console import human_bytes, progress
from mlperf_harness.data.fetch import Place, obtain
from mlperf_harness.data.store import PACKAGES
from mlperf_harness.errors import MachineError, OfflineError
from mlperf_harness.lock.model import Package
from mlperf_harness.registry.datasets import DataFile

_REMEDY = "Check the network, or name a mirror in MLPERF_CONDA_CHANNEL or MLPERF_PYPI_INDEX."


def conda_channel() -> str:
    if mirror := os.environ.get("MLPERF_CONDA_CHANNEL"):
        return mirror.rstrip("/")
    from rattler import Channel

    return Channel("conda-forge").base_url.rstrip("/")


def pypi_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return os.environ.get("MLPERF_PYPI_INDEX") or PYPI_SIMPLE_ENDPOINT


def index_files(project: str) -> dict[str, str]:
    """The address of each file that the index has for a project."""
    import requests
    from pypi_simple import NoSuchProjectError, PyPISimple

    from mlperf_harness.data.download import DownloadError, explain, is_offline, patience, session

    try:
        with PyPISimple(pypi_index(), session=session()) as index:
            page = index.get_project_page(project, timeout=patience())
    except NoSuchProjectError:
        return {}
    except (requests.RequestException, DownloadError, ValueError) as error:
        raise (OfflineError if is_offline(error) else MachineError)(
            f"The package index gave no page for {project}: {explain(error)}.", _REMEDY
        ) from error
    return {file.filename: file.url for file in page.packages}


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
            obtain(PACKAGES, pin, _places(package, channel, wheels), _REMEDY, on_bytes)

        with ThreadPoolExecutor(6) as pool:
            try:
                list(pool.map(fetch, sorted(missing, key=lambda package: -package.bytes)))
            finally:
                stopping = True  # so that Ctrl-C, or one failure, does not wait for the other downloads


def _places(package: Package, channel: str, wheels: Path | None) -> list[Place]:
    if package.origin == "built":
        return [Place(wheels / package.file)] if wheels else []
    if package.origin == "conda-forge":
        return [Place(f"{channel}/{package.subdir}/{package.file}")]
    url = index_files(package.name).get(package.file)
    return [Place(url)] if url else []
