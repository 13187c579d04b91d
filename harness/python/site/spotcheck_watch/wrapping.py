"""Stands in for the functions by which libraries write and read saves."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from spotcheck_imports import after_import
from spotcheck_probe.program import is_a

# It is told of a call's arguments, and what it returns is told of the result.
Listener = Callable[[list[Any]], Any]
DEEPEST = 12
MOST_MEMBERS = 20_000
# A save has its parts under its first keys, and a long list of other things need not be gone through.
MOST_KEYS = 32
PLAIN = frozenset({int, float, bool, str, bytes, type(None)})

# cloudpickle copies a function with all that it closes over, so a stand-in knows only its place here.
_listeners: list[Listener] = []


def listen_to(module: str, function: str, listener: Listener) -> None:
    """Also where the function was imported to, since the watch may be turned on after the program's imports."""

    def replace(library: Any) -> None:
        if (original := vars(library).get(function)) is None:
            return
        stand_in = standing_in_for(original, listener)
        stand_in.__module__ = module
        for each in list(sys.modules.values()):
            # A lazy module would load itself at any attribute that it is asked for.
            members = object.__getattribute__(each, "__dict__") if is_a(each, type(sys)) else {}
            if members.get(function) is original:
                members[function] = stand_in

    after_import(module, replace)


def standing_in_for(original: Any, listener: Listener) -> Any:
    place = len(_listeners)
    _listeners.append(listener)

    @functools.wraps(original)
    def stand_in(*arguments: Any, **named: Any) -> Any:
        after = _tell(place, [*arguments, *named.values()])
        result = original(*arguments, **named)
        if after:
            after(result)
        return result

    return stand_in


def holding_back(arguments: list[Any], check: Callable[[], None]) -> Callable[[Any], None] | None:
    """Runs a check that may end the process before a write. A file that is open already would be left empty by that.

    So such a write is let through, and the check comes straight after it, before the file can be renamed into place.
    """
    if not (files := [each for each in arguments if hasattr(type(each), "flush")]):
        check()
        return None

    def flush_and_check(_: Any) -> None:
        for file in files:
            file.flush()
        check()

    return flush_and_check


def _tell(place: int, arguments: list[Any]) -> Any:
    return _listeners[place](arguments) if place < len(_listeners) else None


def members_of(
    value: Any, inside: Callable[[Any], list[Any] | None] = lambda _: None, of_each: int = MOST_MEMBERS
) -> Iterator[Any]:
    """Nested lists and dicts, and the first members `of_each`. `inside` opens other kinds of container."""
    unseen = [(value, 0)]
    for value, depth in itertools.islice(unseen, MOST_MEMBERS):
        yield value
        own = value.values() if is_a(value, Mapping) else value if is_a(value, (list, tuple)) else inside(value)
        if own and depth < DEEPEST and len(unseen) < MOST_MEMBERS:
            members = itertools.islice(own, of_each)
            unseen += [(member, depth + 1) for member in members if type(member) not in PLAIN]
