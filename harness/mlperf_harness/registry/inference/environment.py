"""Choose a draft's dependency file, its extras, the packages that it lacks, and the versions to take."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Spec
from mlperf_harness.registry.git import last_commit_day
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.installed import ActiveEnvironment
from mlperf_harness.registry.inference.known import known
from mlperf_harness.registry.inference.scan import Needs
from mlperf_harness.registry.readers.agreement import conda_name, contradicted, locked_versions
from mlperf_harness.registry.readers.r import PART_OF_R
from mlperf_harness.registry.readers.request import PYTHONS, SHELL, SpecRequest, toml_document
from mlperf_harness.registry.readers.requirements import project_of
from mlperf_harness.registry.specs import read_environment

_R_FILES = ("renv.lock", "DESCRIPTION", "install.R")
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_PYTHON_FILES = (
    *(
        "environment.yml",
        "environment.yaml",
        "conda-lock.yml",
        "pixi.lock",
        "Pipfile",
        "Pipfile.lock",
        "pylock.toml",
    ),
    *("requirements.txt", "env.yml", "env.yaml", "conda.yml", "conda.yaml", "requirements.in"),
    *_BUILD_FILES,
)
"""The best first. A conda file names Python too, and a project's own metadata is looser than its requirements."""
DEPENDENCY_FILES = (*_PYTHON_FILES, *_R_FILES)
_USUAL_FOLDERS = ("binder", ".binder", "requirements", "env", "envs")
_STARTERS = ("make", "R", "Rscript", "jupyter", "papermill", "dvc", "snakemake", "torchrun")
"""Added as soon as a script names them. Any other program may stand in a rule that never runs, and so waits."""


def candidate_files(draft: Draft, needs: Needs, files: Mapping[str, Path]) -> list[str]:
    """The dependency files near the command, the best first."""
    scripts = [name for name in needs.texts if name in files]
    starts = [draft.workdir, *(posixpath.dirname(name) for name in scripts[:3])]
    above = (parent.as_posix() for start in starts for parent in (Path(start), *Path(start).parents))
    is_r = bool(needs.r_packages or {"R", "Rscript"} & needs.programs.keys())
    is_compiled = any(name.endswith(".pyx") and needs.own_modules & set(name.split("/")) for name in files)
    found = []
    for folder in dict.fromkeys([*above, *_USUAL_FOLDERS]):
        is_locked = any((draft.root / folder / name).is_file() for name in ("uv.lock", "poetry.lock"))
        names = [*(_BUILD_FILES if is_locked or is_compiled else ()), *_PYTHON_FILES]
        if is_r:  # a conda file can hold R too
            names = [*names[: len(names) - len(_PYTHON_FILES) + 4], *_R_FILES, *names]
        paths = (posixpath.normpath(f"{folder}/{name}") for name in names)
        found += [path for path in paths if (draft.root / path).is_file()]
    return [path for path in dict.fromkeys(found) if not _only_configures(draft.root / path)]


def _only_configures(path: Path) -> bool:
    """A pyproject.toml or a setup.cfg often holds only the settings of tools."""
    text = path.read_text(errors="replace", encoding="utf-8") if path.suffix in (".toml", ".cfg") else None
    return text is not None and not re.search(
        r"(?m)^(\[(project|tool\.poetry|options)[].]|lock-version)", text
    )


def declared_spec(draft: Draft) -> Spec:
    """What the draft's dependency file asks for."""
    if draft.environment is None:
        return Spec(pythons=PYTHONS)
    request = SpecRequest(draft.root / draft.environment, tuple(draft.extras), code=(draft.root,))
    return next(iter(read_environment(request).specs.values()))


def next_environment(draft: Draft, needs: Needs) -> None:
    """Take the best of the remaining files that can be read, or else the imports. Then add what is plainly missing."""
    while draft.other_environments:
        draft.environment = draft.other_environments.pop(0)
        try:
            spec = declared_spec(draft)
        except InputError as error:
            if not draft.other_environments:
                raise
            draft.guess(f"{draft.environment} is passed over. {error.message.replace(f'{draft.root}/', '')}")
            continue
        beside = f", with the versions in {spec.lock_file}" if spec.lock_file else ""
        draft.guess(f"The packages come from {draft.environment}{beside}.")
        add_extras(draft, (text for module in needs.modules for text in known().for_module(module)))
        break
    else:
        draft.guess("There is no dependency file, so the packages come from what the code imports.")
        add_modules(draft, needs.modules)
    add_starters(draft, needs)


