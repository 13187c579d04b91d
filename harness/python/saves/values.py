"""Turns the leaves of a checkpoint into fingerprints, in the form of the history's `Fingerprint`."""

from __future__ import annotations

import math
import re
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Any

SAMPLES, SKETCH, MARKED, MOST_MARKS = 128, 4, 16, 4
PIECE_BYTES = 2**20
# `struct`'s codes, and one more for bfloat16.
BFLOAT = "bfloat16"
FLOATS = {"e", "f", "d", BFLOAT}


@dataclass
class Array:
    """Numbers that are still in their file. `open` gives a stream that stands at the first."""

    code: str
    length: int
    open: Callable[[], IO[bytes]]


@dataclass
class Opaque:
    """A file in no known format."""

    digest: int


@dataclass
class Print:
    """Of all the leaves whose names differ only in their indexes."""

    kind: str
    digest: int = 0
    count: int = 0
    seen: int = 0
    squares: float = 0.0
    sketch: list[float] = field(default_factory=lambda: [0.0] * SKETCH)
    marks: list[str] = field(default_factory=list)

    def add(self, value: float) -> None:
        self.seen += 1
        if math.isfinite(value) and abs(value) < 1e150:
            self.squares += value * value
            self.sketch[self.seen % SKETCH] += math.copysign(1, math.sin(self.seen**2)) * value

    def mark(self, head: list[float], length: int, is_float: bool) -> None:
        """The probe marks tensors in the same way."""
        if not is_float:
            self.marks.append(f"{length} whole numbers")
        elif len(set(head)) > 1:
            self.marks.append(f"{zlib.crc32(repr([float(value) for value in head]).encode()):08x}")
        del self.marks[MOST_MARKS:]


def _decode(code: str, data: bytes) -> float:
    value: float = struct.unpack("<f", b"\0\0" + data)[0] if code == BFLOAT else struct.unpack(f"<{code}", data)[0]
    return value


def _add_array(into: Print, array: Array) -> None:
    width = 2 if array.code == BFLOAT else struct.calcsize(f"<{array.code}")
    stride = (array.length // SAMPLES | 1) * width
    whole, done = array.length * width, 0
    with array.open() as stream:
        while done < whole and (piece := stream.read(min(PIECE_BYTES, whole - done))):
            into.digest = zlib.crc32(piece, into.digest)
            if done == 0:
                starts = range(0, min(len(piece), MARKED * width), width)
                into.mark(
                    [_decode(array.code, piece[at : at + width]) for at in starts], array.length, into.kind != "whole"
                )
            for at in range(-done % stride, len(piece), stride):
                into.add(_decode(array.code, piece[at : at + width]))
            done += len(piece)


def _kind_of(leaf: Any, is_logged: bool) -> str:
    if isinstance(leaf, Array):
        return "tensor" if leaf.code in FLOATS else "whole"
    if isinstance(leaf, Opaque):
        return "bytes"
    has_floats = any(type(each) is float for each in (leaf if isinstance(leaf, list) else [leaf]))
    return ("logged" if is_logged else "float") if has_floats else "whole"


def fingerprints(leaves: Any) -> list[dict[str, Any]]:
    prints: dict[tuple[str, str], Print] = {}
    for path, leaf, is_logged in leaves:
        kind = _kind_of(leaf, is_logged)
        name = re.sub(r"(?<![^.])\d+(?![^.])", "#", path)
        into = prints.setdefault((name, kind), Print(kind))
        into.count += len(leaf) if isinstance(leaf, list) else 1
        if isinstance(leaf, Array):
            _add_array(into, leaf)
            continue
        into.digest = zlib.crc32(repr(leaf).encode(), into.digest)
        if isinstance(leaf, list):
            into.mark(leaf[:MARKED], len(leaf), kind != "whole")
        for number in leaf if isinstance(leaf, list) else [leaf]:
            if type(number) in (int, float) and abs(number) < 1e150:
                into.add(number)
    return [
        {
            "name": name,
            "kind": kind,
            "digest": f"{each.digest:08x}",
            "count": each.count,
            "size": math.sqrt(each.squares),
            "sketch": each.sketch,
            "marks": each.marks,
        }
        for (name, kind), each in prints.items()
    ]
