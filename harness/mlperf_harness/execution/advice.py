"""Explain a failed step by a rule of the harness: a file left out, Windows line ends or a missing program."""

import posixpath
import re
import shlex

from mlperf_harness.formats.datasets import how_to_declare
from mlperf_harness.results.plan import Plan

_NO_PROGRAM = re.compile(
    r"""(?mx)
      the\ command\ '([\w.+-]+)',\ or\ the\ interpreter     # the launcher
    | (?:^|\s)([\w.+-]+):\ (?:command\ )?not\ found$        # a shell
    | make(?:\[\d+])?:\ ([\w.+-]+):\ (?:No\ such\ file|Command\ not\ found)
    | env:\ .([\w.+-]+).:\ No\ such\ file
    | _execute_child\n(?:.*\n){1,3}?.*No\ such\ file\ or\ directory:\ '([\w.+-]+)'   # Python's subprocess
    """
)
_NO_FILE = re.compile(
    r"(?i)no such file|not found|not exist|cannot open|could not open|no module named|no rule to"
)
_SIGNS_OF_CR = ("\\r", "\r", "^M", "invalid option", "syntax error", "not found")
_HOW_TO_INCLUDE = {
    "ignored by git": "If it is code, track it with `git add -f {quoted}`. If it is data, {declare}",
    "hidden, and not tracked by git": "If the run needs it, track it with `git add {quoted}`.",
    "may hold secrets": "Put the settings that are no secret under the workload's `env`.",
    "declared as an output": "If the run should start from it, take it out of `deterministic`, and {declare}",
    "a link to something that is not sealed": "If the run needs what it points to, {declare}",
}


def missing_programs(printed: str) -> list[str]:
    """The programs that a step's last lines say were not found."""
    return list(dict.fromkeys(next(filter(None, match.groups())) for match in _NO_PROGRAM.finditer(printed)))


def missed_file(plan: Plan, printed: str) -> str | None:
    """The file or folder that was left out of the code, and that a step's last lines say is missing."""
    complaints = "\n".join(line for line in printed.splitlines() if _NO_FILE.search(line))
    start = plan.recipe.workdir or "."
    for name in sorted(plan.left_out, key=len, reverse=True):
        forms = {name, posixpath.relpath(name, start), name.removesuffix(".py").replace("/", ".")}
        if any(re.search(rf"(?<![\w.-]){re.escape(form)}(?![\w-]|\.\w)", complaints) for form in forms):
            return name
    return None


def broken_rule(plan: Plan, printed: str) -> str:
    """Say which of these rules a step met, and what to do. `printed` is its last lines."""
    if script := _with_windows_line_ends(plan, printed):
        return (
            f"{script} has Windows line endings (CRLF), and Linux takes the carriage return for a part of each"
            f" line. Save it with LF line endings: `sed -i 's/\\r$//' {shlex.quote(script)}`. To keep git from"
            " changing them back, put `*.sh text eol=lf` in .gitattributes."
        )
    for program in missing_programs(printed):
        if program == "git" and not plan.recipe.checkout:
            return "git answers in a run only if the code lies in a git repository. Commit the code, and run again."
        if program not in plan.left_out:
            return (
                f"A run has only the programs of its environment, and {program} is not among them. Name the"
                f" package that holds it in the workload, as in `add: {{conda: [{program}]}}`, and run `mlperf lock`."
            )
    if (name := missed_file(plan, printed)) and name not in plan.left_out_models:
        reason = plan.left_out[name]
        remedy = _HOW_TO_INCLUDE.get(reason, "If the run needs it, {declare}")
        filled = remedy.format(quoted=shlex.quote(name), declare=how_to_declare(name))
        return f"{name} was left out of the sealed code ({reason}). {filled}"
    return ""


def _with_windows_line_ends(plan: Plan, printed: str) -> str | None:
    if not any(sign in printed for sign in _SIGNS_OF_CR):
        return None
    commands = [step.command for step in plan.recipe.steps]
    commands += [stage.command for stage in plan.recipe.stages.values()]
    words = " ".join(word for command in commands for word in command)
    for name in plan.recipe.code:
        file = posixpath.basename(name)
        if file in printed or file in words:
            with plan.files[f"code/{name}"].open("rb") as source:
                start = source.read(4096)
            # Python and R read either kind, so there only the first line matters, if the script is run by it.
            is_run = start.startswith(b"#!") and re.search(rf"{re.escape(file)}', or the|env: .*\\r", printed)
            if b"\r\n" in start and (is_run or name.endswith((".sh", ".bash"))):
                return name
    return None
