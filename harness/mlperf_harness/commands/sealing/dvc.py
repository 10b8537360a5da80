"""Draft a workload of stages for `dvc repro`."""

import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from mlperf_harness.commands.sealing.mending import NEVER_DATA
from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.code import may_hold_secrets
from mlperf_harness.registry.dvc.file import DvcFile, read_dvc
from mlperf_harness.registry.dvc.pipeline import Pipeline, Stage, command_of, inside, moved, pipeline_of
from mlperf_harness.registry.git import repository_top
from mlperf_harness.registry.inference.command import read_command
from mlperf_harness.registry.inference.data import declare_data
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.registry.inference.project import Project, find_project, first_draft, read_project
from mlperf_harness.registry.inference.scan import scan
from mlperf_harness.registry.inference.writing import is_authors

_WITHOUT_EFFECT = ("-f", "--force", "-q", "--quiet", "-v", "--verbose", "--no-commit", "--no-run-cache")
_SCRIPT = re.compile(r"\.(py|sh|[rR])$")


def stands_for_pipeline(folder: Path) -> bool:
    """Whether `seal` with no command means dvc.yaml. Stages that it wrote itself are drawn from that file afresh."""
    declared = folder / "workloads.yaml"
    if not (folder / "dvc.yaml").is_file() or is_authors(declared):
        return False
    return not declared.exists() or "\n    stages:" in declared.read_text(encoding="utf-8")


def pipeline_draft(words: Sequence[str], folder: Path) -> tuple[Project, Draft] | None:
    """None unless the command is `dvc repro` or `dvc exp run`."""
    typed = read_command(words, folder, folder)
    match typed.words:
        case ["dvc", "repro", *arguments] | ["dvc", "exp", "run", *arguments]:
            path, targets = _targets(arguments, folder)
        case _:
            return None
    file = read_dvc(path)
    root = _root(file, path.parent, pipeline_of(file, targets))
    pipeline = pipeline_of(moved(file, path.parent.relative_to(root).as_posix()), targets)
    project = read_project(root, root, _as_one_command(pipeline))
    pipeline.files, pipeline.folders = list(project.code.sources), project.code.folders
    draft = first_draft(project)
    draft.name, draft.pipeline = "pipeline", pipeline
    draft.env, draft.extras, draft.pip = draft.env | typed.env, typed.extras, typed.pip
    draft.guess(
        f"The stages come from {path.relative_to(root)}, and run without DVC: {', '.join(pipeline.stages)}."
    )
    _hide_others_scripts(pipeline, project)
    return project, draft


def _targets(arguments: Sequence[str], folder: Path) -> tuple[Path, list[str]]:
    files, targets = set[Path](), list[str]()
    for word in (word for word in arguments if word not in _WITHOUT_EFFECT):
        if word.startswith("-"):
            raise InputError(
                f"DVC's option {word} has no counterpart among stages.",
                "Name only the stages to seal, and put any settings into params.yaml.",
            )
        match = re.fullmatch(r"(?:((?:.*/)?dvc\.yaml)?(?::|$))?(.*)", word, re.DOTALL)
        assert match
        files.add(Path(os.path.normpath(folder / (match[1] or "dvc.yaml"))))
        targets += filter(None, [match[2]])
    path, *others = files or [folder / "dvc.yaml"]
    if others:
        raise InputError("Those stages lie in several dvc.yaml files.", "Seal one file's stages at a time.")
    if not path.is_file():
        raise InputError(f"{path} does not exist.", "Run `mlperf seal` in the folder that has dvc.yaml.")
    return path, targets


def _script(stage: Stage) -> str:
    """Each distinct line once, since they are only read for the programs and scripts that they name."""
    commands = (command_of(member) for member in stage.members)
    lines = (words[2] if words[:2] == ("bash", "-c") else shlex.join(words) for words in commands)
    return "".join(f"{line}\n" for line in dict.fromkeys(lines))


def _as_one_command(pipeline: Pipeline) -> list[str]:
    return ["bash", "-c", "".join(map(_script, pipeline.stages.values()))]


