"""The numbered list that opens `trust` must stay true as rules come and go."""

import importlib
import pkgutil
import re

from mlperf_harness import trust
from mlperf_harness.formats.findings import Rule


def declared_rules():
    modules = [
        importlib.import_module(f"{trust.__name__}.{m.name}") for m in pkgutil.iter_modules(trust.__path__)
    ]
    found = {id(value): value for module in modules for value in vars(module).values()}
    return [value for value in found.values() if isinstance(value, Rule)]


def test_the_list_names_exactly_the_rules_that_are_declared_and_each_once():
    listed = [name.strip() for ids in re.findall(r"\[([^]]+)]", trust.__doc__) for name in ids.split(",")]
    assert sorted(listed) == sorted(rule.id for rule in declared_rules())
    assert len(set(listed)) == len(listed) > 0


def test_the_requirements_are_numbered_without_a_gap():
    numbers = [int(number) for number in re.findall(r"^ ?(\d+)\. ", trust.__doc__, re.MULTILINE)]
    assert numbers
    assert numbers == list(range(1, len(numbers) + 1))


def test_the_functions_that_the_list_names_exist():
    named = re.findall(r"`(\w+)\.(\w+)`", trust.__doc__)
    assert named
    for module, function in named:
        assert callable(getattr(importlib.import_module(f"{trust.__name__}.{module}"), function))
