"""Read why a run failed, and change the draft where one of our own rules or a missing package was the cause."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mlperf_harness.commands.sealing.pipeline_runs import widen_stage
from mlperf_harness.execution.advice import missing_programs
from mlperf_harness.formats.limits import KIB
from mlperf_harness.formats.workspace import MOST_PARENTS
from mlperf_harness.registry.code import may_hold_secrets
from mlperf_harness.registry.inference.data import declare_data
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.environment import add_extras, add_packages, add_program
from mlperf_harness.registry.inference.known import known
from mlperf_harness.registry.inference.makefile import recipe_of
from mlperf_harness.registry.inference.project import Project, add_folder_above, levels_above
from mlperf_harness.registry.inference.scan import module_folders
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.results.plan import Plan

_NO_FILE = re.compile(
    r"(?i)no such file|not found|not exist|n't exist|(cannot|could ?n.t|can't|unable to) (open|find|load)|no rule to"
    r"|missing (data|file|input)|no file named|NotFound|is not a (local|valid)|not a directory"
)
_NO_NETWORK = re.compile(r"(?i)name resolution|resolve host|name or service not known|network is unreachable")
_NO_R_PACKAGE = re.compile(
    r"no package called (.*)|packages? (?:is|are) (?:required|missing):? (.*)|install\.packages\((.*)"
    r"|[Pp]ackage (\S+) (?:is )?(?:required|needed)"
)
_QUOTED = re.compile("['\u2018\"]([^'\u2019\"\n]+)['\u2019\"]")  # R writes curly quotes
_DOWNLOADS = re.compile(r"\b(curl|wget|gdown)\b|\b(download|fetch|get_data)\w*\.(py|sh|[rR])\b")
_DATA_FOLDER = re.compile(r"(?i)(^|/)(data(sets?)?|inputs?)(/|$)")
_NEEDED = "the run cannot do without it"
NEVER_DATA = ("may hold secrets", "holds a private key", "environment", "hidden, and not tracked by git")


@dataclass(frozen=True)
class Failure:
    plan: Plan
    message: str
    printed: str
    """The end of both streams."""
    lacked_download: bool = False


def last_words(logs: Path | None) -> str:
    """The end of what a failed run printed, without colours."""
    files = [file for stream in ("stdout", "stderr") for file in logs.glob(f"*.{stream}.log")] if logs else []
    text = "\n".join(file.read_bytes()[-32 * KIB :].decode(errors="replace") for file in files)
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def mend(draft: Draft, project: Project, failure: Failure) -> bool:
    """Make the first change that the failure calls for. False if none does."""
    if widen_stage(draft, failure.message, failure.printed, missing_module(failure.printed)):
        return True
    return any(remedy(draft, project, failure) for remedy in _REMEDIES)


def missing_module(printed: str) -> str | None:
    found = re.findall(r"No module named '?([\w.]+)|Missing optional dependency '([\w.-]+)'", printed)
    return "".join(found[-1]) if found else None


def _old_result(draft: Draft, _: Project, failure: Failure) -> bool:
    """A script that resumes from its own output must first show that it can run without it."""
    found = re.match(
        r"\S+ read (.+?), which was sealed as code.*?(?: It did the same with (.+)\.)?$", failure.message
    )
    names = [found[1], *(found[2] or "").split(", ")] if found else []
    names = [name for name in names if name in failure.plan.recipe.code and name not in draft.deterministic]
    for name in names:
        draft.deterministic.append(name)
        draft.guess(f"{name} is an old result, since the run rewrites it. The run starts without it.")
    return bool(names)


def _module(draft: Draft, project: Project, failure: Failure) -> bool:
    if not (module := missing_module(failure.printed)):
        asked = re.findall(
            r"pip3? install (?:-U |--upgrade )?['\"`]?([A-Za-z][\w.-]*\w)", failure.printed[-4000:]
        )
        return add_packages(draft, "the run asked for it", filter(known().has_project, asked[-1:]))
    top = module.partition(".")[0]
    requirements = known().for_module(module) or ([top] if known().has_project(top) else [])
    if not requirements or top in project.needs.own_modules:
        for folder in module_folders(top, project.code.sources)[:1]:
            if draft.add_import_folder(entry := posixpath.relpath(folder, draft.workdir)):
                draft.guess(f"PYTHONPATH holds `{entry}`, because the run could not import your own {top}.")
                return True
    if add_extras(draft, requirements or [top]):
        return True
    if is_added := add_packages(draft, f"the run could not import {top}", requirements):
        # Each try may take long, so the others come along.
        add_packages(
            draft, "the code imports more that the environment lacks", _absent(project, failure.plan)
        )
    return is_added


def _absent(project: Project, plan: Plan) -> Iterator[str]:
    """The requirements of the code's imports that a plan's lock plainly lacks, under PyPI's name or conda's."""
    locks = filter(None, map(plan.lock, plan.recipe.locks))
    held = " ".join(project_of(package.name) for lock in locks for package in lock.packages)
    for module in project.needs.modules:
        for requirement in known().for_module(module):
            if project_of(requirement).removesuffix("-python-headless") not in held:
                yield requirement


def _r_package(draft: Draft, _: Project, failure: Failure) -> bool:
    lists = _NO_R_PACKAGE.findall(failure.printed)
    names = re.findall(r"[A-Za-z][\w.]*\w", " ".join(map("".join, lists)))
    packages = list(filter(None, map(known().for_r_package, names)))
    return add_packages(draft, "the run could not load it", conda=packages)


def _program(draft: Draft, _: Project, failure: Failure) -> bool:
    programs = missing_programs(failure.printed)
    programs += ["pandoc"] if re.search(r"pandoc.* (is required|not found)", failure.printed) else []
    # The stand-in answers in a repository, and outside one a real git would have nothing to say.
    programs = [program for program in programs if program != "git"]
    programs += ["git"] if re.search(r"no git history, so `git (init|apply|clone)", failure.printed) else []
    return any([add_program(draft, name, f"the run did not find {name}") for name in programs])  # noqa: C419


def _library(draft: Draft, _: Project, failure: Failure) -> bool:
    for name in re.findall(r"\b(lib[\w+-]+)[\d.]*\.so[\d.]*'?: cannot open shared object", failure.printed):
        if name in known().libraries and add_packages(
            draft, f"the run needs {name}", conda=[known().libraries[name]]
        ):
            return True
    return False


def _named_paths(lines: str, draft: Draft) -> list[str]:
    """The paths that some lines may name, from the top of the code. The last comes first."""
    top = "/".join(["/out", *["project"] * draft.parent_folders])
    paths = []
    for word in reversed([*re.findall(r"[\w./+@=-]*[\w/]", lines), *_QUOTED.findall(lines)]):
        if word.startswith("/out/"):
            paths.append(posixpath.relpath(word, top))
        elif word and not word.startswith("/"):
            paths += [posixpath.normpath(posixpath.join(start, word)) for start in (draft.workdir, ".")]
    return list(dict.fromkeys(paths))


def _left_out_file(draft: Draft, project: Project, failure: Failure) -> bool:
    """Declare as data what the run says that it lacks, if the author has it and we left it out."""
    lines = "\n".join(line for line in failure.printed.splitlines()[-60:] if _NO_FILE.search(line))
    if failure.lacked_download:  # a reviewer could fetch that, and not the author's copy
        return False
    for path in _named_paths(lines, draft):
        declared = [declare_data(draft, name, _NEEDED) for name in _left_out_at(path, draft, failure.plan)]
        if any(declared):
            return True
    # Many loaders name no file at all. The code then shows which model they were given.
    if missing_module(failure.printed) or not re.search(r"(?i)model|checkpoint|weights", lines):
        return False
    sources = "\n".join(project.needs.texts.values())
    spelled = (name for name in failure.plan.left_out_models if posixpath.basename(name) in sources)
    return any(declare_data(draft, name, _NEEDED) for name in spelled)


def _left_out_at(path: str, draft: Draft, plan: Plan) -> list[str]:
    """What the author has at a path and a run does not: that file or folder itself, or the models in it."""
    if not path.strip("./") or not os.path.exists(draft.root / path) or path in plan.recipe.code:  # noqa: PTH110
        return []
    if levels := levels_above(path, "."):
        is_around = draft.root.is_relative_to((draft.root / path).resolve())
        return [] if is_around or levels > MOST_PARENTS or may_hold_secrets(path) else [path]
    for name, reason in plan.left_out.items():
        if f"{path}/".startswith(f"{name}/"):
            return [] if reason in NEVER_DATA or may_hold_secrets(path) else [path]
    return [name for name in plan.left_out_models if name.startswith(f"{path}/")]


def _ignored_data(draft: Draft, project: Project, failure: Failure) -> bool:
    """A script that lists an empty folder fails in some other way, and names no file."""
    if failure.lacked_download or missing_module(failure.printed) or "exit code" not in failure.message:
        return False
    sources = "\n".join(project.needs.texts.values())
    ignored = [name for name, reason in failure.plan.left_out.items() if reason == "ignored by git"]
    for name in (*ignored, *draft.folders):
        is_data = (draft.root / name).is_dir() and _DATA_FOLDER.search(name)
        is_spelled = re.search(rf"(?<![\w-]){re.escape(posixpath.basename(name))}[/'\"]", sources)
        why = "the code names it, and the run failed without it"
        if is_data and is_spelled and any((draft.root / name).iterdir()) and declare_data(draft, name, why):
            return True
    return False


def _folder_above(draft: Draft, _: Project, failure: Failure) -> bool:
    lines = "\n".join(
        re.findall(r".*(?:Read-only file system|Permission denied|No such file).*", failure.printed)
    )
    # With no folder above the code, `..` is the image's root.
    in_root = re.findall(r"Read-only file system: '(/(?!out\b|opt\b|inputs\b|home\b)[\w.-]+)'", lines)
    for path in [*_named_paths(lines, draft), *(f"..{path}" for path in in_root if not draft.parent_folders)]:
        if add_folder_above(draft, path):
            draft.guess(f"The run writes to {path}, so it gets empty folders above the project.")
            return True
    return False


def _download_rule(draft: Draft, project: Project, failure: Failure) -> bool:
    """Make remakes every sealed target. One whose rule only failed for want of a network is data."""
    if not (failure.lacked_download or _NO_NETWORK.search(failure.printed)):
        return False
    for target in re.findall(r"make(?:\[\d+])?: \*\*\* \[(?:[^]]*?: )?([^]]+?)/?]", failure.printed):
        name = posixpath.normpath(posixpath.join(draft.workdir, target))
        # A rule that trains may download too, and its committed result must not stand in for it.
        rules = (recipe_of(text, target) for text in project.needs.texts.values())
        if name in failure.plan.recipe.code and any(map(_DOWNLOADS.search, rules)):
            return declare_data(draft, name, "its rule in the Makefile downloads it, and you have it already")
    return False


_REMEDIES: tuple[Callable[[Draft, Project, Failure], bool], ...] = (
    _old_result,
    _download_rule,
    _module,
    _r_package,
    _library,
    _program,
    _left_out_file,
    _folder_above,
    _ignored_data,
)