def _root(file: DvcFile, folder: Path, pipeline: Pipeline) -> Path:
    """The project's folder, or the nearest above it that holds every path of the stages."""
    root = find_project(folder, _as_one_command(pipeline)).root
    marked = (
        above
        for above in folder.parents
        if (above / ".dvc").is_dir() and not Path.home().is_relative_to(above)
    )
    top = repository_top(folder) or next(marked, root)
    for stage in (
        *(member for one in pipeline.stages.values() for member in one.members),
        *pipeline.frozen,
    ):
        for name in (stage.wdir, *stage.outs, *(() if stage.is_frozen else stage.deps)):
            while not Path(os.path.normpath(folder / name)).is_relative_to(root):
                if top not in root.parents or Path.home().is_relative_to(root.parent):
                    raise InputError(
                        f"{stage.place}: {name} lies outside the project.", "Move it into the project."
                    )
                root = root.parent
    return root


def _hide_others_scripts(pipeline: Pipeline, project: Project) -> None:
    """`deps` are seldom complete, since DVC never checks them. So a stage loses only what is plainly another's."""
    files, written = project.code.sources, pipeline.written()
    texts = {
        name: scan(["bash", "-c", _script(stage)], ".", files).texts
        for name, stage in pipeline.stages.items()
    }
    scripts = {
        file for reached in texts.values() for file in reached if file in files and _SCRIPT.search(file)
    }
    own_files = {file for file in files if posixpath.basename(file) in ("dvc.yaml", "dvc.lock")}
    for name, stage in pipeline.stages.items():
        source, deps = (
            "\n".join(texts[name].values()),
            {dep for member in stage.members for dep in member.deps},
        )
        # An import under `try` or `if` is not followed, and might fail without a word.
        imported = {
            "__init__",
            *re.findall(r"\w+", " ".join(re.findall(r".*\b(?:import|source)\w*\b.*", source))),
        }
        stage.hidden = {
            file
            for file in scripts - texts[name].keys() | (set() if re.search(r"\bdvc\b", source) else own_files)
            if not (Path(file).stem in imported or any(inside(file, place) for place in (*deps, *written)))
        }


def declare_inputs(draft: Draft, project: Project) -> None:
    """Make data of what the stages depend on, if it is neither sealed nor written by one of them."""
    assert draft.pipeline
    pipeline, code = draft.pipeline, project.code
    members, written = (
        [one for stage in pipeline.stages.values() for one in stage.members],
        set(pipeline.written()),
    )
    placed = [entry["at"] for entry in draft.datasets.values() if "at" in entry]
    for path, stage in {dep: member for member in members for dep in member.deps}.items():
        if path in written or any(inside(path, place) for place in (*written, *placed)):
            continue
        frozen = next((one for one in pipeline.frozen if any(inside(path, out) for out in one.outs)), None)
        if not ((draft.root / path).exists() or pipeline.writes(path)):
            raise InputError(
                f"{stage.place}: it depends on {path}, which does not exist, and which no stage that runs writes.",
                "If DVC tracks it, fetch it with `dvc pull`, and seal again.",
            )
        why = f"the stage {frozen.name} that writes it is frozen" if frozen else f"{stage.name} depends on it"
        absent = [
            name
            for name, reason in code.left_out.items()
            if reason == "ignored by git" and inside(name, path)
        ]
        is_code = any(inside(name, path) and _SCRIPT.search(name) for name in code.sources)
        is_sealed = path in code.sources or path in code.folders or path == "."
        if frozen or not is_sealed or (absent and not is_code):
            for name in absent if pipeline.writes(path) else [path]:
                reasons = {reason for place, reason in code.left_out.items() if inside(name, place)}
                if reasons.isdisjoint(NEVER_DATA) and not may_hold_secrets(name):
                    declare_data(draft, name, why)
    for path in (path for member in members for path in member.persistent):
        draft.guess(f"{path} has `persist`, but a run starts without it, so that no old result can count.")
