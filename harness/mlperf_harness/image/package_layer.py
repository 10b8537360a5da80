"""A lock's package layer: from the cache, or built and checked against the digest that the lock expects."""

from collections.abc import Callable
from pathlib import Path

from mlperf_harness.data.store import LAYERS
from mlperf_harness.errors import CheckError
from mlperf_harness.files.scratch import cache_lock, write_file
from mlperf_harness.home import cache_dir
from mlperf_harness.lock.model import Lock
from mlperf_harness.recipe.model import LAYER_FORMAT


def _note(source: str) -> Path:
    return cache_dir() / "derived" / f"{LAYER_FORMAT}-{source.replace(':', '-')}"


def known_layer(source: str) -> str | None:
    """The cached layer that this machine itself derived from `source`. A lock's claim never counts."""
    digest = _note(source).read_text(errors="replace") if _note(source).is_file() else ""
    return digest if len(digest) == 71 and LAYERS.has(digest.removeprefix("sha256:")) else None


def derived_layer(source: str, derive: Callable[[], str]) -> str:
    with cache_lock(source, "building the same image"):
        if (digest := known_layer(source)) is None:
            digest = derive()
            write_file(_note(source), digest)
        return digest


def package_layer(lock: Lock, wheels: Path | None) -> str:
    def derive() -> str:
        from mlperf_harness.image.environment import write_package_layer

        return write_package_layer(lock, wheels)

    digest = derived_layer(lock.digest, derive)
    if (expected := lock.layers.get(LAYER_FORMAT, digest)) != digest:
        raise CheckError(
            f"The lock's packages give the layer {digest}, but the lock expects {expected}.",
            "The lock was edited. If it is yours, run `mlperf lock --upgrade`.",
        )
    return digest
