"""Puts a model's tensors in an order that is the same in every process, which the order of a set is not."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any


def sorted_among_themselves(items: Iterable[Any], moves: Callable[[Any], bool], key: Callable[[Any], Any]) -> list[Any]:
    """The items that do not move keep their places."""
    items = list(items)
    moved = iter(sorted(filter(moves, items), key=key))
    return [next(moved) if moves(item) else item for item in items]


def named_parameters_of(model: Any) -> list[tuple[str, Any]]:
    named: dict[int, tuple[str, Any]] = {}
    for prefix, module in _modules_of(model, "", set()):
        for name, parameter in _in_order(module, module._parameters):
            named.setdefault(id(parameter), (prefix + name, parameter))
    return list(named.values())


def saved_buffers_of(model: Any) -> list[Any]:
    return [
        buffer
        for _, module in _modules_of(model, "", set())
        for name, buffer in _in_order(module, module._buffers)
        if name not in module._non_persistent_buffers_set
    ]


def _modules_of(module: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if id(module) not in seen:
        seen.add(id(module))
        yield prefix, module
        for name, child in _in_order(module, module._modules):
            yield from _modules_of(child, f"{prefix}{name}.", seen)


def _in_order(module: Any, members: Any) -> list[tuple[str, Any]]:
    """As they were added, but by name where the names were computed, since a loop over a set may have added those."""
    present = [pair for pair in members.items() if pair[1] is not None]
    kind: type = type(module)
    written = _names_written_in(kind) if len(present) > 1 else None
    if written is None:
        return present
    return sorted_among_themselves(present, lambda pair: pair[0] not in written, lambda pair: _natural(pair[0]))


@functools.lru_cache(maxsize=1024)
def _names_written_in(kind: type) -> frozenset[str] | None:
    """The names that a class's source spells out. None for PyTorch's own layers and lists, whose order is fixed."""
    own = [each for each in kind.__mro__ if not each.__module__.startswith(("torch.", "builtins"))]
    bases = {each.__name__ for each in kind.__mro__ if each not in own}
    if len(bases - {"Module", "object"}) > 0 and not bases & {"ModuleDict", "ParameterDict"}:
        return None
    methods = [inspect.unwrap(value) for each in own for name, value in vars(each).items() if _builds(name, value)]
    codes = [method.__code__ for method in methods if type(method) is FunctionType]
    return frozenset(name for code in codes for name in (*code.co_names, *code.co_consts) if type(name) is str)


def _builds(name: str, value: Any) -> bool:
    return type(value) is FunctionType and name != "forward"


def _natural(name: str) -> tuple[list[Any], str]:
    """`layer2` comes before `layer10`."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))], name


class Places:
    """Where each parameter stands in the program's models. An optimizer's own order is never used where one does."""

    def __init__(self, models: dict[str, Any]) -> None:
        self.named = {name: named_parameters_of(model) for name, model in models.items()}
        self.holders: dict[int, str] = {}
        self.names: dict[int, str] = {}
        self._indexes: dict[int, int] = {}
        for holder, own in self.named.items():
            for name, parameter in own:
                self.holders.setdefault(id(parameter), holder)
                self.names.setdefault(id(parameter), name)
                self._indexes.setdefault(id(parameter), len(self._indexes))

    def in_order(self, parameters: Iterable[Any]) -> list[Any]:
        """Each once. Those of no model keep their order, and come last."""
        return sorted({id(each): each for each in parameters}.values(), key=self._index_of)

    def parameters_of(self, optimizer: Any) -> list[Any]:
        """While ZeRO steps one group it hides the others, whose parameters then show only in the state."""
        grouped = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        return self.in_order([*grouped, *(key for key in optimizer.state if hasattr(key, "requires_grad"))])

    def groups_of(self, optimizer: Any) -> list[dict[str, Any]]:
        last = len(self._indexes)
        return sorted(optimizer.param_groups, key=lambda group: min(map(self._index_of, group["params"]), default=last))

    def _index_of(self, parameter: Any) -> int:
        return self._indexes.get(id(parameter), len(self._indexes))
