"""Turns the leaves of a checkpoint into fingerprints, in the form of the history's `Fingerprint`."""

from __future__ import annotations

import math
import os
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from arrays import Array
from trees import Leaves, Log, Opaque, without_indexes

# The readers run as a script, so the probe's folder is not on their path.
sys.path.append(os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "site"))
from spotcheck_probe.fingerprints import (
    SKETCH,
    extended,
    sign_at,
    stride_for,
    written,
)

SAMPLES = 128
# Of each kind. The keys past these are folded into groups, so that a history stays small.
MOST_NAMED = {"tensor": 3000, "float": 3000, "logged": 1000, "bytes": 1000, "whole": 1000}
GROUPS = 64


@dataclass
class Print:
    """Of all the leaves whose names differ only in their indexes."""

    kind: str
    digest: int = 0
    count: int = 0
    seen: int = 0
    squares: float = 0.0
    sketch: list[float] = field(default_factory=lambda: [0.0] * SKETCH)

    def add(self, value: float) -> None:
        self.seen += 1
        if math.isfinite(value) and abs(value) < 1e150:
            self.squares += value * value
            self.sketch[self.seen % SKETCH] += sign_at(self.seen) * value

    def absorb(self, name: str, other: Print) -> None:
        sign = 1 if extended(0, _encoded(name)) & GROUPS else -1
        self.digest = extended(self.digest, _encoded(f"{name} {other.digest}"))
        self.count += other.count
        self.seen += other.seen
        self.squares += other.squares
        self.sketch = [own + sign * added for own, added in zip(self.sketch, other.sketch)]


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _add_array(into: Print, array: Array) -> None:
    width, decode = array.element.width, array.element.decode
    length, done = array.span.size // width, 0
    stride = stride_for(length, SAMPLES) * width
    for piece in array.span.pieces():
        into.digest = extended(into.digest, piece)
        for at in range(-done % stride, len(piece), stride):
            into.add(decode(piece[at : at + width]))
        done += len(piece)


def _kind_of(leaf: Any, is_logged: bool) -> str:
    if isinstance(leaf, Array):
        return "tensor" if leaf.element.is_float else "whole"
    if isinstance(leaf, Opaque):
        return "bytes"
    has_floats = isinstance(leaf, Log) or float in map(type, leaf if isinstance(leaf, list) else [leaf])
    return ("logged" if is_logged else "float") if has_floats else "whole"


def _add(into: Print, leaf: Any) -> None:
    into.count += len(leaf) if isinstance(leaf, list) else leaf.lines if isinstance(leaf, Log) else 1
    if isinstance(leaf, Array):
        _add_array(into, leaf)
        return
    into.digest = extended(into.digest, repr(leaf).encode())
    for number in leaf if isinstance(leaf, list) else [leaf]:
        if type(number) in (int, float) and abs(number) < 1e150:
            into.add(number)


def _fold(prints: dict[tuple[str, str], Print]) -> None:
    """The deepest keys go first. A clock is seldom among them, and would hide the rest of its group."""
    names: dict[str, list[str]] = defaultdict(list)
    for name, kind in prints:
        names[kind].append(name)
    for kind, own in names.items():
        for name in sorted(own, key=lambda name: (name.count("."), len(name), name))[MOST_NAMED[kind] :]:
            group = f"(further {kind} keys, group {extended(0, _encoded(name)) % GROUPS + 1} of {GROUPS})"
            prints.setdefault((group, kind), Print(kind)).absorb(name, prints.pop((name, kind)))


def fingerprints(leaves: Leaves) -> list[dict[str, Any]]:
    prints: dict[tuple[str, str], Print] = {}
    for path, leaf, is_logged in leaves:
        kind = _kind_of(leaf, is_logged)
        key = without_indexes(path), kind
        _add(prints.get(key) or prints.setdefault(key, Print(kind)), leaf)
    _fold(prints)
    return [
        {
            "name": name,
            "kind": kind,
            "digest": written(each.digest),
            "count": each.count,
            "size": math.sqrt(each.squares),
            "sketch": each.sketch if each.seen else [],
        }
        for (name, kind), each in prints.items()
    ]
