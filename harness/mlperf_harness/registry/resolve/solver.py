"""Answer questions about conda-forge's index, one line of JSON each. index.py asks them.

It runs as a program of its own, since py-rattler can abort as Python exits.
"""

import asyncio
import json
import os
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import rattler
from rattler.exceptions import InvalidMatchSpecError, SolverError

# Images bring their own glibc, and run on any kernel that a container engine supports.
_SYSTEM = {"__glibc": "2.34", "__unix": "0", "__linux": "4.18"}
# Portable numerics need AVX2 already. A later level would give builds that some reviewers cannot run.
_PROCESSORS = {"linux-64": "x86_64_v3", "linux-aarch64": "aarch64"}
_CUDA = "12.9"  # more drivers run CUDA 12 than CUDA 13


def _parsed(text: str) -> rattler.MatchSpec:
    # conda reads `name=*=build`, which py-rattler takes only with spaces.
    return rattler.MatchSpec(text.replace("=*=", " * "), strict=False)


def _described(record: rattler.RepoDataRecord) -> dict[str, object]:
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "day": record.timestamp.date().isoformat() if record.timestamp else None,
        "depends": [text.split()[0] for text in record.depends],
        "subdir": record.subdir,
        "file": record.file_name,
        "sha256": (record.sha256 or b"").hex(),
        "bytes": record.size or 0,
    }


def _recently_fetched(cache: Path, seconds: int) -> set[str]:
    """The addresses of the folders whose whole index was just downloaded.

    Many mirrors do not say how long theirs holds, and it would then be downloaded again for every lock.
    """
    found = set()
    for note in cache.glob("*.info.json"):
        with suppress(OSError, ValueError, KeyError):
            index = note.with_name(note.name.replace(".info", ""))
            if 0 <= time.time() - index.stat().st_mtime < seconds:
                found.add(json.loads(note.read_bytes())["url"].rpartition("/")[0])
    return found


class _Index:
    def __init__(self, channel: str, cache: str, recent_seconds: str) -> None:
        self.channel, self._cache = channel, Path(cache)
        self._recent = _recently_fetched(self._cache, int(recent_seconds))
        self._online = rattler.Gateway(self._cache)
        self._offline = rattler.Gateway(
            self._cache, rattler.SourceConfig(sharded_enabled=False, cache_action="force-cache-only")
        )

    def _gateway(self, platform: str) -> rattler.Gateway:
        is_recent = {f"{self.channel}{subdir}" for subdir in (platform, "noarch")} <= self._recent
        return self._offline if is_recent else self._online

    async def _records(
        self, platform: str, specs: list[rattler.MatchSpec]
    ) -> list[list[rattler.RepoDataRecord]]:
        """Those that match each spec, oldest version first."""
        subdirs = [rattler.Subdir(platform), rattler.Subdir("noarch")]
        gateway = self._gateway(platform)
        found = await gateway.query([self.channel], subdirs, specs, recursive=False) if specs else []
        by_name: dict[str, list[rattler.RepoDataRecord]] = {}
        for record in sorted(
            (record for part in found for record in part), key=lambda record: record.version
        ):
            by_name.setdefault(record.name.normalized, []).append(record)
        return [
            [record for record in by_name.get(str(spec.name.normalized), ()) if spec.matches(record)]
            for spec in specs
        ]

    async def parse(self, specs: list[str]) -> object:
        return [
            {
                "text": text,
                "name": spec.name.normalized,
                "version": spec.version or "",
                "build": spec.build or "",
            }
            for text, spec in zip(specs, map(_parsed, specs), strict=True)
        ]

    async def matches(self, platform: str, specs: list[str]) -> object:
        found = await self._records(platform, list(map(_parsed, specs)))
        return [list(map(_described, records)) for records in found]

    async def solve(
        self, platform: str, specs: list[str], as_of: str | None, cuda: bool, fixed: list[str]
    ) -> object:
        system = [
            (name, version, "0") for name, version in (_SYSTEM | ({"__cuda": _CUDA} if cuda else {})).items()
        ]
        pinned = [records[0] for records in await self._records(platform, list(map(_parsed, fixed)))]
        answers = {record.file_name: _described(record) for record in pinned}
        pinned = [rattler.RepoDataRecord(_unconstrained(r), r.file_name, r.url, r.channel) for r in pinned]
        records = await rattler.solve(
            [self.channel],
            list(map(_parsed, [*specs, *fixed])),
            gateway=self._gateway(platform),
            platforms=[rattler.Subdir(platform), "noarch"],
            pinned_packages=pinned,
            virtual_packages=[
                rattler.GenericVirtualPackage(
                    rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
                )
                for name, version, build in [*system, ("__archspec", "1", _PROCESSORS[platform])]
            ],
            exclude_newer=datetime.fromisoformat(f"{as_of}T23:59:59").replace(tzinfo=UTC) if as_of else None,
            timestamp_policy="allow-missing",
        )
        return [answers.get(record.file_name) or _described(record) for record in records]


def _unconstrained(record: rattler.RepoDataRecord) -> rattler.PackageRecord:
    """conda-forge tightens old builds' dependencies afterwards, which can rule out a set that once solved."""
    return rattler.PackageRecord(
        record.name, str(record.version), record.build, record.build_number, record.subdir
    )


async def _serve(index: _Index) -> None:
    for line in sys.stdin:
        question: dict[str, Any] = json.loads(line)
        try:
            answer = {"answer": await getattr(index, question.pop("ask"))(**question)}
        except Exception as error:
            answer = {
                "error": str(error),
                "unsolvable": isinstance(error, SolverError | InvalidMatchSpecError),
            }
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    try:
        asyncio.run(_serve(_Index(*sys.argv[1:])))
    finally:
        os._exit(0)