def pass_over_unused(draft: Draft, needs: Needs, error: str) -> bool:
    """Go by the imports, if the last dependency file fails only for conda packages that the code never names.

    Such a file often holds a tool from another channel. The exact versions that it gives are kept.
    """
    found = re.search(r"conda-forge has no (.*)", error)
    names = [re.split(r"\W", text)[0] for text in found[1].split(", no ")] if found else []
    code = "\n".join([*draft.command, *needs.texts.values()]).lower()
    if draft.other_environments or draft.inherited or not (draft.environment and names):
        return False
    if any(name.removeprefix("py") in code or name in ("python", "bioconductor") for name in names):
        return False
    exact = (re.fullmatch(r"([\w.-]+) ?==?(\d+\.\d+\.\d+)", text) for text in declared_spec(draft).conda)
    versions = {project_of(match[1]): match[2] for match in exact if match}
    draft.guess(
        f"{draft.environment} cannot be locked, for want of a package that the code does not name. So the packages"
        f" come from what the code imports. {error}"
    )
    draft.environment, draft.extras = None, []
    draft.conda_versions += [f"python={versions['python']}"] if "python" in versions else []
    add_modules(draft, needs.modules)
    add_starters(draft, needs)
    draft.pip = [f"{text}=={versions[text]}" if text in versions else text for text in draft.pip]
    return True


def add_starters(draft: Draft, needs: Needs) -> None:
    for program, origin in needs.programs.items():
        if program in _STARTERS or origin == "the command":
            add_program(draft, program, f"{origin} runs {program}")
    if "r-base" in draft.conda or "IRkernel" in needs.r_packages:  # so the dependency file lacks them
        add_r_packages(draft, needs.r_packages)


def named_packages(draft: Draft) -> set[str]:
    """The packages that the draft asks for by name, PyPI's and conda's alike."""
    spec = declared_spec(draft)
    conda = (project_of(conda_name(text)) for text in (*spec.conda, *draft.conda))
    return {
        *map(project_of, (*spec.pypi, *draft.pip)),
        *conda,
        *(locked_versions(spec) if spec.pinned else ()),
    }


def add_packages(draft: Draft, why: str, pip: Iterable[str] = (), conda: Iterable[str] = ()) -> bool:
    """Add those that the draft does not yet name. False if there are none."""
    named = named_packages(draft)
    named |= {"torch"} if "pytorch" in named else set()
    pip = [
        _as_in_dockerfile(text, draft.root) for text in dict.fromkeys(pip) if project_of(text) not in named
    ]
    conda = [text for text in dict.fromkeys(conda) if project_of(text) not in named]
    draft.pip += pip
    draft.conda += conda
    if pip or conda:
        draft.guess(f"Added {', '.join([*pip, *conda])}, because {why}.")
    return bool(pip or conda)


def _as_in_dockerfile(requirement: str, root: Path) -> str:
    """A Dockerfile is no dependency file, but it may pin just the package that the dependency file lacks."""
    path = root / "Dockerfile"
    text = path.read_text(errors="replace", encoding="utf-8").replace("\\\n", " ") if path.is_file() else ""
    found = re.search(
        rf"(?im)^[^#\n]*pip3? install.*[ '\"]{re.escape(requirement)}(==\d[\w.]*\w)(?![\w.*+])", text
    )
    return requirement + (found[1] if found else "")


def add_modules(draft: Draft, modules: Mapping[str, str]) -> None:
    by_origin: dict[str, list[str]] = {}
    for module, origin in modules.items():
        by_origin.setdefault(origin, []).extend(known().for_module(module))
        if not known().for_module(module):
            draft.guess(
                f"Nothing is added for {module.partition('.')[0]}, which {origin} imports: it is no package that"
                " mlperf knows. If it is one, name it in a requirements.txt."
            )
    for origin, requirements in by_origin.items():
        add_packages(
            draft, f"{origin} imports {'them' if len(set(requirements)) > 1 else 'it'}", requirements
        )


