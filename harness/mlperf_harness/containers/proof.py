"""Prove an engine before trusting it, so that a fault of this machine is never taken for a workload's.

A probe container, which needs no download, shows what a container can and cannot do. The proof is kept until the
machine restarts or the engine changes. Whenever a container fails, the probe runs again before the workload is blamed.
"""

import os
import secrets
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pydantic import ValidationError

from mlperf_harness import __version__
from mlperf_harness.containers.engine import Container, ContainerOutcome, Listener
from mlperf_harness.containers.layers import new_layer
from mlperf_harness.formats.base import Model, value_digest
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.image import CODE, ExistingImage, Image
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.formats.report import EngineRecord, Isolation
from mlperf_harness.formats.workloads import Limits
from mlperf_harness.host.console import human_bytes
from mlperf_harness.host.home import bundled_dir, cache_dir
from mlperf_harness.host.nodes import node
from mlperf_harness.host.scratch import scratch, write_file

_LIMITS = Limits(memory=256 * MIB, seconds=120)
_REQUIRED = {
    "reads_inputs": "cannot read its inputs",
    "writes_outputs": "cannot write outputs that belong to you",
    "no_network": "has a network",
    "read_only_inputs": "can write to its inputs",
    "read_only_image": "can write to its image",
    "no_capabilities": "has capabilities",
}


def helper(name: str) -> Path:
    return bundled_dir() / "images/probe" / name


class Sighting(Isolation):
    """What the probe prints."""

    reads_inputs: bool
    writes_outputs: bool
    avx2: bool
    gpu: bool
    memory_bytes: int
    """Of the machine or virtual machine that runs the containers."""


class _Proof(Model):
    subject: str
    way: str
    seen: Sighting


