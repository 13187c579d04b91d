"""Finds every value that a program holds, under the program's own name for it."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import random
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from spotcheck_probe.program import is_a, is_users_object

from . import pytorch
from .places import Place
from .values import is_array, is_container, is_generator, is_mapping, is_number, library

DEEPEST, MOST_PLACES = 10, 20_000
# A longer list is one value, and so is a larger dict.
MOST_MEMBERS, MOST_KEYS = 16, 2000
# How far to look into an object of a library, such as an environment.
DEEPEST_IN_A_LIBRARY = 3
NO_STATE = type, ModuleType, FunctionType, MethodType, io.IOBase, logging.Logger, os.PathLike, type(os.environ)
JAX_LIBRARIES = "optax", "flax", "equinox", "haiku"


class Walk:
    """`unnamed` are objects that matter whether or not a variable holds them. `uses` counts reads of each name."""

    def __init__(self, frames: list[FrameType], modules: list[Any], unnamed: list[Any], uses: Mapping[str, int]):
        self.uses = uses
        self.leaves: list[Place] = []
        self.places: dict[str, Place] = {}
        self.names: dict[int, str] = {}
        self._of_pytorch: list[Place] = []
        self._go_through(_variables_of(frames))
        self._go_through([*_globals_of(modules, frames), *global_generators()])
        self._go_through(self._named_by_class(unnamed))
        # Last, since a variable is a better name for a model than the path through an optimizer or a wrapper.
        self._go_through(list(pytorch.places_in(self._of_pytorch, self.names)))

    def _named_by_class(self, objects: list[Any]) -> list[Place]:
        """Two of one class could be mixed up between runs, and are left out."""
        left = [each for each in pytorch.outermost_of(objects) if id(each) not in self.names]
        names = [type(each).__name__ for each in left]
        return [Place(f"<{name}>", each) for name, each in zip(names, left) if names.count(name) == 1]

    def _go_through(self, places: list[Place]) -> None:
        waiting = deque((place, 0) for place in places)
        while waiting and len(self.places) < MOST_PLACES:
            place, in_library = waiting.popleft()
            value = place.value
            if place.name in self.places or is_a(value, NO_STATE):
                continue
            self.places[place.name] = place
            if value is None or is_number(value) or is_a(value, (str, bytes)):
                self._add(place, "number" if is_number(value) else "text")
            elif is_array(value):
                if place.kind or self._is_first_name(place):
                    self._add(place, _kind_of_array(value))
            elif self._is_first_name(place) and place.depth < DEEPEST:
                is_of_library = not (is_container(value) or _is_transparent(value))
                further = in_library + 1 if in_library or is_of_library else 0
                members = self._members_of(place, further)
                waiting.extend((member, further) for member in members if _is_worth_it(member, further))

    def _is_first_name(self, place: Place) -> bool:
        """Data may have several, as an average that begins as the weights does. An argument is no further name."""
        is_data = is_array(place.value) or is_container(place.value)
        if id(place.value) in self.names:
            is_argument = (
                not place.depth and place.name.rpartition(":")[0] != self.names[id(place.value)].rpartition(":")[0]
            )
            return is_data and not is_argument and not is_a(place.value, library("torch", "nn", "Parameter"))
        self.names[id(place.value)] = place.name
        return True

    def _add(self, place: Place, kind: str) -> None:
        place.kind = place.kind or kind
        self.leaves.append(place)

    def _members_of(self, place: Place, in_library: int) -> list[Place]:
        value = place.value
        home = type(value).__module__.partition(".")[0]
        place.kind = "optimizer state" if home == "optax" else place.kind
        if is_generator(value):
            place.kind = ""
            self._add(place, "generator")
        elif pytorch.has_state(value):
            self._of_pytorch.append(place)
        elif is_a(value, tuple) and hasattr(value, "_fields"):
            return [place.attribute(key, member) for key, member in zip(value._fields, value)]
        elif is_container(value):
            if _is_a_tree(value):
                pairs = value.items() if is_mapping(value) else enumerate(value)
                return [place.item(key, member) for key, member in pairs]
            self._add(place, "container")
        elif hasattr(type(value), "__next__") and not is_users_object(value):
            # An iterator does not say how far it has come, so the statements that have read it are counted.
            token = place.name if place.depth == 0 else f".{place.key}"
            self._add(Place(place.name, self.uses.get(token, 0), place.holder, place.key), "iterator")
        elif in_library <= DEEPEST_IN_A_LIBRARY:
            place.owner = place.name if pytorch.has_state_dict(value) else place.owner
            return [place.attribute(key, member) for key, member in _attributes_of(value)]
        return []


def _is_transparent(value: Any) -> bool:
    return is_users_object(value) or type(value).__module__.partition(".")[0] in (*JAX_LIBRARIES, "types", "argparse")


def _is_worth_it(member: Place, in_library: int) -> bool:
    """A library's own objects hold much that is no state, such as locks and paths."""
    return not in_library or (in_library <= DEEPEST_IN_A_LIBRARY and not is_a(member.value, (str, bytes)))


