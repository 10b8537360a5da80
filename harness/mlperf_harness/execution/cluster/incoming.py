"""Take in what a worker says and sends, believing only what can be checked here."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mlperf_harness.containers.layers import write_code_layer
from mlperf_harness.execution.build import recipe_lock
from mlperf_harness.execution.cluster.messages import CHUNK_BYTES, Reply
from mlperf_harness.formats import limits
from mlperf_harness.formats.base import parse_model
from mlperf_harness.formats.errors import CheckError, InputError, MachineError
from mlperf_harness.formats.image import ExistingImage, Image
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import ImageRecord, Observation
from mlperf_harness.host.console import human_bytes

Read = Callable[[str, int, int], object]
"""Asks the worker for a part of a file: its name, an offset and a count."""


def parse_reply(data: bytes) -> Reply:
    if len(data) > limits.JSON_BYTES:
        raise CheckError(f"its reply is larger than the limit of {human_bytes(limits.JSON_BYTES)}.")
    try:
        reply = parse_model(Reply, data, "its reply")
    except InputError as error:
        raise CheckError(error.message) from error
    if not (reply.wanted or reply.failure or reply.seen):
        raise CheckError("its reply is empty.")
    return reply


def take_files(reply: Reply, recipe: Recipe, read: Read, work: Path) -> None:
    """Copy the files that a worker names in its reply into `work`, and check their hashes.

    It takes only outputs, logs and labels: the recipe's folder is written from the submitter's own files.
    """
    homes = ("run/outputs/", "run/logs/", *(f"labels/{item.id}/" for item in recipe.inputs if item.prepare))
    if stray := [name for name in reply.files if not name.startswith(homes)]:
        raise CheckError(f"it sent {stray[0]!r}, which is no output, log or label.")
    containers, size = len(recipe.steps) + len(recipe.inputs), sum(f.bytes for f in reply.files.values())
    if len(reply.files) > containers * (limits.OUTPUT_FILES + 4):
        raise CheckError(f"it sent more than the limit of {limits.OUTPUT_FILES:,} files for each step.")
    if size > containers * (limits.OUTPUT_BYTES + 4 * limits.LOG_BYTES):
        raise CheckError(f"it sent more than the limit of {human_bytes(limits.OUTPUT_BYTES)} for each step.")
    if size > shutil.disk_usage(work).free:
        raise MachineError(
            f"The outputs take {human_bytes(size)}, which the cache's disk cannot hold.",
            "Free some space, or point XDG_CACHE_HOME at a larger disk.",
        )
    (work / "run/outputs").mkdir(parents=True, exist_ok=True)
    for name, held in reply.files.items():
        if any(parent.as_posix() in reply.files for parent in Path(name).parents):
            raise CheckError(f"it sent {name!r} inside another file.")
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256()
        with (work / name).open("xb") as file:
            for offset in range(0, held.bytes, CHUNK_BYTES):
                count = min(CHUNK_BYTES, held.bytes - offset)
                if not isinstance(chunk := read(name, offset, count), bytes) or len(chunk) != count:
                    raise CheckError(f"{name} does not have the size that it stated.")
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != held.sha256:
            raise CheckError(f"{name} does not have the SHA-256 that it stated.")


@dataclass
class Inspector:
    """Holds each worker's account against the recipe, and against the other workers' accounts."""

    _code_layers: dict[str, str] = field(default_factory=dict)
    _bytecode_layers: dict[str, str] = field(default_factory=dict)

    def check(self, recipe: Recipe, folder: Path, seen: Observation) -> None:
        """Raise CheckError unless the steps, data and image that a worker reports are the recipe's.

        `folder` holds the recipe's files, as `write_recipe` copied and checked them.
        """
        if [(step.name, step.host) for step in seen.steps] != [(s.name, seen.host.id) for s in recipe.steps]:
            raise CheckError("the steps that it ran are not the recipe's.")
        used = [(data.id, {file.name: file.sha256 for file in data.files}) for data in seen.datasets]
        if used != [(item.id, item.identity()["files"]) for item in recipe.inputs]:
            raise CheckError("the data that it used is not the recipe's.")
        if recipe.device == "cuda" and not seen.host.accelerators:
            raise CheckError("it names no GPU.")
        if recipe.image:
            expected = ExistingImage(seen.image.platform, recipe.image).digest
        else:
            self._check_layers(recipe, folder, seen.image)
            expected = Image(seen.image.platform, seen.image.layers, recipe.layer_format).digest
        if seen.image.digest != expected:
            raise CheckError(f"its image is {seen.image.digest}, and should be {expected}.")

    def _check_layers(self, recipe: Recipe, folder: Path, image: ImageRecord) -> None:
        if image.platform not in recipe.locks or len(image.layers) != 3:
            raise CheckError("its image was not built from one of the recipe's locks.")
        packages, bytecode, code = image.layers
        if recipe_lock(recipe, folder, image.platform).layers.get(recipe.layer_format) != packages:
            raise CheckError(f"its package layer, {packages}, is not the lock's.")
        if recipe.code_digest not in self._code_layers:
            self._code_layers[recipe.code_digest] = write_code_layer(recipe.code, folder / "code")
        if self._code_layers[recipe.code_digest] != code:
            raise CheckError(f"its code layer, {code}, is not the recipe's code.")
        # Compiling bytecode takes an engine, so this layer can only be compared between workers.
        if (first := self._bytecode_layers.setdefault(packages, bytecode)) != bytecode:
            raise CheckError(f"its bytecode layer is {bytecode}, and another worker's is {first}.")
