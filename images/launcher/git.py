#!/opt/env/bin/python -IS
"""Stand in for `git`, so that a program which records its own version gets the sealed commit.

A run has no history: it knows the commit, and whether the tree was clean. Other questions go to the
environment's own git, if it has one. This runs on any Python from 3.7.
"""

from __future__ import annotations

import json
import os
import re
import runpy
import sys
from pathlib import Path

GIT = "/opt/env/bin/git"
CHECKOUT = Path("/job/git/checkout.json")
ASKED = Path("/job/trace/git")
"""A package may leave the commit out only if the run never made this folder."""


def split_options(arguments: list[str]) -> tuple[Path, list[str]]:
    """The folder that git is asked about, and the words from the subcommand on."""
    folder, words = Path.cwd(), list(arguments)
    while words and words[0].startswith("-") and words[0] != "--version":
        option = words.pop(0)
        if option in ("-C", "-c", "--git-dir", "--work-tree") and words:
            value = words.pop(0)
            folder = folder / value if option == "-C" else folder
    return folder.resolve(), words


def rev_parse(words: list[str], commit: str, top: str) -> str | None:
    facts = {"--show-toplevel": top, "--is-inside-work-tree": "true", "--git-dir": "/job/git"}
    lines, shown = [], commit
    for word in words:
        if word.startswith("--short"):
            shown = commit[: int(word.partition("=")[2] or 7)]
        elif word in ("--abbrev-ref", "--symbolic-full-name"):
            shown = "HEAD"
        elif word in facts or word in ("HEAD", "@", "HEAD^{commit}", commit):
            lines.append(facts.get(word, ""))
        elif word not in ("--verify", "-q", "--quiet"):
            return None
    return "".join(f"{line or shown}\n" for line in lines)


def log(words: list[str], commit: str) -> str | None:
    """A format may ask for the hash alone, since a run knows no author, date or message."""
    formats = [word.partition("=")[2] for word in words if word.startswith(("--format=", "--pretty="))]
    text = formats[-1] if formats else "%h" if "--oneline" in words else "commit %H"
    text = "%H" if text == "oneline" else text
    ending = "" if text.startswith("format:") else "\n"
    text = re.sub("^t?format:", "", text).replace("%H", commit).replace("%h", commit[:7]).replace("%n", "\n")
    return None if "%" in text else text + ending


def answer(words: list[str], commit: str, clean: bool, top: str) -> tuple[str | None, int]:
    """What git would print at a detached head, and its exit code. None if a run cannot know."""
    verb, *rest = words or [""]
    dirty = [word.partition("=")[2] or "-dirty" for word in rest if word.startswith("--dirty") and not clean]
    if verb == "rev-parse":
        return rev_parse(rest, commit, top), 0
    if verb == "describe":
        length = next((int(word[9:]) for word in rest if word.startswith("--abbrev=")), 7)
        return commit[: length or None] + "".join(dirty) + "\n", 0
    if verb in ("log", "show"):
        return log(rest, commit), 0
    if verb == "status" and any(re.fullmatch(r"--porcelain.*|--short|-sb?", word) for word in rest):
        return "" if clean else " M .\n", 0
    if verb == "status":
        state = "nothing to commit, working tree clean" if clean else "The working tree has changes."
        return f"HEAD detached at {commit[:7]}\n{state}\n", 0
    if verb in ("diff", "diff-index", "diff-files"):
        differs = not clean and not {"--cached", "--staged"}.intersection(rest)
        text = "The working tree has changes.\n" if differs and "--quiet" not in rest else ""
        return text, int(differs and bool({"--quiet", "--exit-code"}.intersection(rest)))
    if verb == "branch" and set(rest) <= {"--show-current"}:
        return "" if rest else f"* (HEAD detached at {commit[:7]})\n", 0
    return None, 128


def describe_objects(commit: str) -> None:
    """GitPython keeps `git cat-file --batch-check` open, and asks it what kind of object HEAD is."""
    for line in sys.stdin:
        name = line.strip()
        print(f"{commit} commit 0" if name in ("HEAD", commit) else f"{name} missing", flush=True)


def main(arguments: list[str]) -> int:
    checkout = json.loads(CHECKOUT.read_bytes())
    commit, top = checkout["commit"], Path(checkout["top"])
    (folder, words), has_git = split_options(arguments), Path(GIT).exists()
    if words[:1] in (["version"], ["--version"]) and not has_git:
        print("git version 2.0.0")
        return 0
    homes = [home for home in (folder, *folder.parents) if (home / ".git").is_dir()]  # the run made those
    if not homes and any(home in (top, Path("/opt/code")) for home in (folder, *folder.parents)):
        is_batch = words == ["cat-file", "--batch-check"]
        text, code = ("", 0) if is_batch else answer(words, commit, checkout["clean"], str(top))
        if text is not None:
            ASKED.mkdir(exist_ok=True)
            sys.stdout.write(text)
            if is_batch:
                describe_objects(commit)
            return code
    if has_git:
        runpy.run_path("/job/launch.py")["undo_python_startup"]()
        os.execv(GIT, ["git", *arguments])
    print(
        f"mlperf: a run has no git history, so `git {' '.join(words)}` has no answer. In the code's folder it can"
        " ask for the commit, and whether the tree was clean.",
        file=sys.stderr,
    )
    return 128


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
