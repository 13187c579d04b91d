"""Finds what a program trains with, and what the program itself calls each thing."""

from __future__ import annotations

import gc
import weakref
from itertools import compress
from typing import Any

from ..plain_state import generator_classes
from ..program import is_a, is_users_object, is_weakly_held, variables_and_attributes
from .order import Places


class Inventory:
    """It holds modules and optimizers weakly, so that the program can free them."""

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        named = list(variables_and_attributes())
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
        self.owners = self._by_name([value for _, value in own if is_users_object(value) and is_weakly_held(value)])
        generators = (torch.Generator, *generator_classes())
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
