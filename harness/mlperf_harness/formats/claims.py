"""What a paper claims, as its author declares it and as a report judges it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mlperf_harness.formats.base import Identifier, Model, RelativePath, optional
from mlperf_harness.formats.stages import AS_SPELLED, Axis, AxisValue, Instance, no_such

Statistic = Literal["mean", "std", "median", "min", "max"]
ClaimStatus = Literal["holds", "fails", "unchecked"]

_PRINTED = re.compile(
    r"(?P<number>[-+]?([1-9][0-9]{0,2}(,[0-9]{3}){1,9}|[0-9]{1,30}|(?=\.))(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?)"
    r"\s?(?P<percent>\\?%)?"
)
_MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")


@dataclass(frozen=True)
class PrintedNumber:
    """A number as a paper prints it. Its last digit says how precise it is."""

    digits: Decimal
    is_percent: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        if any(mark in text for mark in ("±", "+-", "+/-", "\\pm")):
            raise ValueError("a claim is one number; give the spread its own claim, with `statistic: std`")
        if not (match := _PRINTED.fullmatch(text.strip().translate(_MINUS_SIGNS))):
            raise ValueError(f"{text[:40]!r} is not a number such as 0.834, 83.4% or 1.2e-3")
        if re.fullmatch(r"[-+]?\d+,\d+", match["number"]):
            raise ValueError(f"the comma in {text!r} may mark thousands or a fraction; write it without one")
        return cls(Decimal(match["number"].replace(",", "")), bool(match["percent"]))

    def scale(self, unit: str) -> int:
        """What a metric's value is multiplied by to print it. A metric whose unit is `%` is a percentage already."""
        return 100 if self.is_percent and unit != "%" else 1


class Claim(Model):
    """A number, a comparison, or a figure or table."""

    at: str = optional("", max_length=200)
    """Its place in the paper, such as `Table 2`."""
    metric: Identifier | None = optional(None)
    of: dict[Axis, AxisValue] = optional({})
    """The `foreach` values of the instances that count. The default is all of the stage's."""
    statistic: Statistic = optional("mean")
    """How their values become one number. `std` is the sample standard deviation."""
    is_: Annotated[str, AS_SPELLED] | None = optional(None, alias="is")
    """The number as the paper prints it. The claim holds if the measured one rounds to those digits."""
    within: Annotated[str, AS_SPELLED] | None = optional(None)
    """In place of rounding, how far the measured number may be from it: `1%` for one percentage point."""
    above: dict[Axis, AxisValue] | None = optional(None)
    """The values in which the instances that should score lower differ from `of`."""
    below: dict[Axis, AxisValue] | None = optional(None)
    """The same, for instances that should score higher."""
    output: RelativePath | None = optional(None)
    """The file of a figure or table."""

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if sum(part is not None for part in (self.is_, self.above, self.below, self.output)) != 1:
            raise ValueError("a claim has one of `is`, `above`, `below` and `output`")
        if self.output and (self.metric or self.of or self.statistic != "mean"):
            raise ValueError("a claim on an `output` has no `metric`, `of` or `statistic`")
        if not (self.output or self.metric):
            raise ValueError("a claim on a number needs `metric`")
        if self.is_ is not None:
            PrintedNumber.parse(self.is_)
        if self.within is not None and (self.is_ is None or PrintedNumber.parse(self.within).digits < 0):
            raise ValueError("`within` goes with `is`, and is not negative")
        return self

    @property
    def sides(self) -> list[dict[str, str]]:
        """The values that choose its instances, and for a comparison those that choose the other side's."""
        other = self.below if self.above is None else self.above
        return [self.of] if other is None else [self.of, self.of | other]


def chosen_metrics(
    claim: Claim, metrics: Mapping[str, str | None], instances: Mapping[str, Instance]
) -> list[list[str]]:
    """The names of the measurements on each side of a claim. Raises ValueError if it names none.

    `metrics` gives the instance that each of a recipe's metrics belongs to.
    """
    assert claim.metric
    named = [owner for name, owner in metrics.items() if name.partition("/")[0] == claim.metric]
    if not named:
        raise ValueError(no_such("metric", claim.metric, {name.partition("/")[0]: 1 for name in metrics}))
    # All of the stage's instances count, so that a recipe cannot leave a bad seed out by dropping its metric.
    stage = instances[named[0]].stage if named[0] and named[0] in instances else None
    members = [instance for instance in instances.values() if instance.stage == stage and instance.is_final]
    sides = [
        [one.qualified(claim.metric) for one in _having(members, values, claim.metric)] or [claim.metric]
        for values in claim.sides
    ]
    if sides[1:] == sides[:1]:
        raise ValueError("it compares some instances with themselves")
    if claim.statistic == "std" and min(map(len, sides)) < 2:
        raise ValueError("a standard deviation needs at least two instances")
    return sides


def _having(instances: Iterable[Instance], values: Mapping[str, str], metric: str) -> list[Instance]:
    found = list(instances)
    for axis, value in values.items():
        if axis not in (axes := found[0].values if found else {}):
            raise ValueError(f"in the `foreach` of {metric}'s stage, {no_such('list', axis, axes)}")
        if value not in (known := {instance.values[axis]: 1 for instance in found}):
            raise ValueError(no_such(axis, value, known))
        found = [instance for instance in found if instance.values[axis] == value]
    return found


def require_plain_distance(claim: Claim, unit: str) -> None:
    """Refuse a distance that allows far more than a reader would take it to.

    Beside `is: 81.5%`, `within: 1` would be a hundred points. Beside `is: 0.002`, `within: 5%` would be 0.05.
    """
    if not (claim.is_ and claim.within):
        return
    printed, distance = PrintedNumber.parse(claim.is_), PrintedNumber.parse(claim.within)
    if printed.scale(unit) > 1 and not distance.is_percent and distance.digits >= Decimal("0.1"):
        raise ValueError(
            f"`within: {claim.within}` would allow {distance.digits * 100:f} percentage points;"
            f" if you mean {claim.within}, write `within: {claim.within}%`"
        )
    if distance.scale(unit) > 1 and not printed.is_percent:
        points = distance.digits / 100
        raise ValueError(
            f"beside `is: {claim.is_}`, `within: {claim.within}` may mean a share of it or percentage points;"
            f" write `within: {(abs(printed.digits) * points).normalize():f}` or `within: {points:f}`"
        )


class ClaimResult(Model):
    """One claim, held to one run."""

    id: Identifier
    at: str = ""
    status: ClaimStatus
    paper: str
    """What the paper says: a number as it is printed, a comparison, or the name of a figure."""
    within: str = optional("")
    value: float | str | None = None
    """The measured number, the difference of a comparison's two sides, or the SHA-256 of a figure."""
    shown: str = ""
    """That value for a reader, in the paper's own notation."""
    reason: str = Field("", max_length=2000)
    """Why it does not hold."""
