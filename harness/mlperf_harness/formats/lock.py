"""A spec, and its lock: every package of an environment on one platform, with no download address."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from mlperf_harness.formats.base import Digest, Hex256, Model, optional, value_digest
from mlperf_harness.formats.datasets import DataFile
from mlperf_harness.formats.recipe import Platform

LAYER_FORMAT = 2
"""The layer format of new locks."""

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!-]*$", max_length=250)]


class Source(Model):
    """A requirement that is an archive, a git commit or a folder, and not a project on an index."""

    marker: str = ""
    extras: tuple[str, ...] = ()
    subfolder: str = "."
    hashes: tuple[str, ...] = ()
    """If there are any, the archive's SHA-256 must be among them."""
    content: str = ""
    """The hash of a local archive or folder, so that changing it makes the lock stale."""
    in_code: str | None = optional(None)
    """Where a folder lies within the workload's code. Its Python files are then imported from there."""
    implied: bool = optional(False)
    """Whether it is the author's own project, which no line asks for. It is left out if it cannot be built."""

    @property
    def is_folder(self) -> bool:
        return self.content.startswith("sha256:")  # an archive's hash has no prefix


class Substitution(Model):
    """One way in which a lock departs from the author's files."""

    asked: str
    used: str | None = None
    """None if it was left out."""
    reason: str


class Spec(Model):
    """What an author's files ask for on one platform."""

    conda: tuple[str, ...] = ()
    pypi: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    sources: dict[str, Source] = {}
    """By address or path."""
    hashes: dict[str, tuple[str, ...]] = {}
    """For some projects, the SHA-256 of each file that may be taken."""

    pinned: tuple[str, ...] = ()
    """A lock file's requirements. They hold even where another package's metadata disagrees."""
    complete: bool = False
    """Whether a lock file lists every package, so that no dependency is looked for."""
    versions: dict[str, tuple[str, ...]] = {}
    """For some projects, the only versions that may be taken if the project is needed."""
    released_by: dict[str, date] = {}
    """For some projects, the last day on which the release may have been published."""
    private: tuple[str, ...] = ()
    """Projects that the author took from an index other than PyPI."""

    lock_file: str = ""
    """The name of the other tool's lock file that was read."""
    pythons: tuple[str, ...] = ()
    """If the files leave Python open, the versions that they allow. `conda` names the first."""
    substitutions: tuple[Substitution, ...] = ()
    """Those that were made in reading the files."""

    @property
    def digest(self) -> str:
        """What lock format 2 added counts only when it is filled, so a format 1 lock keeps its digest."""
        sources = {address: source.model_dump() for address, source in self.sources.items()}
        parts = [sorted(self.conda), sorted(self.pypi), sorted(self.constraints), sources]
        added = {"pinned", "complete", "versions", "released_by", "private"}
        later = self.model_dump(mode="json", include=added, exclude_defaults=True)
        return value_digest([*parts, *filter(None, [self.hashes, later])])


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
    schema_: Literal["mlperf-edu/lock/1", "mlperf-edu/lock/2"] = Field("mlperf-edu/lock/2", alias="schema")
    platform: Platform
    spec: Digest
    """Of the parsed spec that it was resolved from."""
    lock_file: str | None = optional(None)
    """The other tool's lock file that gave its versions."""
    as_of: date | None = optional(None)
    """The day that it was resolved for, if not the day on which it was made."""
    gpu_builds: bool | None = optional(None)
    """Whether torch and the like are GPU builds as asked for, or CPU builds. None if it makes no difference."""
    substitutions: tuple[Substitution, ...] = optional(())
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
        """The layer format that the lock was made for."""
        return max(self.layers, default=1)

    @property
    def layer(self) -> str | None:
        """The digest that its package layer should have."""
        return self.layers.get(self.layer_format)

    @property
    def python(self) -> str:
        """The lock's Python version, such as `3.12`."""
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
