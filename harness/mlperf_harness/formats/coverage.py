"""Which segments of a run several reviewers replayed, as `report --review` gives it."""

from pydantic import computed_field

from mlperf_harness.formats.base import Digest, Model
from mlperf_harness.formats.report import NOTICE


class Review(Model):
    """What one key's statements say about one chain of segments."""

    signer: str
    trusted_as: str | None
    is_author: bool
    """If so, none of it counts."""
    equal: tuple[int, ...]
    differing: tuple[int, ...]
    excused: dict[str, tuple[int, ...]] = {}
    """The segments that gave another state, by the reason why that counts against nobody."""
    objections: tuple[str, ...] = ()
    """What else its reruns found wrong, such as a last segment's other outputs or a claim."""


class ChainCoverage(Model):
    workload: str
    statement: Digest
    """The original run's."""
    name: str
    count: int
    reviews: tuple[Review, ...]
    covered: tuple[int, ...]
    """The segments that gave some reviewer the original's state, and none another."""
    disputed: tuple[int, ...]
    """Those that gave some reviewer another state, and the last if what follows from it drew an objection."""
    on_trust: tuple[str, ...] = ()
    """The instances of earlier stages that the chain starts from, unless a reviewer made its inputs again."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def left(self) -> tuple[int, ...]:
        return tuple(sorted(set(range(1, self.count + 1)) - set(self.covered)))


class Coverage(Model):
    notice: str = NOTICE
    chains: tuple[ChainCoverage, ...]
