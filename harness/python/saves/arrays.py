"""Arrays of numbers as libraries store them, read with the standard library alone."""

from __future__ import annotations

import itertools
import math
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from spans import LARGEST_UNPACKED, Span


@dataclass(frozen=True)
class Element:
    """A type of number. A complex one is read as two real ones, as the probe reads it."""

    width: int
    decode: Callable[[bytes], Any]
    is_float: bool = True
    reals: int = 1


@dataclass(frozen=True)
class Array:
    """Numbers that are still in their file, in the order of their indexes."""

    element: Element
    span: Span


def _packed(code: str, order: str = "<") -> Element:
    unpack = struct.Struct(order + code).unpack
    return Element(struct.calcsize(order + code), lambda data: unpack(data)[0], code in "efd")


def _float8(fraction_bits: int, bias: int, not_numbers: tuple[int, ...]) -> Element:
    def decode(data: bytes) -> float:
        exponent, fraction = divmod(data[0] & 0x7F, 2**fraction_bits)
        size = (fraction / 2**fraction_bits + (exponent > 0)) * 2.0 ** (max(exponent, 1) - bias)
        return math.nan if data[0] in not_numbers else float(-size if data[0] & 0x80 else size)

    return Element(1, decode)


CODES = {"float16": "e", "float32": "f", "float64": "d", "bool": "B", "int8": "b", "int16": "h", "int32": "i"}
CODES |= {"int64": "q", "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"}
# Quantized or packed weights. Their bytes stand for them.
CODED_FLOAT = replace(_packed("B"), is_float=True)
ELEMENTS = {name: _packed(code) for name, code in CODES.items()} | {
    "bfloat16": Element(2, lambda data: struct.unpack("<f", b"\0\0" + data)[0]),
    "float8_e5m2": Element(1, lambda data: struct.unpack("<e", b"\0" + data)[0]),
    "float8_e4m3fn": _float8(3, 7, (0x7F, 0xFF)),
    "float8_e4m3fnuz": _float8(3, 8, (0x80,)),
    "float8_e5m2fnuz": _float8(2, 16, (0x80,)),
    "float8_e8m0fnu": Element(1, lambda data: math.nan if data[0] == 0xFF else 2.0 ** (data[0] - 127)),
    "qint32": replace(_packed("i"), is_float=True),
    **{f"complex{bits}": replace(_packed(code), reals=2) for bits, code in ((32, "e"), (64, "f"), (128, "d"))},
}
NUMPY_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}


def numpy_element(description: str) -> Element | None:
    """For NumPy's `<f4` and the like. None for records, objects and whatever else has no one type of number."""
    parts = re.fullmatch(r"([<>|=]?)([a-zA-Z])(\d+)(\[\w+\])?", description)
    if not parts:
        return ELEMENTS.get(description)
    order, kind, width, _ = parts.groups()
    # Flags, text and dates.
    if kind in "bSUMm":
        return ELEMENTS["uint8"]
    element = ELEMENTS.get(f"{NUMPY_KINDS.get(kind)}{8 * int(width)}")
    if element and order == ">":
        decode = element.decode
        return replace(element, decode=lambda data: decode(data[::-1]))
    return element


def row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def column_major(shape: Sequence[int]) -> list[int]:
    return row_major(shape[::-1])[::-1]


def strided(element: Element, storage: Span, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Array:
    """A view of a storage, such as a transposed or `channels_last` tensor. Strides and offset count elements."""
    if 0 in shape:
        return Array(element, storage.part(0, 0))
    axes = [(size, stride * element.reals) for size, stride in zip(shape, strides)] + [(element.reals, 1)]
    sizes, steps = [size for size, _ in axes if size > 1], [step for size, step in axes if size > 1]
    reach = 1 + sum((size - 1) * step for size, step in zip(sizes, steps))
    span = storage.part(offset * element.reals * element.width, reach * element.width)
    return Array(element, span if steps == row_major(sizes) else _gathered(span, element.width, sizes, steps))


def _gathered(span: Span, width: int, sizes: list[int], steps: list[int]) -> Span:
    """It copies along the longest axis, so that Python's own loop is the shortest."""
    if math.prod(sizes) * width > LARGEST_UNPACKED:
        raise ValueError(f"it has a tensor of over {LARGEST_UNPACKED // 2**30} GiB that is not stored in order")
    code: Any = {1: "B", 2: "H", 4: "I", 8: "Q"}[width]
    gathered = bytearray(math.prod(sizes) * width)
    source, target = memoryview(span.whole(LARGEST_UNPACKED)).cast(code), memoryview(gathered).cast(code)
    *others, (length, step, target_step) = sorted(zip(sizes, steps, row_major(sizes)))
    places = [[(index * own, index * other) for index in range(size)] for size, own, other in others]
    for place in itertools.product(*places):
        start, target_start = sum(own for own, _ in place), sum(other for _, other in place)
        line = (
            source[start::step][:length] if step else memoryview(bytes(source[start : start + 1]) * length).cast(code)
        )
        target[target_start::target_step][:length] = line
    return Span.of_bytes(gathered)
