"""The JSON lines that a step prints, as the host keeps them in `logs/<step>.events.jsonl`."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from mlperf_harness.formats.base import Model, optional

MARKER = b'{"mlperf":'


class _Event(Model):
    at: float = 0
    """Seconds from the step's start to the line's arrival. The host sets it, on its own clock."""


class Progress(_Event):
    mlperf: Literal["progress"]
    done: float
    total: float | None = None
    remark: str = ""


class Point(_Event):
    mlperf: Literal["point"]
    series: str
    group: str = ""
    x: float
    y: float


class Weights(_Event):
    mlperf: Literal["weights"]
    step: int
    digest: str = Field(max_length=200)
    processes: int = optional(1, ge=1, le=1000)
    """How many processes' weights the digest covers, as far as a thousand."""


class Begin(_Event):
    mlperf: Literal["begin"]
    span: str


class End(_Event):
    mlperf: Literal["end"]
    span: str
    seconds: float = Field(gt=0)
    items: float = Field(0, ge=0)


class Rank(_Event):
    mlperf: Literal["rank"]
    rank: int = Field(ge=0)


Event = Progress | Point | Weights | Begin | End | Rank
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="mlperf")])


def parse_event(line: bytes) -> Event | None:
    """Parse a line as an event. None if it is not a well-formed one, and so is ordinary log text."""
    try:
        return EVENT.validate_json(line) if line.startswith(MARKER) else None
    except ValidationError:
        return None
