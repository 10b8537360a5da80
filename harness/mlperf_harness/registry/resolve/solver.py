"""Solve conda specs. Run as a program of its own, since py-rattler can abort as Python exits."""

import asyncio
import json
import os
import sys
from pathlib import Path

import rattler
from rattler.exceptions import InvalidMatchSpecError, SolverError

# Images bring their own glibc, and run on any kernel that a container engine supports.
_SYSTEM = {"__glibc": "2.34", "__unix": "0", "__linux": "4.18"}


async def solve(channel: str, cache: str, platform: str, specs: list[str]) -> list[dict[str, object]]:
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _SYSTEM.items()
    ]
    records = await rattler.solve(
        [channel],
        # conda reads `name=*=build`, which py-rattler takes only with spaces.
        [rattler.MatchSpec(spec.replace("=*=", " * "), strict=False) for spec in specs],
        gateway=rattler.Gateway(cache_dir=Path(cache)),
        platforms=[rattler.Subdir(platform), "noarch"],
        virtual_packages=system,
    )
    return [
        {
            "name": record.name.normalized,
            "version": str(record.version),
            "origin": "conda-forge",
            "subdir": record.subdir,
            "file": record.file_name,
            "sha256": (record.sha256 or b"").hex(),
            "bytes": record.size,
        }
        for record in records
    ]


if __name__ == "__main__":
    answer: dict[str, object]
    try:
        answer = {"packages": asyncio.run(solve(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4:]))}
    except Exception as error:
        answer = {"error": str(error), "unsolvable": isinstance(error, SolverError | InvalidMatchSpecError)}
    print(json.dumps(answer), flush=True)
    os._exit(0)
