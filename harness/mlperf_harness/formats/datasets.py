"""The schema of `datasets.yaml`: a dossier, and where the bytes come from."""

import datetime
import json
import re
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from mlperf_harness.formats.base import Hex256, Identifier, Model, RelativePath, Since, optional
from mlperf_harness.formats.workspace import WorkingPath

ReleaseStatus = Literal[
    "public-ok-bundled",
    "public-ok-with-attribution",
    "public-ok-fetch-only",
    "restricted-needs-approval",
    "needs-release-decision",
]


def _parsable(url: str) -> str:
    _ = urlsplit(url).port  # raises ValueError
    return url


Url = Annotated[
    str, StringConstraints(pattern=r"^https?://[^\s/@]+/\S+$", max_length=2000), AfterValidator(_parsable)
]
Repository = Annotated[
    str, StringConstraints(pattern=r"^(datasets/)?([A-Za-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*$")
]
Commit = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40}$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def is_dataset_repository(repository: str) -> bool:
    """As in the hub's own addresses, a dataset's name starts with `datasets/`, and a model's has no prefix."""
    return repository.startswith("datasets/")


class Approval(Model):
    """A decision by maintainers that lifts a dataset's release-blocking warning."""

    decision: Literal["approved", "warning-accepted"]
    by: Text
    date: datetime.date
    link: Url


class Dossier(Model):
    """Where a dataset or model comes from, and what may be done with it."""

    kind: Literal["dataset", "model"] = "dataset"
    title: str = ""
    source: str = ""
    attribution: str = ""
    license: str = ""
    license_text: str = ""
    """A notice that the licence wants kept with every copy."""
    license_status: str = ""
    public_release_status: ReleaseStatus | None = None
    fetch_policy: str = ""
    derivation: str = ""
    """How these bytes were cut from the source, if they were."""
    approvals: tuple[Approval, ...] = ()
    redistributable: bool = False
    """An author's declaration, for data that has no release status."""

    @property
    def may_redistribute(self) -> bool:
        if self.public_release_status is None:
            return self.redistributable
        return self.public_release_status in ("public-ok-bundled", "public-ok-with-attribution")

    def dossier(self) -> "Dossier":
        return Dossier(**{name: getattr(self, name) for name in Dossier.model_fields})


class Excerpt(Model):
    """So many characters of UTF-8 text with LF line ends, from the first occurrence of `start`."""

    start: Text
    characters: int = Field(gt=0, le=2**26)


class Source(Model):
    url: Url
    unpack: Literal["gzip", "bzip2", "zip"] | None = None
    member: RelativePath | None = None
    """The file to take from a zip archive."""
    download_bytes: int | None = Field(None, ge=0)

    @property
    def file_name(self) -> str:
        """The upstream file name, under which a mirror keeps it."""
        return unquote(urlsplit(self.url).path).rstrip("/").rpartition("/")[2].replace("\0", "")

    @model_validator(mode="after")
    def _member_goes_with_zip(self) -> Self:
        if (self.unpack == "zip") != (self.member is not None):
            raise ValueError("`unpack: zip` and `member` go together")
        return self


class FolderSummary(Model):
    """What a recipe says of a folder whose files are too many to list."""

    files: int = Field(ge=1)
    models: tuple[RelativePath, ...] = ()
    """The first few files that look like stored models."""


class DataFile(Model):
    """One file as a workload sees it. The hash is of the content: decompressed, or excerpted."""

    name: RelativePath
    sha256: Hex256
    bytes: int = Field(ge=0)
    sources: tuple[Source, ...] = ()
    excerpt: Excerpt | None = None
    folder: Annotated[FolderSummary | None, Since(2)] = optional(None)
    """Set by `mlperf lock` if the hash is that of a whole folder's tar. A workload then sees the folder."""
    requested: Annotated[bool, Since(2)] = optional(False)
    """Set by the harness for a program's own download. Its name is then its whole path in a mirror."""


class Dataset(Dossier):
    """`files` are pinned in the registry. `mlperf lock` pins a `path`, `url` or Hugging Face model."""

    files: tuple[DataFile, ...] = ()
    path: str | None = None
    """A local file or folder. With `files`, the folder that holds them."""
    url: Url | None = None
    public_token: bool = False
    """Whether a token in its addresses is meant for everyone, and so may be signed into runs."""
    huggingface: Repository | None = None
    revision: str | None = None
    include: tuple[str, ...] = ()
    """Wildcards for the files to take from a Hugging Face repository."""
    prepare: str | None = None
    """The Python script that splits it into train/, heldout/ and labels/."""
    at: WorkingPath | None = None
    """Where a `command` workload finds it, from the top of its code. It may start with `../`."""
    writable: bool | None = None
    """Whether a `command` workload gets a copy that it may change. A local `path` of up to 512 MiB does by default."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        origins = [origin for origin in (self.path, self.url, self.huggingface) if origin]
        if len(origins) > 1 or not (origins or self.files):
            raise ValueError("give `files`, or one of `path`, `url` and `huggingface`")
        if bool(self.huggingface) != bool(self.revision):
            raise ValueError("`huggingface` and `revision` go together")
        return self


class DatasetsFile(Model):
    datasets: dict[Identifier, Dataset]


def how_to_declare(path: str) -> str:
    """The end of a sentence that tells an author how to make a local file or folder a dataset."""
    name = "-".join(re.findall(r"[A-Za-z0-9]+", path))[-60:].strip("-")
    name = name if "-" in name and name[0].isalpha() else f"stored-{name}".rstrip("-")  # always text to YAML
    spelled = (
        path if re.fullmatch(r"[A-Za-z_][\w-]*[./][\w./-]*", path) else json.dumps(path, ensure_ascii=False)
    )
    return (
        f"declare it as data: put `{name}: {{path: {spelled}}}` under `datasets:` in datasets.yaml,"
        f" add `datasets: [{name}]` to the workload, and run `mlperf lock`. For a package to carry it, also"
        " give it `redistributable: true` and a `license`."
    )
