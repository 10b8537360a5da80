"""What the submitter and a worker say to each other. Both travel as JSON, and name files by hash."""

from typing import Literal

from pydantic import Field

from mlperf_harness.formats.base import Hex256, Model, RelativePath
from mlperf_harness.formats.limits import MIB
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.report import Observation

CHUNK_BYTES = 8 * MIB
"""The most of a file that any process holds at once."""
TAKEN = "taken"
"""A file of this name in a reply's folder tells the errand that the submitter has all the files."""
NO_GPU_WORKER = (
    "--device cuda needs an NVIDIA GPU, and no worker of the scheduler has one.",
    "Start a worker on a machine that has a GPU.",
)


class Order(Model):
    recipe: Recipe
    files: dict[RelativePath, Hex256]
    """Those of the recipe's folder."""
    data: tuple[Hex256, ...]
    """The data files that the submitter can send."""
    image_archives: tuple[Hex256, ...]
    engine: str
    mirrors: tuple[str, ...]
    """Only addresses: a folder of the submitter means nothing on a worker."""
    platform: Platform | None
    salt: str
    labels_only: bool = False


class HeldFile(Model):
    sha256: Hex256
    bytes: int = Field(ge=0)


class Failure(Model):
    exit_code: Literal[1, 2, 3]
    message: str
    remedy: str = ""
    limit: str = ""
    """The limit that a step reached, if that is why it failed."""
    uncertain: bool = False


class Reply(Model):
    """A worker wants files before it can start, or else has failed, or else has seen the run through."""

    wanted: tuple[Hex256, ...] = ()
    failure: Failure | None = None
    seen: Observation | None = None
    folder: str = ""
    """Where the worker holds `files`. The submitter only hands it back."""
    files: dict[RelativePath, HeldFile] = {}
    kept_at: str = ""
    """Where the worker keeps the logs and outputs, unless the submitter says that it has taken them."""
    is_partial: bool = False
    """Whether a failed step's outputs cannot be sent, so that `files` holds only logs."""
