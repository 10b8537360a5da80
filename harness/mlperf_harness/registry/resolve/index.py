"""conda-forge's index, as the program in solver.py serves it."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from typing import IO, Any, cast

from mlperf_harness.containers.indexes import conda_channel
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import CheckError, MachineError
from mlperf_harness.formats.lock import Package
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.download import shown_url
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.network import solver_variables


class UnsolvableError(CheckError):
    """No set of conda-forge's packages satisfies some specs."""


class CondaSpec(Model):
    text: str
    name: str
    version: str
    """Such as `==1.2.3`, `1.2.*` or `>=1`, or empty."""
    build: str

    @property
    def is_exact(self) -> bool:
        """Whether it names one build."""
        return bool(self.build) and "*" not in self.build

    @property
    def pinned_version(self) -> str:
        """The version, if it names one and not a range."""
        found = re.fullmatch(r"==([^*,|]+)|([^*,|<>=!~]+)\.\*", self.version)
        return (found[1] or found[2]) if found else ""

    @property
    def by_version(self) -> str:
        """The spec without its exact build."""
        return f"{self.name} {self.version}".strip() if self.is_exact else self.text

    @property
    def shown(self) -> str:
        version = self.pinned_version or self.version.strip("*")
        return " ".join(filter(None, [self.name, version, self.build if self.is_exact else ""]))


class Build(Model):
    """One file of conda-forge's."""

    name: str
    version: str
    build: str
    day: date | None
    depends: tuple[str, ...]
    """The names of the packages that it needs."""
    subdir: str
    file: str
    sha256: str
    bytes: int

    @property
    def spec(self) -> str:
        return f"{self.name}=={self.version}={self.build}"

    @property
    def package(self) -> Package:
        fields = self.model_dump(include={"name", "version", "subdir", "file", "sha256", "bytes"})
        return Package(origin="conda-forge", **fields)


@dataclass(frozen=True)
class CondaIndex:
    _questions: IO[str]
    _answers: IO[str]
    _replies: dict[str, str] = field(default_factory=dict)
    """By question. Each new try at a lock asks most of the last one's again."""

    def parse(self, specs: Sequence[str]) -> list[CondaSpec]:
        return [CondaSpec(**found) for found in self._ask("parse", specs=specs)]

    def matches(self, specs: Sequence[str], platform: Platform) -> list[list[Build]]:
        """For each spec, the builds that satisfy it, oldest version first."""
        found = self._ask("matches", platform=platform, specs=specs)
        return [[Build(**build) for build in builds] for builds in found]

    def solve(
        self,
        specs: Sequence[str],
        platform: Platform,
        *,
        as_of: date | None = None,
        cuda: bool = False,
        fixed: Sequence[str] = (),
    ) -> list[Build]:
        """Choose the conda builds that satisfy some specs.

        `fixed` are exact builds that are taken without a look at what they depend on.
        """
        found = self._ask("solve", platform=platform, specs=specs, as_of=as_of, cuda=cuda, fixed=fixed)
        return sorted((Build(**build) for build in found), key=lambda build: build.name)

    def _ask(self, ask: str, **question: object) -> Any:
        if (line := json.dumps({"ask": ask, **question}, default=str)) not in self._replies:
            with suppress(BrokenPipeError):
                print(line, file=self._questions, flush=True)
            self._replies[line] = self._answers.readline()
        reply = json.loads(self._replies[line] or '{"error": "the solver stopped."}')
        if reply.get("unsolvable"):
            where = f" for {question['platform']}" if "platform" in question else ""
            raise UnsolvableError(f"conda-forge cannot satisfy the spec{where}: {_abridged(reply['error'])}")
        if "answer" not in reply:
            raise MachineError(
                f"conda-forge's index cannot be read: {shown_url(reply['error'])}",
                "Check the network, or set MLPERF_CONDA_CHANNEL.",
            )
        return reply["answer"]


def _abridged(explanation: str) -> str:
    """The solver explains a conflict in up to hundreds of lines, of which the last name its two sides."""
    lines = shown_url(explanation).strip().splitlines()
    return "\n".join(lines if len(lines) <= 20 else [*lines[:10], "...", *lines[-8:]])


@contextmanager
def conda_index(*, newest: bool = False) -> Iterator[CondaIndex]:
    """Unless `newest`, an index that was downloaded in the last ten minutes is used again."""
    arguments = [f"{conda_channel()}/", str(cache_dir() / "indexes/conda"), "0" if newest else "600"]
    command = [sys.executable, "-P", "-m", "mlperf_harness.registry.resolve.solver", *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, env=solver_variables()
    ) as solver:
        questions, answers = cast(IO[str], solver.stdin), cast(IO[str], solver.stdout)
        try:
            yield CondaIndex(questions, answers)
        finally:
            solver.kill()
