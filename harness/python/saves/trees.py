"""Goes through nested containers, and names each leaf by its path."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from arrays import Array
from spans import Span

DEEPEST = 200
# Objects that share their members can make a small pickle a vast tree.
MOST_NODES = 5_000_000

# Each leaf with its path, and whether it lies in a list of records, as the rows of a log do.
Leaves = Iterator[tuple[str, Any, bool]]


@dataclass(frozen=True)
class Opaque:
    """Bytes in no known format."""

    digest: int


@dataclass(frozen=True)
class Log:
    """One that is too long to be worth taking apart."""

    digest: int
    lines: int


class Composite:
    """A node that stands for several others."""

    def parts(self) -> list[tuple[str, Any]]:
        """Each with what it adds to the path, if anything."""
        raise NotImplementedError


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path and name else path or name


def without_indexes(path: str) -> str:
    return re.sub(r"(?<![^.])\d+(?![^.])", "#", path)


def leaves(value: Any, path: str = "", is_logged: bool = False) -> Leaves:
    """A leaf is an `Array`, a `Span` of bytes, a list of numbers or a plain value."""
    ancestors: set[int] = set()
    counter = itertools.count()

    def walk(node: Any, path: str, is_logged: bool) -> Leaves:
        if next(counter) > MOST_NODES or len(ancestors) > DEEPEST:
            raise ValueError(f"it has over {MOST_NODES:,} values, or nests them over {DEEPEST} deep")
        if isinstance(node, (bytes, bytearray, memoryview)):
            yield path, Span.of_bytes(bytes(node)), is_logged
        elif not isinstance(node, (dict, list, tuple, set, frozenset, Composite)):
            yield path, node.__name__ if isinstance(node, type) else node, is_logged
        elif isinstance(node, (list, tuple)) and node and all(type(each) in (int, float) for each in node):
            yield path, list(node), is_logged
        elif id(node) not in ancestors:
            ancestors.add(id(node))
            yield from members_of(node, path, is_logged)
            ancestors.remove(id(node))

    def members_of(node: Any, path: str, is_logged: bool) -> Leaves:
        if isinstance(node, Composite):
            for name, part in node.parts():
                yield from walk(part, joined(path, name), is_logged)
        elif isinstance(node, (set, frozenset)):
            # A set's order is its process's own.
            ordered = sorted(node, key=lambda member: [_content_of(leaf) for _, leaf, _ in walk(member, "", False)])
            yield from walk(tuple(ordered), path, is_logged)
        elif not node:
            yield path, None, is_logged
        elif isinstance(node, dict):
            for key, member in node.items():
                yield from walk(
                    member, joined(path, str(key) if isinstance(key, (str, int, float)) else "?"), is_logged
                )
        else:
            for index, member in enumerate(node):
                is_row = isinstance(node, list) and isinstance(member, dict)
                if member is not None:
                    yield from walk(member, joined(path, str(index)), is_logged or is_row)

    return walk(value, path, is_logged)


def _content_of(leaf: Any) -> str:
    span = leaf.span if isinstance(leaf, Array) else leaf
    return repr(span.digest() if isinstance(span, Span) else leaf)
