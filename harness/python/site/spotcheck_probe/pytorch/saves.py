"""Notices that the program saves, by its asking a model or an optimizer for a `state_dict`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

# So many saves are followed, and one more for each so many updates, so that a history stays small.
SAVES_AT_FIRST = {"model": 100, "optimizer": 500}
UPDATES_FOR_A_SAVE = 50
# A model that is asked after more updates in a row is being averaged.
MOST_IN_A_ROW = 3
MOST_READ_IN_VAIN = 8

listeners: list[Callable[[Any], None]] = []


def watch_state_dicts(classes: Iterable[type]) -> None:
    """PyTorch has no global hook for this, and a class that overrides the method need not call its base's."""
    for kind in {base for each in classes for base in each.__mro__}:
        method = vars(kind).get("state_dict")
        if type(method) is FunctionType and not hasattr(method, "is_watched_by_spotcheck"):
            kind.state_dict = _watched(method)  # type: ignore[attr-defined]


def _watched(method: Any) -> Any:
    # cloudpickle copies a script's class with all that its methods close over, so this closes over nothing of ours.
    @functools.wraps(method)
    def state_dict(self: Any, *arguments: Any, **named: Any) -> Any:
        _tell(self)
        return method(self, *arguments, **named)

    vars(state_dict)["is_watched_by_spotcheck"] = True
    return state_dict


def _tell(asked: Any) -> None:
    for listener in listeners:
        listener(asked)


class Saves:
    """Which calls of `state_dict` are followed as saves. Each of the two kinds counts once between two updates."""

    def __init__(self) -> None:
        self.followed: set[str] = set()
        self._asked_after = {"model": 0, "optimizer": 0}
        self._counts = {"model": 0, "optimizer": 0}
        self._in_a_row = 0
        self._read_in_vain = 0

    def is_new(self, kind: str, updates: int) -> bool:
        return self._asked_after[kind] != updates

    def admit(self, kind: str, updates: int) -> bool:
        if kind == "model":
            self._in_a_row = self._in_a_row + 1 if self._asked_after[kind] == updates - 1 else 1
        self._asked_after[kind] = updates
        is_average = kind == "model" and self._in_a_row > MOST_IN_A_ROW
        if is_average or self._counts[kind] >= SAVES_AT_FIRST[kind] + updates // UPDATES_FOR_A_SAVE:
            return False
        self._counts[kind] += 1
        self.followed.add(kind)
        return True

    def is_worth_reading_whole(self) -> bool:
        """A save asks for the model first, when it cannot yet be known whether the optimizer will follow."""
        return "optimizer" in self.followed or self._read_in_vain < MOST_READ_IN_VAIN

    def take(self) -> set[str]:
        """What was followed since the last update."""
        followed, self.followed = self.followed, set()
        self._read_in_vain += followed == {"model"}
        return followed