class ProvenEngine(ABC):
    """What all engines share. Each adds `load` and `_run`."""

    record: EngineRecord
    platform: Platform
    identity: str
    """Whatever, besides `record`, makes this another engine than the one that was proved."""
    remedy: str
    gpu_remedy = (
        "Check that a CUDA program runs outside a container, and that this user may open /dev/nvidia*."
    )
    ways: tuple[str, ...] = ("usual",)
    """The ways in which it can start a container. `way` is the first whose probe passes."""
    gpu_ways: tuple[str, ...] = ("devices",)
    """The same for giving a container a GPU."""

    def __init__(self) -> None:
        self.way, self.gpu_way = self.ways[0], self.gpu_ways[0]
        self._seen: dict[Platform, Sighting] = {}
        self._opens_gpu = False
        self._finds_driver: set[Image] = set()

    @abstractmethod
    def load(self, image: Image | ExistingImage) -> None: ...

    @abstractmethod
    def _run(self, container: Container, listener: Listener) -> ContainerOutcome: ...

    def memory_bytes(self) -> int:
        """The most memory that a container could get here, whatever its limit."""
        return self._sighting(self.platform).memory_bytes

    def prove(self, *, afresh: bool = False) -> None:
        # Nodes of a cluster may share the cache, so each keeps a proof of its own.
        note, proof = cache_dir() / "derived" / f"proof-{self.record.name}-{os.getuid()}@{node()}", None
        engine = [self.record.implementation, self.identity]
        subject = value_digest([__version__, psutil.boot_time(), str(cache_dir().resolve()), *engine])
        with suppress(OSError, ValidationError):
            proof = _Proof.model_validate_json(note.read_bytes())
        if afresh or proof is None or proof.subject != subject:
            try:
                seen = self._find_way()
            except MachineError:
                note.unlink(missing_ok=True)
                raise
            proof = _Proof(subject=subject, way=self.way, seen=seen)
            write_file(note, proof.to_json())
        self.way, self._seen[self.platform] = proof.way, proof.seen
        isolation = Isolation(**{name: getattr(proof.seen, name) for name in Isolation.model_fields})
        self.record = self.record.replace(isolation=isolation)

    def _find_way(self) -> Sighting:
        causes = []
        for way in self.ways:
            self.way = way
            try:
                seen = self._probe(self.platform)
            except MachineError as error:
                causes.append(f"does not run: {error.message}")
                continue
            if not (faults := [fault for name, fault in _REQUIRED.items() if not getattr(seen, name)]):
                return seen
            causes.append(f"{' and '.join(faults)}.")
        raise MachineError(f"A probe container under {self.record.implementation} {causes[0]}", self.remedy)

    def _sighting(self, platform: Platform) -> Sighting:
        if self.platform not in self._seen:
            self.prove()
        if platform not in self._seen:
            try:
                self._seen[platform] = self._probe(platform)
            except MachineError as error:
                raise MachineError(
                    f"This machine cannot emulate {platform}.",
                    "Install qemu-user-static with binfmt support, or leave out --platform.",
                ) from error
        return self._seen[platform]

    def require(self, platform: Platform, *, gpu: bool, portable: bool) -> None:
        if not self._sighting(platform).avx2 and portable and platform == "linux-64":
            if platform == self.platform:
                raise MachineError("Portable numerics need a CPU with AVX2.", "Use --numerics native.")
            raise MachineError(
                "Portable numerics need AVX2, which this machine's emulator of x86-64 lacks.",
                "Use QEMU 7.2 or later. In Docker Desktop, turn off Rosetta. Or leave out --platform.",
            )
        if gpu and not self._opens_gpu:
            self._find_gpu_way()

    def _find_gpu_way(self) -> None:
        """An engine may pass over a request for a GPU without a word, so only the probe's word counts."""
        for way in self.gpu_ways:
            self.gpu_way = way
            with suppress(MachineError):
                if self._probe(self.platform, gpu=True).gpu:
                    self._opens_gpu = True
                    return
        raise MachineError(
            f"This machine has a GPU, but a container under {self.record.implementation} cannot open it.",
            self.gpu_remedy,
        )

    def run(self, container: Container, listener: Listener) -> ContainerOutcome:
        if container.gpu:
            self._require_driver(container)
        outcome = self._run(container, listener)
        if outcome.ending == "out of memory" or (outcome.ending == "exited" and outcome.exit_code == 137):
            self._require_memory(container)
        elif outcome.ending == "exited" and outcome.exit_code:
            way = self.way
            self.prove(afresh=True)
            if self.way != way:
                raise MachineError("The engine has changed since it was proved.", "Run the command again.")
        return outcome

    def _require_memory(self, container: Container) -> None:
        """A virtual machine or a batch job may have far less memory than the machine on which it runs."""
        most = self.memory_bytes()
        if most < min(container.limits.memory, 0.9 * psutil.virtual_memory().total):
            raise MachineError(
                f"A step ran out of memory, since containers here get at most {human_bytes(most)}.",
                "Give more memory to Docker's virtual machine, or to the batch job.",
            )

    def _require_driver(self, container: Container) -> None:
        """Have CUDA itself find the GPU, with the step's own image and variables."""
        image = container.image
        self.require(image.platform, gpu=True, portable=False)
        if isinstance(image, Image) and image not in self._finds_driver:  # an existing one may have no Python
            variables = {name: value for name, value in container.variables.items() if name != "LD_PRELOAD"}
            command = ("/opt/env/bin/python", "-IS", "/job/gpus.py")
            with _probe_folder() as folder:
                (folder / "job/gpus.py").write_bytes(helper("gpus.py").read_bytes())
                limits = Limits(seconds=_LIMITS.seconds)
                try:
                    self._output(Container(image, command, variables, "/out", folder, limits, gpu=True))
                except MachineError as error:
                    raise MachineError(
                        f"CUDA finds no GPU inside the container: {error.message}", self.gpu_remedy
                    ) from error
            self._finds_driver.add(image)

    def _probe(self, platform: Platform, *, gpu: bool = False) -> Sighting:
        with new_layer() as layer:
            layer.text(f"{CODE[1:]}/probe", helper(f"probe.{platform}").read_bytes(), executable=True)
        image, name = Image(platform, (layer.digest,)), f"mlperf-{secrets.token_hex(8)}"
        self.load(image)
        with _probe_folder() as folder, socket.socket(socket.AF_UNIX) as outside:
            with suppress(OSError):  # only Linux has abstract sockets, and elsewhere containers run in a VM
                outside.bind(f"\0{name}")
                outside.listen()
            (folder / "inputs/given").touch()
            printed = self._output(
                Container(image, (f"{CODE}/probe", name), {}, "/out", folder, _LIMITS, gpu)
            )
            try:
                seen = Sighting.model_validate_json(printed)
            except ValidationError as error:
                raise MachineError("what it prints does not arrive.") from error
            written = folder / "out/written"
            arrived = written.exists() and written.stat().st_uid == folder.stat().st_uid
            return seen.replace(writes_outputs=arrived)

    def _output(self, container: Container) -> bytes:
        out, err = bytearray(), bytearray()
        listener = Listener(out.extend, err.extend, lambda: len(out) + len(err) > MIB)
        outcome = self._run(container, listener)
        if outcome.exit_code or outcome.ending != "exited":
            cause = " ".join(err[-400:].decode(errors="replace").split()).rstrip(".")
            raise MachineError(f"{cause or f'it {outcome.ending} with code {outcome.exit_code}'}.")
        return bytes(out)


@contextmanager
def _probe_folder() -> Iterator[Path]:
    with scratch() as folder:
        for name in ("job", "inputs", "out"):
            (folder / name).mkdir()
        yield folder