def _attributes_of(value: Any) -> Iterator[tuple[str, Any]]:
    """Read from its own dict and slots, since a property could run the program's code."""
    with contextlib.suppress(AttributeError):
        yield from [pair for pair in object.__getattribute__(value, "__dict__").items() if type(pair[0]) is str]
    for kind in type(value).__mro__:
        for key in vars(kind).get("__slots__", ()):
            if type(slot := vars(kind).get(key)).__name__ == "member_descriptor":
                try:
                    yield key, slot.__get__(value)  # type: ignore[union-attr]
                except AttributeError:
                    continue


def _is_a_tree(container: Any) -> bool:
    """Whether its members are parts with names of their own, and not the entries of a buffer or a table."""
    if is_mapping(container):
        keys = list(container) if len(container) <= MOST_KEYS else []
        return bool(keys) and all(type(key) is str for key in keys)
    if not is_a(container, (list, tuple)) or not 0 < len(container) <= MOST_MEMBERS:
        return False
    is_object = [not is_array(each) and (hasattr(type(each), "_fields") or _has_dict(each)) for each in container]
    return any(is_object) and (is_a(container, tuple) or any(map(_is_one_of_a_kind, container)))


def _has_dict(value: Any) -> bool:
    return bool(type(value).__dictoffset__) or is_generator(value)


def _is_one_of_a_kind(value: Any) -> bool:
    return pytorch.has_state(value) or is_generator(value) or (is_users_object(value) and not is_a(value, tuple))


def _kind_of_array(value: Any) -> str:
    """JAX's older keys are plain arrays, of two words or of four."""
    is_raw_key = str(value.dtype) == "uint32" and value.shape[-1:] in ((2,), (4,))
    return "key" if is_raw_key or type(value).__name__ == "PRNGKeyArray" else "array"


def _variables_of(frames: list[FrameType]) -> list[Place]:
    places = []
    for frame in frames:
        scope = scope_of(frame)
        for key, value in list(frame.f_locals.items()):
            if type(key) is str and key.isidentifier() and not key.startswith("__"):
                places.append(Place(f"{scope}:{key}" if scope else key, value, frame, key))
    return places


def scope_of(frame: FrameType) -> str:
    name = frame.f_code.co_name
    return "" if name == "<module>" else name


def _globals_of(modules: list[Any], frames: list[FrameType]) -> Iterator[Place]:
    running = [frame.f_globals for frame in frames if not scope_of(frame)]
    for names in modules:
        if not any(names is each for each in running):
            module = Place("", names)
            for key, value in list(names.items()):
                if type(key) is str and not key.startswith("__"):
                    yield Place(key, value, module, key)


def global_generators() -> Iterator[Place]:
    yield Place("<random>", vars(random)["_inst"])
    if generator := library("numpy.random", "mtrand", "_rand"):
        yield Place("<numpy.random>", generator)
    if generator := library("torch", "default_generator"):
        yield Place("<torch>", generator)
        if (cuda := library("torch", "cuda")) and hasattr(cuda, "default_generators") and cuda.is_initialized():
            yield Place("<torch.cuda>", sys.modules["torch"].cuda.default_generators[cuda.current_device()])
