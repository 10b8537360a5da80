"""A spec, and its lock: every package of an environment on one platform, with no download address."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from mlperf_harness.formats.base import Digest, Hex256, Model, value_digest
from mlperf_harness.formats.datasets import DataFile
from mlperf_harness.formats.recipe import Platform

LAYER_FORMAT = 1
"""The layer format of new locks."""

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!-]*$", max_length=250)]


class Source(Model):
    """A requirement that is an archive or a git commit, and not a project on an index."""

    marker: str = ""
    extras: tuple[str, ...] = ()
    subfolder: str = "."
    hashes: tuple[str, ...] = ()
    """If there are any, the archive's SHA-256 must be among them."""
    content: str = ""
    """A local archive's SHA-256, so that replacing the file makes the lock stale."""


class Spec(Model):
    """One platform's wishes."""

    conda: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    sources: dict[str, Source] = {}
    """By address or path."""
    hashes: dict[str, tuple[str, ...]] = {}
    """For some projects, the SHA-256 of each file that may be taken."""

    @property
    def digest(self) -> str:
        sources = {address: source.model_dump() for address, source in self.sources.items()}
        wishes = [sorted(self.conda), sorted(self.pypi), sorted(self.constraints), sources]
        return value_digest([*wishes, self.hashes] if self.hashes else wishes)


class Package(Model):
    name: Name
    version: str
    origin: Literal["conda-forge", "pypi", "built"]
    """A built wheel came from a source distribution or a commit, and is kept beside the lock."""
    subdir: Literal["linux-64", "linux-aarch64", "noarch"] | None = None
    file: Name
    sha256: Hex256
    bytes: int = Field(ge=0)
    built_from: str | None = None


class Lock(Model):
    schema_: Literal["mlperf-edu/lock/1"] = Field("mlperf-edu/lock/1", alias="schema")
    platform: Platform
    spec: Digest
    """Of the parsed spec that it was resolved from."""
    layers: dict[int, Digest] = {}
    """The digest of the package layer, under each layer format."""
    layer_bytes: int = 0
    packages: tuple[Package, ...] = Field(min_length=1, max_length=5000)

    @property
    def digest(self) -> str:
        """Covers all that the package layer is made from."""
        pins = [[p.name, p.version, p.origin, p.file, p.sha256] for p in self.packages]
        return value_digest([self.platform, pins])

    @property
    def layer_format(self) -> int:
        """The one that the lock was made for."""
        return max(self.layers, default=1)

    @property
    def layer(self) -> str | None:
        """The digest that its package layer should have."""
        return self.layers.get(self.layer_format)

    @property
    def python(self) -> str:
        """Such as `3.12`."""
        versions = [p.version for p in self.packages if p.name == "python" and p.origin == "conda-forge"]
        return ".".join(versions[0].split(".")[:2]) if versions else "3"


class DataLock(Model):
    """The hashes of a dataset that its registry names by path, address or model revision."""

    schema_: Literal["mlperf-edu/data-lock/1"] = Field("mlperf-edu/data-lock/1", alias="schema")
    origin: str
    commit: str | None = None
    single_file: bool = False
    files: tuple[DataFile, ...]
    blake3: dict[str, Hex256] = {}
    """By file name. It shows quickly whether a local file has changed since it was pinned."""
