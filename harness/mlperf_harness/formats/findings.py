"""Rules, and what they find."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue, computed_field

from mlperf_harness.formats.base import Model

Status = Literal["pass", "warn", "fail", "unchecked"]


class Finding(Model):
    rule: str
    status: Status
    path: str
    message: str
    values: dict[str, JsonValue] = {}
    remedy: str = ""
    blocking: bool = False
    """True for every failure and unchecked rule, and for a warning that blocks a release."""


@dataclass(frozen=True)
class Rule:
    """A statement that a program can check, under an id that never changes."""

    id: str
    summary: str

    def passes(self, path: str, message: str, /, **values: JsonValue) -> Finding:
        return Finding(rule=self.id, status="pass", path=path, message=message, values=values)

    def warns(self, path: str, message: str, remedy: str = "", /, **values: JsonValue) -> Finding:
        return self._found("warn", path, message, remedy, values, blocking=False)

    def blocks(self, path: str, message: str, remedy: str = "", /, **values: JsonValue) -> Finding:
        """A warning that keeps the check from passing."""
        return self._found("warn", path, message, remedy, values, blocking=True)

    def fails(self, path: str, message: str, remedy: str = "", /, **values: JsonValue) -> Finding:
        return self._found("fail", path, message, remedy, values, blocking=True)

    def unchecked(self, path: str, message: str, remedy: str = "", /, **values: JsonValue) -> Finding:
        return self._found("unchecked", path, message, remedy, values, blocking=True)

    def _found(
        self,
        status: Status,
        path: str,
        message: str,
        remedy: str,
        values: dict[str, JsonValue],
        blocking: bool,
    ) -> Finding:
        return Finding(
            rule=self.id,
            status=status,
            path=path,
            message=message,
            remedy=remedy,
            values=values,
            blocking=blocking,
        )


class Check(Model):
    """One checker's answer. A checker may subclass it to add keys to its JSON."""

    title: str
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()
    """What the check proved, and what it did not look at."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """Checking nothing is never a yes."""
        return bool(self.findings) and not any(finding.blocking for finding in self.findings)

    def for_reading(self) -> Sequence[Finding]:
        """The findings that a table or a page shows. A checker may merge those that have one cause."""
        return self.findings
