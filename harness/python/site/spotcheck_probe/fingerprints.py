"""What the history's `Fingerprint` is made of. The save readers use it too, so a live value can be found in a save."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable
from typing import Any

Fingerprint = dict[str, Any]

# Reading all of a large model at each update would cost as much as the update, so it is sampled evenly.
SAMPLES = 16_384
LEAST_SAMPLES_OF_A_TENSOR = 16
SKETCH = 4
# A tensor is marked by so many of its first numbers, and a part by the first of so many tensors that has a mark.
MARKED, TENSORS_TO_MARK = 16, 4
MOST_ROWS = 4096
VALUES_AT_A_TIME = 2**20


def extended(digest: int, data: Any) -> int:
    """A running digest starts at 0. `data` is any contiguous buffer."""
    return zlib.crc32(data, digest)


def written(digest: int) -> str:
    return f"{digest:08x}"


def digest_of(data: Any) -> str:
    return written(extended(0, data))


def share_of_samples(tensors: int) -> int:
    return max(LEAST_SAMPLES_OF_A_TENSOR, SAMPLES // max(1, tensors))


def stride_for(length: int, samples: int) -> int:
    """An odd stride does not keep to one column of a matrix whose width is even."""
    return length // samples | 1


def sign_at(place: int) -> float:
    """Signs that look random make the distance between two sketches about that between their tensors."""
    return math.copysign(1, math.sin(place**2))


def signs(length: int) -> list[float]:
    return [sign_at(place) for place in range(1, length + 1)]


def marks_of(heads: Iterable[list[float]]) -> list[str]:
    """Each head is a tensor's first numbers. One whose numbers are all alike could be any tensor's."""
    for head in heads:
        if len(set(head)) > 1:
            return [digest_of(repr([float(value) for value in head]).encode())]
    return []


def layout_of(types: list[str], shapes: list[tuple[int, ...]], notes: list[Any]) -> str:
    """With a note on each tensor. The type of a lone number is left out, since an optimizer's load may widen it."""
    return digest_of(repr([[kind if shape else "" for kind, shape in zip(types, shapes)], shapes, notes]).encode())


def of_bytes(part: str, name: str, data: Any) -> Fingerprint:
    return {"part": part, "name": name, "kind": "bytes", "digest": digest_of(data), "size": 0, "sketch": []}


def of_generator(name: str, state: bytes) -> Fingerprint:
    return of_bytes("random", name, state)


def of_number(part: str, name: str, value: float) -> Fingerprint:
    finite = float(value) if math.isfinite(value) else 0.0
    kind = "float" if isinstance(value, float) else "whole"
    exact = of_bytes(part, name, repr(float(value)).encode())
    return {**exact, "kind": kind, "size": abs(finite), "sketch": [finite]}


def of_numbers(part: str, name: str, values: list[float]) -> Fingerprint:
    """An integer and the float of the same value are alike, since a save may turn one into the other."""
    values = [float(value) for value in values]
    mean = of_number(part, name, sum(values) / len(values))
    # The second sum shows two values that have changed places.
    by_place = of_number(part, name, sum(place * value for place, value in enumerate(values)) / len(values) ** 2)
    return {**mean, "digest": digest_of(repr(values).encode()), "sketch": mean["sketch"] + by_place["sketch"]}


def of_samples(part: str, name: str, data: Any, count: int, size: float, signed: Any) -> Fingerprint:
    """Of `count` tensors. `data` is their samples as doubles, and `signed` an array of those times their `signs`."""
    sketch = [float(signed[column::SKETCH].sum()) for column in range(SKETCH)]
    return {**of_bytes(part, name, data), "kind": "tensor", "count": count, "size": size, "sketch": sketch}
