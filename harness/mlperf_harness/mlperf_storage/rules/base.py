"""What all rules share: the terms under which a tree is judged, and how a rule is declared."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import JsonValue

from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.mlperf_storage.editions import EDITIONS, ROUND_ENDED, Edition, Regime
from mlperf_harness.mlperf_storage.model import Description, Run, System
from mlperf_harness.mlperf_storage.values import listed, text

T = TypeVar("T")

SINCE_2, SINCE_3 = ("2.0", "3.0"), ("3.0",)


@dataclass(frozen=True)
class Terms:
    edition: Edition
    chosen_regime: Regime | None
    host_memory_limit: int | None
    """The bytes to which the reviewer says that each host was held."""
    systems: Mapping[str, System]

    def regime(self, date: datetime | None) -> Regime | None:
        """The regime that applies on a date.

        Only edition 3.0 has regimes, and a run with no date gets the stricter one.
        """
        if not self.edition.has_checker:
            return None
        return self.chosen_regime or ("round" if date and date < ROUND_ENDED else "current")

    def description(self, run: Run) -> Description | None:
        system = self.systems.get(run.place.system or "")
        return system.description if system else None


@dataclass(frozen=True)
class StorageRule(Rule):
    """An id that starts with a digit or a capital is MLCommons'. One in lower case is this checker's own."""

    editions: tuple[str, ...] = tuple(EDITIONS)
    quiet: bool = False
    """Whether it reports a pass only when it is asked for."""

    def decides(self, holds: object, path: str, message: str, /, **values: JsonValue) -> Finding:
        return (self.passes if holds else self.fails)(path, message, **values)

    def breach(
        self, regime: Regime | None, path: str, message: str, remedy: str = "", /, **values: JsonValue
    ) -> Finding:
        """A fault that was let through during the submission round of 3.0, and is an error otherwise."""
        if regime == "round":
            return self.warns(
                path,
                f"{message} Under the round's regime, this only warns.",
                remedy,
                regime=regime,
                **values,
            )
        if regime == "current":
            return self.fails(
                path,
                f"{message} Under the current regime, this is an error.",
                remedy,
                regime=regime,
                **values,
            )
        return self.fails(path, message, remedy, **values)

    def demands(self, path: str, holder: str, wanted: Sequence[str], present: Collection[str]) -> Finding:
        if absent := missing(wanted, present):
            return self.fails(path, f"{holder} lacks {', '.join(absent)}.", missing=[*absent])
        return self.passes(path, f"{holder} holds {', '.join(wanted)}.")

    def refuses(self, path: str, holder: str, unwanted: Sequence[str], allowed: str) -> Finding:
        message = f"{holder} may hold only {allowed}, and not {listed(unwanted)}."
        return self.fails(
            path, message, "Letter case counts. Move anything else out.", unexpected=[*unwanted]
        )


def missing(wanted: Sequence[str], present: Collection[str]) -> list[str]:
    """A wanted name may begin with `*`."""
    return [
        name
        for name in wanted
        if name not in present and not (name[0] == "*" and any(each.endswith(name[1:]) for each in present))
    ]


def others(present: Iterable[str], allowed: Collection[str]) -> list[str]:
    """The visible names that are not allowed, as text."""
    return sorted(text(name) or "" for name in present if name not in allowed and name[0] != ".")


@dataclass(frozen=True)
class Judge(Generic[T]):
    """A function that gives the findings of some rules on one subject, such as a run or a system."""

    rules: tuple[StorageRule, ...]
    findings: Callable[[T, Terms], Iterator[Finding]]


def judges(*rules: StorageRule) -> Callable[[Callable[[T, Terms], Iterator[Finding]]], Judge[T]]:
    return lambda findings: Judge(rules, findings)
