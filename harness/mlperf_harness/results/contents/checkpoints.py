"""Where two of torch's zip files differ, by the names of their tensors.

The names are in a pickle, which is never loaded. Its opcodes are listed, and followed only far enough to see which
key stands before which tensor. Nothing that it names is imported or called.
"""

import math
import pickletools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mlperf_harness.formats.contents import Place
from mlperf_harness.results.contents.arrays import Tensor, shape_of, tensors
from mlperf_harness.results.contents.notebooks import Number
from mlperf_harness.results.contents.pieces import Member, parsed
from mlperf_harness.results.contents.texts import values

_STORAGES = {
    f"torch {name}Storage": kind
    for name, kind in {
        "Half": "float16",
        "BFloat16": "bfloat16",
        "Float": "float32",
        "Double": "float64",
        "Bool": "bool",
        "Byte": "uint8",
        "Char": "int8",
        "Short": "int16",
        "Int": "int32",
        "Long": "int64",
        "ComplexFloat": "complex64",
        "ComplexDouble": "complex128",
    }.items()
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}


@dataclass(eq=False)
class _Node:
    """Whatever an opcode would build, as the values that it would be built from."""

    opcode: str
    parts: list[Any]
    keyed: list[tuple[Any, Any]] = field(default_factory=list)


def _outline(pickle: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(pickle):
        name, takes = opcode.name, opcode.stack_before
        if name == "MARK":
            marks.append(len(stack))
        elif name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name == "STACK_GLOBAL":
            stack[-2:] = [" ".join(stack[-2:])]
        elif name == "STOP":
            break
        elif name.startswith(("SETITEM", "APPEND", "ADDITEMS", "BUILD")):
            start = marks.pop() if pickletools.markobject in takes else len(stack) - len(takes) + 1
            target, items, stack[start:] = stack[start - 1], stack[start:], []
            if name.startswith("SETITEM"):
                target.keyed += zip(items[::2], items[1::2], strict=True)
            elif name == "BUILD":
                target.keyed.append(("", items[0]))
            else:
                target.parts += items
        elif opcode.stack_after and (argument is not None or name in _CONSTANTS):
            stack.append(_CONSTANTS.get(name, argument))
        elif opcode.stack_after:
            start = marks.pop() if pickletools.markobject in takes else len(stack) - len(takes)
            stack[start:] = [_Node(name, stack[start:])]
    return stack[-1]


def _leaves(value: Any, path: tuple[str, ...], seen: set[_Node]) -> Iterator[tuple[str, Any]]:
    """Each tensor and plain value, under its keys. What is shared is listed once."""
    if not isinstance(value, _Node):
        yield ".".join(path), value
    elif value not in seen:
        seen.add(value)
        is_call = value.opcode in ("REDUCE", "NEWOBJ")
        called = value.parts[0] if is_call and isinstance(value.parts[0], str) else ""
        if called == "torch._utils _rebuild_tensor_v2":
            yield ".".join(path), value.parts[1]
        elif called.startswith("torch._utils _rebuild_parameter"):
            yield from _leaves(value.parts[1].parts[0], path, seen)
        else:
            for key, part in [*enumerate(value.parts[is_call:]), *value.keyed]:
                label = [str(key)[:200]] if key != "" and isinstance(key, str | int) else []
                yield from _leaves(part, (*path, *label), seen)


def _tensor(arguments: _Node, members: Mapping[str, Member]) -> Tensor:
    reference, offset, size, stride = arguments.parts[:4]
    _, storage, key = reference.parts[0].parts[:3]
    shape, data = shape_of(size.parts), members[f"data/{key}"].load()
    whole = Tensor(_STORAGES.get(storage, "V1"), (), data)
    steps = zip(shape, stride.parts, strict=True)
    if storage in _STORAGES and all(
        n == 1 or step == math.prod(shape[i + 1 :]) for i, (n, step) in enumerate(steps)
    ):
        return Tensor(whole.kind, shape, data[offset * whole.width :][: math.prod(shape) * whole.width])
    return Tensor(whole.kind, (len(data) // whole.width,), data)  # a view, of which the storage is compared


def _contents(members: Mapping[str, Member]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    found, plain = {}, {}
    for name, leaf in _leaves(_outline(parsed(members["data.pkl"].load())), (), set()):
        if isinstance(leaf, _Node):
            found[name] = _tensor(leaf, members)
        else:
            plain[name] = Number(str(leaf)) if type(leaf) in (int, float) else str(leaf)
    return found, plain


def checkpoint(first: Mapping[str, Member], second: Mapping[str, Member]) -> Iterator[Place]:
    (theirs, their_values), (ours, our_values) = _contents(first), _contents(second)
    yield from tensors(theirs, ours)
    yield from values(their_values, our_values)
