"""A place in the program that holds a value, and how to put another value there."""

from __future__ import annotations

import ctypes
import dataclasses
import random
import sys
from collections import deque
from collections.abc import MutableMapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

from spotcheck_probe.program import is_a

from .values import is_generator, library


@dataclass
class Place:
    # As the program would write it, after `function:` if it starts from a function's variable.
    name: str
    value: Any
    # A frame, another place, or none for what no variable holds.
    holder: Place | FrameType | None = None
    key: Any = None
    is_attribute: bool = False
    kind: str = ""
    # The name of the object whose `state_dict` would hold it.
    owner: str | None = None
    depth: int = 0

    def item(self, key: Any, value: Any, kind: str = "", label: str | None = None) -> Place:
        spelled = label or (f'["{key}"]' if isinstance(key, str) else f"[{key}]")
        return Place(self.name + spelled, value, self, key, False, kind or self.kind, self.owner, self.depth + 1)

    def attribute(self, key: str, value: Any, kind: str = "") -> Place:
        # Flax NNX keeps a variable's array under a private name, and users reach it with an ellipsis.
        spelled = f"[{key}]" if key.isdigit() else "[...]" if key == "_raw_value" else f".{key}"
        return Place(self.name + spelled, value, self, key, True, kind or self.kind, self.owner, self.depth + 1)

    def lineage(self) -> list[Place]:
        """The outermost first."""
        return [*self.holder.lineage(), self] if isinstance(self.holder, Place) else [self]


def put(place: Place, value: Any) -> None:
    """Into the object that is there if it can be, since others may refer to that too."""
    there = place.value
    if is_generator(there):
        _set_state(there, value)
    # A module's plain attribute may be a view of one of its parameters.
    elif is_a(there, library("torch", "Tensor")) and _are_alike(there, value) and not _is_plain_attribute(place):
        there.data.copy_(value)
    elif is_a(there, library("numpy", "ndarray")) and _are_alike(there, value) and there.flags.writeable:
        there[...] = value
    elif is_a(there, (list, deque)) and is_a(value, (list, deque)):
        there.clear()
        there.extend(value)
    else:
        bind(place, value)


def _is_plain_attribute(place: Place) -> bool:
    holder = place.holder.value if isinstance(place.holder, Place) else None
    return place.kind == "array" and is_a(holder, library("torch", "nn", "Module"))


def _are_alike(one: Any, other: Any) -> bool:
    return bool(one.shape == getattr(other, "shape", None) and one.dtype == other.dtype)


def _set_state(generator: Any, state: Any) -> None:
    if is_a(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def bind(place: Place, value: Any) -> None:
    holder, key = place.holder, place.key
    place.value = value
    if isinstance(holder, FrameType):
        holder.f_locals[key] = value
        if sys.version_info < (3, 13):
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(holder), ctypes.c_int(0))
    elif holder is None:
        raise LookupError(f"nothing holds {place.name}")
    elif is_a(holder.value, tuple):
        members = list(holder.value)
        members[holder.value._fields.index(key) if place.is_attribute else key] = value
        bind(holder, type(holder.value)(*members) if place.is_attribute else tuple(members))
    elif not place.is_attribute:
        if is_a(holder.value, (list, MutableMapping)):
            holder.value[key] = value
        else:
            bind(holder, type(holder.value)({**holder.value, key: value}) if holder.value else {key: value})
    else:
        try:
            setattr(holder.value, key, value)
        except dataclasses.FrozenInstanceError:
            bind(holder, dataclasses.replace(holder.value, **{key: value}))
