"""Puts a stand-in wherever a function was imported to, since a warm start loads libraries before the probe."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def replace_everywhere(pairs: list[tuple[Any, Any]], by_type: dict[type, Callable[[Any], Any]]) -> None:
    """Each pair is a function and its stand-in. `by_type` makes one for any value of a type, also in a class."""
    stand_ins = {id(original): stand_in for original, stand_in in pairs}
    # A module that names none of these has nothing to replace, and most do not.
    telling = {*stand_ins, id(sys.modules["jax"])}

    def replaced(value: Any) -> Any:
        if type(value) is staticmethod and type(value.__func__) in by_type:
            return staticmethod(replaced(value.__func__))
        if id(value) not in stand_ins and type(value) in by_type:
            stand_ins[id(value)] = by_type[type(value)](value)
        return stand_ins.get(id(value), value)

    for name, module in list(sys.modules.items()):
        # JAX's own use of them is no call of the program's.
        if name.startswith(("jax.", "spotcheck_probe")) or not issubclass(type(module), ModuleType):
            continue
        # A lazy module would load itself at any attribute that it is asked for.
        members = object.__getattribute__(module, "__dict__")
        values = list(members.values())
        if telling.isdisjoint(map(id, values)) and by_type.keys().isdisjoint(map(type, values)):
            continue
        members.update({key: new for key, value in list(members.items()) if (new := replaced(value)) is not value})
        for kind in values:
            if issubclass(type(kind), type) and vars(kind).get("__module__") == name:
                for key, value in list(vars(kind).items()):
                    if (new := replaced(value)) is not value:
                        setattr(kind, key, new)
