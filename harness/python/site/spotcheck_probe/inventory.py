"""Finds what a program trains with, and what the program itself calls each thing."""

from __future__ import annotations

import gc
import inspect
import os
import random
import sys
import sysconfig
import weakref
from collections.abc import Iterator
from itertools import compress
from types import FrameType, ModuleType
from typing import Any

from .order import Places

LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
SPOTCHECK = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
# The frame's, ours and that of the call which counts them. With more, the program holds it as its `locals()`.
REFERENCES_TO_OWN_SNAPSHOT = 3


def is_a(value: Any, kinds: Any) -> bool:
    """`isinstance` asks a proxy for its class, and that can run the program's code."""
    return issubclass(type(value), kinds)


def is_users_object(value: Any) -> bool:
    home = getattr(sys.modules.get(str(type(value).__module__)), "__file__", None)
    is_users = home is not None and not home.startswith((*LIBRARIES, SPOTCHECK))
    return is_users and hasattr(value, "__dict__") and not is_a(value, (type, ModuleType))


def variables() -> list[tuple[str, Any]]:
    """Those of the program's own frames, the outermost first."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if not frame.f_code.co_filename.startswith((*LIBRARIES, SPOTCHECK, "<")):
            frames.insert(0, frame)
        frame = frame.f_back
    return [pair for each in frames for pair in _variables_of(each)]


def _variables_of(frame: FrameType) -> list[tuple[str, Any]]:
    held = frame.f_locals
    pairs = list(held.items())
    # Before Python 3.13 a function's frame keeps this snapshot, and with it tensors that the program means to free.
    is_snapshot = frame.f_code.co_flags & inspect.CO_OPTIMIZED and type(held) is dict
    if is_snapshot and sys.getrefcount(held) <= REFERENCES_TO_OWN_SNAPSHOT:
        for name in frame.f_code.co_varnames:
            held.pop(name, None)
    return pairs


def _variables_and_attributes() -> Iterator[tuple[str, Any]]:
    found = variables()
    yield from found
    for name, value in found:
        if is_users_object(value):
            members = {**vars(value), **vars(value).get("_modules", {})}
            yield from ((f"{name}.{key}", member) for key, member in members.items())


class Inventory:
    """It holds modules and optimizers weakly, so that the program can free them."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        named = list(_variables_and_attributes())
        self._names = {id(value): name for name, value in reversed(named)}
        schedulers = getattr(torch.optim.lr_scheduler, "LRScheduler", torch.optim.lr_scheduler._LRScheduler)
        scalers = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)
        kinds = (torch.nn.Module, torch.optim.Optimizer, schedulers, scalers)
        live = _instances_of(kinds)

        modules = [each for each in live if is_a(each, torch.nn.Module) and "_modules" in vars(each)]
        children = {id(child) for module in modules for child in module._modules.values()}
        self.models = self._by_name([module for module in modules if id(module) not in children])
        # A wrapper only forwards to the optimizer that has the state.
        optimizers = [each for each in live if is_a(each, torch.optim.Optimizer) and "param_groups" in vars(each)]
        self._seen = weakref.WeakValueDictionary({id(each): each for each in optimizers})
        self.classes = {type(each) for each in live if is_a(each, kinds[:2])}
        self._name_by_parameters([each for each in optimizers if id(each) not in self._names])
        self.optimizers = self._by_name(optimizers)
        self.schedulers = self._by_name([each for each in live if is_a(each, schedulers)])
        self.scalers = self._by_name([each for each in live if is_a(each, scalers)])

        own = [(name, value) for name, value in named if self._names[id(value)] == name]
        self.owners = self._by_name([value for _, value in own if is_users_object(value) and _is_weakly_held(value)])
        numpy_random = sys.modules.get("numpy.random")
        of_numpy = (numpy_random.Generator, numpy_random.RandomState) if numpy_random else ()
        generators = (torch.Generator, random.Random, *of_numpy)
        self.generators = {name: value for name, value in own if is_a(value, generators)}

    def has_seen(self, optimizer: Any) -> bool:
        return self._seen.get(id(optimizer)) is optimizer

    def _name_by_parameters(self, unnamed: list[Any]) -> None:
        """Optimizers of one class that are kept in a list, as Lightning keeps them, are known by what they train."""
        places = Places(dict(self.models))
        kinds = [type(each) for each in unnamed]
        for optimizer in unnamed:
            first = next(map(id, places.parameters_of(optimizer)), 0)
            if kinds.count(type(optimizer)) > 1 and first in places.names:
                trained = f"{places.holders[first]}.{places.names[first]}"
                self._names[id(optimizer)] = f"{type(optimizer).__name__}({trained})"

    def _by_name(self, things: list[Any]) -> weakref.WeakValueDictionary[str, Any]:
        """Two that have no name but their class's could be mixed up between runs, and are left out."""
        names = [self._names.get(id(thing), type(thing).__name__) for thing in things]
        unique = {name: thing for name, thing in zip(names, things) if names.count(name) == 1}
        return weakref.WeakValueDictionary(dict(sorted(unique.items())))


def _instances_of(kinds: tuple[type, ...]) -> list[Any]:
    """There are some 300,000 objects, so they are gone through once, and in C."""
    classes, unseen = set(), list(kinds)
    while unseen:
        classes.add(kind := unseen.pop())
        unseen += type.__subclasses__(kind)
    everything = gc.get_objects()
    return list(compress(everything, map(classes.__contains__, map(type, everything))))


def _is_weakly_held(value: Any) -> bool:
    return hasattr(value, "__weakref__")
