"""The builder of each layer format. A format never changes, so that an old result can be rebuilt."""

import functools
import hashlib
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from mlperf_harness.containers.engine import Engine
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.image import Image
from mlperf_harness.formats.lock import LAYER_FORMAT, Lock
from mlperf_harness.host.home import bundled_dir


class Builder(Protocol):
    """What a format's module offers. Each function caches a layer, and returns its digest."""

    def write_package_layer(self, lock: Lock, wheels: Path | None) -> str: ...

    def write_bytecode_layer(self, lock: Lock, packages: str, engine: Engine) -> str: ...


# By name, because a run whose layers are cached should not pay for importing the archive readers.
_BUILDERS = {1: "package_layer_1", 2: "package_layer_2"}
_FORMAT_2_MODULES = (
    *("containers/package_layer_1.py", "containers/package_layer_2.py", "containers/system.py"),
    *("containers/layers.py", "containers/parts.py", "containers/activation.py"),
    *("formats/image.py", "host/tar.py"),
)
BYTECODE_SCRIPT = "images/launcher/bytecode_2.py"


@functools.cache
def builder_key(layer_format: int) -> str:
    """A part of the name of all that a format's builder caches. It changes whenever the builder's code does.

    Otherwise a cache would hide a change from whoever made it, and only others would get another digest.
    Format 1 keeps its bare number, since under old Pythons only the cache still has an author's bytecode.
    """
    if layer_format == 1:
        return "1"
    harness = Path(__file__).parent.parent
    files = [*(harness / name for name in _FORMAT_2_MODULES), bundled_dir() / BYTECODE_SCRIPT]
    return f"{layer_format}-{hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:16]}"


def require_format(layer_format: int) -> None:
    if layer_format not in _BUILDERS:
        raise InputError(
            f"The recipe uses layer format {layer_format}, which this version cannot build.",
            "Upgrade mlperf-edu-harness.",
        )


def builder(layer_format: int) -> Builder:
    require_format(layer_format)
    return cast(Builder, import_module(f"mlperf_harness.containers.{_BUILDERS[layer_format]}"))


def environment_image(lock: Lock, engine: Engine) -> Image:
    """A new lock's packages with no bytecode and no code, ready to run."""
    from mlperf_harness.containers.activation import activated
    from mlperf_harness.containers.packages import package_layer

    image = activated(Image(lock.platform, (package_layer(lock, None, LAYER_FORMAT),), LAYER_FORMAT), engine)
    engine.load(image)
    return image
