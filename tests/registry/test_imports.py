"""Which modules `only_imported` leaves out of a recipe."""

import pytest

from mlperf_harness.formats.errors import InputError
from mlperf_harness.registry.imports import unused_modules
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload

PACKAGE = {"tools/__init__.py": "", "tools/a.py": "", "tools/b.py": "", "tools/table.txt": ""}


@pytest.mark.parametrize(
    ("command", "files", "unused"),
    [
        ("python main.py", {"main.py": "import tools.a"}, {"tools/b.py"}),
        ("python main.py", {"main.py": "def late():\n    from tools import b"}, {"tools/a.py"}),
        ("python /opt/code/main.py", {"main.py": "import json"}, PACKAGE.keys() - {"tools/table.txt"}),
        ("python -m tools.a", {"tools/a.py": "from .b import x"}, set()),
        ("python -m tools", {"tools/__main__.py": "from . import a"}, {"tools/b.py"}),
        ("python -m tools.deep.c", {"tools/deep/c.py": "from ..a import x"}, {"tools/b.py"}),
        ("python tools/a.py", {"tools/a.py": "import b", "sitecustomize.py": ""}, set()),
    ],
)
def test_a_module_is_used_if_a_command_or_an_import_leads_to_it(tmp_path, command, files, unused):
    code = {}
    for number, (name, text) in enumerate((PACKAGE | files).items()):
        (code := code | {name: tmp_path / str(number)})[name].write_text(text)
    assert unused_modules(code, [command.split()]) == unused


def test_a_module_that_cannot_be_parsed_is_named(tmp_path):
    (tmp_path / "main.py").write_text("import (")
    with pytest.raises(InputError, match=r"The imports of main\.py cannot be read"):
        unused_modules({"main.py": tmp_path / "main.py"}, [["python", "main.py"]])


def test_the_load_generator_is_part_of_the_serving_workloads_alone():
    registry = load_registry()
    holds = {
        name: "runtime/loadgen.py" in plan_workload(registry, name, "min").recipe.code
        for name in registry.workloads
    }
    assert (holds["nanogpt-serve"], any(held for name, held in holds.items() if name.endswith("-train"))) == (
        True,
        False,
    )
