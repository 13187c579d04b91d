"""Knows numbers by their content alone, whatever holds them, so that a live value can be found in a save."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from typing import Any

# A generator keeps its position at one end of its state, so both ends are read whole.
AT_EACH_END, IN_BETWEEN = 32, 64
SHOWN = 12


def places_to_read(count: int) -> list[int]:
    if count <= 2 * AT_EACH_END + IN_BETWEEN:
        return list(range(count))
    between = range(AT_EACH_END, count - AT_EACH_END, count // IN_BETWEEN | 1)
    return [*range(AT_EACH_END), *between, *range(count - AT_EACH_END, count)]


def content_of(count: int, read: Sequence[float]) -> dict[str, Any]:
    """`read` has the numbers at `places_to_read`. A few are given as they are, to tell a copy that was rounded."""
    numbers = [float(each) if abs(each) < 1e300 else 1e300 for each in read]
    mark = f"{count}:{zlib.crc32(struct.pack(f'{len(numbers)}d', *numbers)):08x}"
    # Zeros, ones and small counts are found anywhere by chance.
    is_distinct = len(set(numbers)) > 2 or any(each * 2**10 % 1 or abs(each) > 2**24 for each in numbers)
    return {"mark": mark, "isDistinct": is_distinct, "sample": numbers[:: len(numbers) // SHOWN + 1]}
