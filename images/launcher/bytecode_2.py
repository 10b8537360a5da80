"""Compile modules for layer format 2. Every byte that this writes is part of that format.

    python -sS /job/bytecode.py COUNT

/inputs/N is a batch: a marshalled list of paths and sources. /out/N-M gets the bytecode of its module M.
What `marshal` writes depends on what the process has compiled before. So each batch gets a process of its
own, and its bytecode is the same in every environment and on any number of cores.
"""

import gc
import importlib.util
import marshal
import os
import sys
import warnings
from types import CodeType

UNCHECKED_HASH = (1).to_bytes(4, "little")
MOST_WORKERS = 8


def has_unsteady_order(value: object, in_set: bool = False) -> bool:
    """Before Python 3.11, a set is written in the order of its hashes, and some hashes are addresses."""
    if isinstance(value, CodeType):
        return has_unsteady_order(value.co_consts)
    if isinstance(value, (tuple, frozenset)):
        return any(has_unsteady_order(item, in_set or isinstance(value, frozenset)) for item in value)
    return in_set and (value is None or value is Ellipsis or value != value)


def compile_batch(number: int) -> None:
    with open(b"/inputs/%d" % number, "rb") as file:  # noqa: PTH123
        batch = marshal.loads(file.read())
    for place, (path, source) in enumerate(batch):
        compile_module(path, source, b"/out/%d-%d" % (number, place))


def compile_module(path: bytes, source: bytes, output: bytes) -> None:
    try:
        code = compile(source, os.fsdecode(path), "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return  # packages ship templates and Python 2 files that nothing imports
    if sys.version_info < (3, 11) and has_unsteady_order(code):
        return  # Python compiles these few modules when they are imported
    header = importlib.util.MAGIC_NUMBER + UNCHECKED_HASH + importlib.util.source_hash(source)
    with open(output, "wb") as target:  # noqa: PTH123
        if sys.version_info < (3, 12):
            # marshal marks a name that anything else holds. This cache holds names, and drops them by their address.
            sys._clear_type_cache()
        target.write(header + marshal.dumps(code))


def wait_for_one() -> None:
    if os.wait()[1]:
        sys.exit("A module could not be compiled.")


def main() -> None:
    warnings.simplefilter("ignore")
    gc.collect()  # what start-up left behind would hold names too, unless it happened to be collected
    gc.disable()
    compile("pass", "", "exec")  # the first call sets up the compiler, which each child would otherwise do
    count, workers = int(sys.argv[1]), min(MOST_WORKERS, len(os.sched_getaffinity(0)) + 1)
    for number in range(count):
        if number >= workers:
            wait_for_one()
        if os.fork() == 0:
            compile_batch(number)
            os._exit(0)
    for _ in range(min(count, workers)):
        wait_for_one()


if __name__ == "__main__":
    main()
