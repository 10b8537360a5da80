#!/opt/env/bin/python -IS
"""Stand in for `make`, so that a target which was sealed as code is stale and declared data is fresh.

Sealed files all have one date, so make would take a committed model as up to date. `make -B` would also
redo declared data and what this run has already made. So this asks make for its rules, and gives each
sealed target one more prerequisite, which is newer than the sealed files and older than anything made now.
"""

from __future__ import annotations

import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

MAKE = "/opt/env/bin/make"
LISTING = "/job/working-copy.json"
"""The paths of the sealed files and folders, and of the data. Its own date makes it that prerequisite."""


def database(arguments: list[str]) -> str:
    """Make's account of its variables and rules. The first goal stops it before it runs any recipe."""
    goals = "--eval=override MAKECMDGOALS := $(filter-out .mlperf-probe,$(MAKECMDGOALS))"
    probe = [MAKE, "-np", goals, "--eval=.mlperf-probe: ; $(error stop)", ".mlperf-probe", *arguments]
    answer = subprocess.run(
        probe, env={**os.environ, "LC_ALL": "C"}, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    return os.fsdecode(answer.stdout).rpartition("# Make data base, printed on")[2]


def variable(name: str, text: str) -> str:
    return "".join(re.findall(rf"^{name} :?= (.*)", text, re.MULTILINE)[-1:])


def rules(section: str) -> Iterator[tuple[str, list[str]]]:
    """The target and the prerequisites of each rule that has a recipe.

    A rule that only makes a folder is passed over: it computes nothing, and `mkdir` fails the second time.
    """
    for entry in section.split("\n\n"):
        head, _, recipe = entry.partition("\n#  recipe to execute")
        lines = re.findall(r"^([^#\t\n].*?)::?(?: (.*))?$", head, re.MULTILINE)
        commands = re.findall(r"^\t[-@+\s]*(\S.*)", recipe, re.MULTILINE)
        only_folder = commands and all(
            re.fullmatch(r"(mkdir|echo) [^;&|>]*|touch \S+/\.(git)?keep", line) for line in commands
        )
        if recipe and lines and not only_folder:
            yield lines[-1][0], lines[-1][1].partition("|")[0].split()


def fits(name: str, pattern: str, prerequisites: list[str], folder: str, strictly: bool) -> bool:
    """Whether a pattern rule may make a file. Unless asked `strictly`, make can settle the doubt."""
    parent, base = ("", name) if "/" in pattern else (name[: name.rfind("/") + 1], name.rpartition("/")[2])
    start, _, end = pattern.partition("%")
    if not (base.startswith(start) and base.endswith(end) and len(base) > len(start + end)):
        return False
    if not strictly and pattern != "%":
        return True
    stem = base[len(start) : len(base) - len(end)]
    needed = [parent + word.replace("%", stem, 1) if "%" in word else word for word in prerequisites]
    return (bool(needed) or pattern != "%") and all(Path(folder, word).exists() for word in needed)


def targets(text: str, paths: list[str], strictly: bool) -> tuple[list[str], list[str]]:
    """Those of `paths` that explicit rules make, and those that pattern rules may, as make spells them."""
    folder = variable("CURDIR", text)
    implicit, _, explicit = text.partition("\n# Implicit Rules\n")[2].partition("\n# Files\n")
    search = re.findall(r"^(?:VPATH :?=|vpath \S+) (.*)", text, re.MULTILINE)
    homes = [Path(folder, home) for home in ("", *re.findall(r"[^:\s]+", " ".join(search)))]
    known = set(paths)
    # By now make has looked for a way to remake each Makefile, and a catch-all rule would seem to be one.
    makefiles = " ".join(re.findall(r"^MAKEFILE_LIST :?= (.*)", text, re.MULTILINE)).split()
    made = [name for name, needs in rules(explicit) if needs or name not in makefiles]
    named = [name for name in made if any(os.path.normpath(home / name) in known for home in homes)]
    patterns = [(pattern, needs) for words, needs in rules(implicit) for pattern in words.split()]
    # Make goes by spelling, so build//a.json and ../x/a.json need the folder as their pattern writes it.
    starts = {"", *(pattern[: pattern.partition("%")[0].rfind("/") + 1] for pattern, _ in patterns)}
    bases = [(start, os.path.normpath(home / start)) for home in homes for start in starts]
    spellings = known | {
        start + os.path.relpath(path, base)
        for start, base in bases
        for path in paths
        if not start or path.startswith(f"{base}/")
    }
    matched = [
        name
        for name in sorted(spellings.difference(named))
        if any(fits(name, pattern, needs, folder, strictly) for pattern, needs in patterns)
    ]
    return named, matched


def staleness(named: list[str], matched: list[str], version: str) -> str:
    """Makefile text. From make 4.3 on, the added prerequisite stays out of a recipe's $^."""
    prerequisite = LISTING if re.match(r"3|4\.[012]\b", version) else f".EXTRA_PREREQS = {LISTING}"

    def spelled(name: str) -> str:
        return re.sub(r"([ #:%])", r"\\\1", name.replace("$", "$$")).replace("=", "$(mlperf-equals)")

    plain = [name for name in matched if not re.search(r"[;(*?\[|]", name)]  # no rule can spell the others
    lines = [f"{spelled(name)}: {prerequisite}" for name in named + plain]
    lines += [f"{spelled(name)}:" for name in plain]  # so that make accepts one that proves to be a source
    return "\n".join(["mlperf-equals := =", f"{LISTING}: ;", *lines, ".DEFAULT_GOAL :=", ""])


def date_folders(names: list[str], sealed: list[str], text: str) -> None:
    """A folder's own date misleads. `make | tee trained/log` renews it, and overwriting its files does not."""
    for folder in filter(Path.is_dir, (Path(variable("CURDIR", text), name) for name in names)):
        done = Path(f"/tmp/.mlperf-make-folder-{folder.stat().st_ino}")
        if not done.exists():
            done.touch()
            os.utime(folder, (Path(LISTING).stat().st_mtime - 1,) * 2)
        inside = (Path(path) for path in sealed if path.startswith(f"{os.path.normpath(folder)}/"))
        if any(path.is_file() and path.stat().st_mtime > done.stat().st_mtime for path in inside):
            newest = max(path.stat().st_mtime for path in folder.rglob("*") if path.exists())
            os.utime(folder, (newest, newest))


def main(arguments: list[str]) -> None:
    listing, text = json.loads(Path(LISTING).read_bytes()), database(arguments)
    version = variable("MAKE_VERSION", text)
    named, matched = targets(text, listing["sealed"], strictly=False)
    date_folders(named, listing["sealed"], text)
    with tempfile.NamedTemporaryFile(dir="/tmp", prefix=".mlperf-make-", delete=False) as file:
        file.write(os.fsencode(staleness(named, matched, version)))
    # Make hands its options on to any make that it starts, which must read its own file instead.
    os.environ["MLPERF_MAKE_RULES"] = file.name
    fresh = [
        f"--old-file={name}" for names in targets(text, listing["data"], strictly=True) for name in names
    ]
    runpy.run_path("/job/launch.py")["undo_python_startup"]()
    os.execv(MAKE, ["make", "--eval=$(eval $(file <$(MLPERF_MAKE_RULES)))", *fresh, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
