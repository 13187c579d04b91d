"""What each key of a checkpoint file holds."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.append(os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "site"))

from arrays import Array
from formats import leaves_of
from spans import Span
from spotcheck_content import content_of, places_to_read
from trees import Opaque

MOST_KEYS = 20_000
# A list this short may be several of the program's numbers, saved together.
LONGEST_TUPLE = 8


def contents_of(path: str) -> dict[str, Any]:
    """It `isWhole` if nothing in it was left unread, so that what is not found is not there."""
    keys: list[dict[str, Any]] = []
    is_whole = True
    # Orbax's arrays are read through its manifest, and not from the files that hold their pieces.
    if Path(path).parent.name == "d" and (Path(path).parent.parent / "manifest.ocdbt").exists():
        return {"keys": keys, "isWhole": True}
    try:
        with open(path, "rb") as file:
            for key, leaf, _ in leaves_of(Span(file, os.fstat(file.fileno()).st_size), path):
                is_whole &= not isinstance(leaf, Opaque)
                keys += [{"key": key, **content} for content in _content_of(leaf)]
                if isinstance(leaf, list) and len(leaf) <= LONGEST_TUPLE:
                    keys += [{"key": f"{key}.{index}", **content_of(1, [each])} for index, each in enumerate(leaf)]
                if len(keys) > MOST_KEYS:
                    return {"keys": keys, "isWhole": False}
    except Exception:
        is_whole = False
    return {"keys": keys, "isWhole": is_whole}


def _content_of(leaf: Any) -> Iterator[dict[str, Any]]:
    if isinstance(leaf, Array):
        width, decode = leaf.element.width, leaf.element.decode
        count, done = leaf.span.size // width, 0
        places = places_to_read(count)
        read = []
        for piece in leaf.span.pieces():
            offsets = (place * width - done for place in places)
            read += [decode(piece[at : at + width]) for at in offsets if 0 <= at < len(piece)]
            done += len(piece)
        yield content_of(count, read)
    elif isinstance(leaf, list):
        yield content_of(len(leaf), [leaf[place] for place in places_to_read(len(leaf))])
    elif isinstance(leaf, (int, float)):
        yield content_of(1, [leaf])
    elif isinstance(leaf, str) and leaf.startswith(("{", "[")):
        # NumPy's archives hold only arrays, so a generator's state is often put there as JSON.
        yield from _in_json(leaf)


def _in_json(text: str) -> Iterator[dict[str, Any]]:
    numbers: list[float] = []
    try:
        json.loads(text, parse_int=lambda digits: numbers.append(int(digits)))
    except ValueError:
        return
    yield from (content_of(1, [number]) for number in numbers[:16])
