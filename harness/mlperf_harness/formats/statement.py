"""The signed statement of a folder, and the names of the files that results and packages hold."""

from typing import Literal

from pydantic import ConfigDict, Field, JsonValue
from pydantic.alias_generators import to_camel

from mlperf_harness.formats.base import Hex256, Model, RelativePath

Kind = Literal["run", "package", "reproduction", "evidence", "storage", "stage"]
ENVELOPE, SIGNER, RECIPE = "provenance.json", "signer.pem", "recipe/recipe.json"
DERIVED = ("verification.json", "grade.json")
"""A run folder has them, unsigned. They are recomputed, and never believed."""
RUNS, INPUTS, IMAGES = "data/runs", "data/inputs", "data/images.tar"
"""Where a package keeps its run folders, data files by SHA-256, and images."""

CITATION, PACKAGED_CITATION = "CITATION.cff", "data/CITATION.cff"

MANIFEST = "manifest-sha256.txt"


def build_type(kind: Kind) -> str:
    return f"urn:mlperf-edu:{kind}:1"


def is_litter(name: str) -> bool:
    """What Finder and Explorer add to a folder. It is never unpacked, so nothing can use it."""
    parts = name.split("/")
    return (
        "__MACOSX" in parts
        or parts[-1].startswith("._")
        or parts[-1] in (".DS_Store", "Thumbs.db", "desktop.ini")
    )


UNFINISHED = "unfinished"
"""The folder, among the results, for whatever the runs that did not finish wrote."""
RESULTS_MARKER = ".mlperf-results"
PACKAGE_COMMENT = b"mlperf-edu package"


class FileDigest(Model):
    sha256: Hex256
    blake3: Hex256
    bytes: int


PAYLOAD_TYPE = "application/vnd.in-toto+json"


class _Spec(Model):
    """A structure of DSSE, in-toto or SLSA, all of which tell readers to pass over unknown fields."""

    model_config = ConfigDict(alias_generator=to_camel, extra="ignore")


class Digests(_Spec):
    sha256: Hex256
    blake3: Hex256 = Field(alias="blake3")


class Subject(_Spec):
    name: RelativePath
    digest: Digests


class Dependency(_Spec):
    name: str
    digest: dict[str, str]


class BuildDefinition(_Spec):
    build_type: str
    external_parameters: dict[str, JsonValue] = {}
    internal_parameters: dict[str, JsonValue] = {}
    resolved_dependencies: tuple[Dependency, ...] = ()


class Predicate(_Spec):
    build_definition: BuildDefinition
    run_details: dict[str, JsonValue]


class Statement(_Spec):
    type_: Literal["https://in-toto.io/Statement/v1"] = Field(
        "https://in-toto.io/Statement/v1", alias="_type"
    )
    subject: tuple[Subject, ...] = Field(min_length=1)
    predicate_type: Literal["https://slsa.dev/provenance/v1"] = "https://slsa.dev/provenance/v1"
    predicate: Predicate


class Signature(_Spec):
    keyid: str = ""
    sig: str


class Envelope(_Spec):
    payload_type: str
    payload: str
    signatures: tuple[Signature, ...] = Field(max_length=16)
