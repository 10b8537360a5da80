"""Cut a Makefile down to the rules that some goals need, so that a report's tools are not installed for a model."""

import re
from collections.abc import Sequence

_RULE = re.compile(r"(?m)^([^\t#\n=:][^\n=:]*)::?(?!=)([^\n]*)\n((?:(?:\t.*|[ \t]*)\n)*)")


def needed_part(makefile: str, goals: Sequence[str]) -> str:
    """The variables, and each rule that the goals may lead to. With no goal, make takes the first rule."""
    text = _joined(makefile)
    rules = [rule for rule in _RULE.finditer(text) if not rule[1].startswith(".")]
    if "$(MAKE)" in text or ".DEFAULT_GOAL" in text or not rules:
        return makefile
    wanted, kept = set(goals or rules[0][1].split()[:1]), []
    # Only make can tell what a variable or a pattern stands for.
    while found := [
        r for r in rules if r not in kept and (wanted & {*r[1].split()} or re.search("[$%]", r[1]))
    ]:
        if any("$" in rule[2] for rule in found):
            return makefile
        kept += found
        wanted.update(word for rule in found for word in rule[2].split())
    return _RULE.sub("", text) + "".join(rule[0] for rule in kept) if kept else makefile


def recipe_of(makefile: str, target: str) -> str:
    """The commands of the rule that names a target."""
    return "".join(rule[3] for rule in _RULE.finditer(_joined(makefile)) if target in rule[1].split())


def _joined(makefile: str) -> str:
    return makefile.replace("\r\n", "\n").replace("\\\n", " ") + "\n"
