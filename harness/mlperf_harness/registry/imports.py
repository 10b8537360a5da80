"""Find the Python modules that a workload's steps never import, so that editing one changes no recipe."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.image import CODE
from mlperf_harness.formats.limits import TEXT_BYTES
from mlperf_harness.host.files import read_bytes


def unused_modules(code: Mapping[str, Path], commands: Iterable[Sequence[str]]) -> set[str]:
    """The `.py` files of `code` that no word of a command names, and that no `import` statement leads to."""
    words = {word.removeprefix(f"{CODE}/").removeprefix("./") for command in commands for word in command}
    # Python imports sitecustomize by itself.
    modules = {*words, *(f"{word}.__main__" for word in words), "sitecustomize"}
    pending = [*words, *(name for module in modules for name in _files_of(module))]
    used: set[str] = set()
    while pending:
        if (name := pending.pop()) in code and name.endswith(".py") and name not in used:
            used.add(name)
            pending += _imported_files(name, read_bytes(code[name], TEXT_BYTES))
    return {name for name in code if name.endswith(".py") and name not in used}


def _files_of(module: str) -> Iterator[str]:
    """Every file that importing a module could run, those of its packages included."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        yield from (f"{stem}.py", f"{stem}/__init__.py")


@lru_cache(maxsize=1024)
def _imported_files(name: str, source: bytes) -> tuple[str, ...]:
    try:
        tree = ast.parse(source, name)
    except (SyntaxError, ValueError) as error:
        raise InputError(
            f"The imports of {name} cannot be read: {error}.", "Correct the file, or remove `only_imported`."
        ) from error
    folder, modules = name.split("/")[:-1], []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = folder[: len(folder) + 1 - node.level] if node.level else []
            modules += [".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names]
    # A script finds the modules beside it too.
    return tuple(
        file for module in modules for start in ([], folder) for file in _files_of(".".join([*start, module]))
    )
