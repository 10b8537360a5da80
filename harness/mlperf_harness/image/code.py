"""The top layer: one workload's code."""

from collections.abc import Mapping
from pathlib import Path

from mlperf_harness.image.layer import new_layer
from mlperf_harness.image.model import CODE
from mlperf_harness.recipe.model import CodeFile


def write_code_layer(code: Mapping[str, CodeFile], folder: Path) -> str:
    with new_layer() as layer:
        layer.folder(CODE[1:])
        for name in sorted(code):
            with (folder / name).open("rb") as content:
                size = (folder / name).stat().st_size
                layer.file(f"{CODE[1:]}/{name}", content, size, executable=code[name].executable)
    return layer.digest
