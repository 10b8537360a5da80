"""Compile an environment's modules into /out. Its output is a layer, and so part of layer format 1.

What `marshal` writes can depend on what the process compiled before. So the sorted files are dealt
to a fixed number of workers, however many cores there are.
"""

import contextlib
import gc
import importlib.util
import marshal
import os
import sys
import sysconfig
import warnings
from pathlib import Path

WORKERS = 4
UNCHECKED_HASH = (1).to_bytes(4, "little")
SELDOM_IMPORTED = {"test", "tests", "idlelib", "turtledemo", "lib2to3", "__pycache__"}


def modules() -> "list[Path]":
    found = []
    for folder, subfolders, names in os.walk(sysconfig.get_path("stdlib")):
        subfolders[:] = [name for name in subfolders if name not in SELDOM_IMPORTED]
        found += [Path(folder, name) for name in names if name.endswith(".py")]
    return sorted(found, key=str)


def compile_module(path: Path) -> None:
    try:
        source = path.read_bytes()
        code = compile(source, str(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, FileNotFoundError):
        return  # packages ship templates and Python 2 files that nothing imports
    target = Path(f"/out{path.parent}", f"{path.stem}.{sys.implementation.cache_tag}.pyc")
    target.parent.mkdir(parents=True, exist_ok=True)
    header = importlib.util.MAGIC_NUMBER + UNCHECKED_HASH + importlib.util.source_hash(source)
    target.write_bytes(header + marshal.dumps(code))


def main() -> None:
    warnings.simplefilter("ignore")
    gc.disable()
    paths = modules()
    for worker in range(WORKERS):
        if os.fork() == 0:
            for path in paths[worker::WORKERS]:
                compile_module(path)
            return
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.wait()[1]:
                sys.exit("A worker failed to compile its modules.")


if __name__ == "__main__":
    main()
