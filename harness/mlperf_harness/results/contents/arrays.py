"""Where two arrays differ, in npy and safetensors files and in any other run of bytes."""

import io
import json
import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mlperf_harness.formats.contents import Place
from mlperf_harness.results.contents.pieces import parsed, require, same_bytes
from mlperf_harness.results.contents.texts import only_in, percent, short, values

_BLOCK = 2**22  # bytes that are compared at once
_SAFETENSORS = {
    **{
        f"{letter}{bits}": f"{kind}{bits}"
        for letter, kind in (("I", "int"), ("U", "uint"))
        for bits in (8, 16, 32, 64)
    },
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "BOOL": "bool",
}


@dataclass(frozen=True)
class Tensor:
    kind: str
    """The type of its values as numpy names it, or `bfloat16`."""
    shape: tuple[int, ...]
    data: memoryview
    order: Literal["C", "F"] = "C"

    @property
    def width(self) -> int:
        """The bytes of one value."""
        return 2 if self.kind == "bfloat16" else np.dtype(self.kind).itemsize

    def numbers(self, block: slice, chosen: NDArray[np.bool_]) -> NDArray[Any]:
        if self.kind == "bfloat16":
            halves: NDArray[np.uint32] = np.frombuffer(self.data[block], "<u2")[chosen].astype(np.uint32)
            return (halves << 16).view(np.float32).astype(float)
        found: NDArray[Any] = np.frombuffer(self.data[block], self.kind)[chosen]
        return found.astype(complex if found.dtype.kind == "c" else float)

    @property
    def is_numeric(self) -> bool:
        return self.kind == "bfloat16" or np.dtype(self.kind).kind in "biufc"


def _count(first: Tensor, second: Tensor) -> tuple[int, int, float, bool]:
    """How many values differ in their bits, the first of them, the largest gap, and whether one is not finite."""
    width = first.width
    count, start, largest, not_finite = 0, -1, 0.0, False
    step = max(_BLOCK // width, 1) * width
    for at in range(0, len(first.data), step):
        block = slice(at, at + step)
        a, b = (np.frombuffer(tensor.data[block], f"u{math.gcd(width, 8)}") for tensor in (first, second))
        differs = (a != b).reshape(-1, width // a.itemsize).any(axis=1)
        if not differs.any():
            continue
        count, start = count + int(differs.sum()), start if count else at // width + int(differs.argmax())
        if first.is_numeric:
            with np.errstate(all="ignore"):
                gaps = np.abs(first.numbers(block, differs) - second.numbers(block, differs))
            largest = max(largest, float(gaps[np.isfinite(gaps)].max(initial=0)))
            not_finite |= not np.isfinite(gaps).all()
    return count, start, largest, not_finite


def tensor(where: str, first: Tensor, second: Tensor) -> Iterator[Place]:
    forms = [
        f"{t.kind} {list(t.shape)}{' in Fortran order' if t.order == 'F' else ''}" for t in (first, second)
    ]
    if forms[0] != forms[1]:
        yield Place(where=where, how=f"{short(forms[0])}, then {short(forms[1])}")
    elif not same_bytes(first.data, second.data):
        total = math.prod(first.shape)
        require(len(first.data) == len(second.data) == total * first.width)
        count, start, largest, not_finite = _count(first, second)
        how = f"{count:,} of {total:,} values differ ({percent(count / total)})"
        if largest:
            how += f", by at most {largest:.3g}"
        if not_finite:
            how += ", some as NaN or infinity"
        if first.shape:
            how += f", first at {[int(index) for index in np.unravel_index(start, first.shape, first.order)]}"
        yield Place(where=where, how=how, share=count / total, largest=largest or None)


def tensors(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> Iterator[Place]:
    for name in {**first, **second}:
        if name in first and name in second:
            yield from tensor(f"tensor {short(name)}".strip(), first[name], second[name])
        else:
            yield only_in(f"tensor {short(name)}", name in first)


def npy(first: memoryview, second: memoryview) -> Iterator[Place]:
    return tensor("the array", _npy_tensor(first), _npy_tensor(second))


def _npy_tensor(data: memoryview) -> Tensor:
    header = io.BytesIO(data[: 2**16])
    is_first_version = np.lib.format.read_magic(header) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(header)
    require(not dtype.hasobject and dtype.itemsize)  # an array of objects is a pickle
    kind = dtype.name if dtype.isnative and dtype.kind in "biufc" else dtype.str
    return Tensor(kind, shape, data[header.tell() :], "F" if fortran else "C")


def safetensors(first: memoryview, second: memoryview) -> Iterator[Place]:
    (theirs, their_notes), (ours, our_notes) = _safetensors(first), _safetensors(second)
    yield from tensors(theirs, ours)
    yield from values(their_notes, our_notes, ("__metadata__",))


def _safetensors(data: memoryview) -> tuple[dict[str, Tensor], Any]:
    (length,) = struct.unpack_from("<Q", data)
    require(8 + length <= len(data))
    header, body = json.loads(parsed(data[8 : 8 + length])), data[8 + length :]
    notes, found = header.pop("__metadata__", {}), {}
    for name, entry in header.items():
        part = body[slice(*entry["data_offsets"])]
        kind = _SAFETENSORS.get(entry["dtype"])
        found[name] = (
            Tensor(kind, shape_of(entry["shape"]), part) if kind else Tensor("V1", (len(part),), part)
        )
    return found, notes


def shape_of(stated: Any) -> tuple[int, ...]:
    require(len(stated) <= 32 and all(type(size) is int and 0 <= size < 2**63 for size in stated))
    return tuple(stated)


def raw_bytes(first: memoryview, second: memoryview) -> Iterator[Place]:
    common = min(len(first), len(second))
    count, start, _, _ = _count(*(Tensor("V1", (common,), data[:common]) for data in (first, second)))
    if len(first) != len(second):
        how = f"{len(first):,}, then {len(second):,}, which are equal up to offset {start if count else common:,}"
        yield Place(where="the bytes", how=how)
    elif count:
        how = f"{count:,} of {common:,} differ ({percent(count / common)})"
        yield Place(where="the bytes", how=f"{how}, first at offset {start:,}", share=count / common)
