"""The builder of each layer format. A format never changes, so that an old result can be rebuilt."""

from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from mlperf_harness.containers.engine import Engine
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.image import Image
from mlperf_harness.formats.lock import LAYER_FORMAT, Lock


class Builder(Protocol):
    """What a format's module offers. Each function caches a layer, and returns its digest."""

    def write_package_layer(self, lock: Lock, wheels: Path | None) -> str: ...

    def write_bytecode_layer(self, lock: Lock, packages: str, engine: Engine) -> str: ...


# By name, because a run whose layers are cached should not pay for importing the archive readers.
_BUILDERS = {1: "package_layer_1", 2: "package_layer_2"}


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
