"""Notices that the program saves, by its asking a model or an optimizer for a `state_dict`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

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