def add_r_packages(draft: Draft, packages: Mapping[str, str]) -> None:
    by_origin: dict[str, list[str]] = {}
    for package, origin in packages.items():
        if name := known().for_r_package(package):
            by_origin.setdefault(origin, []).append(name)
        elif package not in PART_OF_R:
            draft.guess(
                f"Nothing is added for {package}, which {origin} loads: it is no R package that mlperf knows."
                " If it is one, name it in an install.R."
            )
    for origin, names in by_origin.items():
        add_packages(draft, f"{origin} loads {'them' if names[1:] else 'it'}", conda=names)


def add_program(draft: Draft, program: str, why: str) -> bool:
    conda = [known().programs[program]] if program in known().programs else []
    return add_packages(draft, why, known().python_programs.get(program, ()), conda)


def add_extras(draft: Draft, requirements: Iterable[str]) -> bool:
    """Choose the fewest and smallest of the project's extras that hold these, unless the project always has them."""
    if not (draft.environment or "").endswith("pyproject.toml"):
        return False
    project = toml_document(draft.root / str(draft.environment)).get("project", {})
    extras = {
        name: set(map(project_of, texts)) for name, texts in project.get("optional-dependencies", {}).items()
    }
    held = {
        *map(project_of, project.get("dependencies", ())),
        *(n for e in draft.extras for n in extras.get(e, ())),
    }
    missing, before = set(map(project_of, requirements)) - held, len(draft.extras)
    while useful := [name for name in extras if extras[name] & missing]:
        best = min(useful, key=lambda name: (-len(extras[name] & missing), len(extras[name])))
        draft.extras.append(best)
        draft.guess(f"The extra {best} is installed, for {', '.join(sorted(extras[best] & missing))}.")
        missing -= extras[best]
    return len(draft.extras) > before


def choose_versions(draft: Draft, needs: Needs, active: ActiveEnvironment | None) -> None:
    """Where the files leave versions open, take the active environment's, or else those of the last commit's day."""
    spec = declared_spec(draft)
    spec = spec.replace(pypi=(*spec.pypi, *draft.pip), conda=(*spec.conda, *draft.conda))
    conda = [text for text in spec.conda if conda_name(text) not in (*SHELL, "python", "make")]
    draft.versions, draft.conda_versions = {}, list(_stated_python(draft))
    draft.has_open_versions = bool(draft.pip if spec.lock_file else spec.pypi or spec.sources or conda)
    if not draft.has_open_versions:
        return
    if active and not spec.lock_file and _take_active(draft, spec, needs, active):
        return
    take_commit_day(draft)


def take_commit_day(draft: Draft) -> bool:
    day = last_commit_day(draft.root)
    if day and day < datetime.now(UTC).date():
        draft.as_of = day
        draft.guess(f"Versions that are left open are those of {day}, the day of the last commit.")
    else:
        draft.guess("Versions that are left open are today's.")
    return draft.as_of is not None


def _stated_python(draft: Draft) -> Iterator[str]:
    """A dependency file's reader looks for .python-version by itself."""
    with suppress(OSError):
        found = re.match(r"\s*(3\.\d+)", (draft.root / ".python-version").read_text(errors="replace"))
        if found and draft.environment is None:
            yield f"python={found[1]}"


def _take_active(draft: Draft, spec: Spec, needs: Needs, active: ActiveEnvironment) -> bool:
    """An environment that lacks what the code imports is not the one in which the author ran it."""
    imported = {project_of(text) for module in needs.modules for text in known().for_module(module)}
    imported |= {project_of(module.partition(".")[0]) for module in needs.modules}
    direct = {project_of(text) for text in spec.pypi if ";" not in text}
    conda = [name for name in map(conda_name, spec.conda) if name not in (*SHELL, "python")]
    wanted = (imported & {*direct, *conda}) or direct or (imported if spec.sources else set(conda))
    versions = active.versions([*direct, *imported] if spec.sources else direct)
    if not wanted or not wanted <= {*versions, *active.conda}:
        return False
    if contradicted(spec, {name: (version,) for name, version in versions.items()}):
        return False
    draft.versions = versions
    draft.conda_versions += [f"{name}={active.conda[name]}" for name in conda if name in active.conda]
    if active.python in spec.pythons and not any(_stated_python(draft)):
        draft.conda_versions.append(f"python={active.python}")
    found = versions | active.conda
    shown = ", ".join(f"{name} {found[name]}" for name in sorted(wanted)[:4])
    draft.guess(f"Versions that are left open are those of your active environment, such as {shown}.")
    return True
