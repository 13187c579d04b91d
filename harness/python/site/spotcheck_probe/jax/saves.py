"""Notices that the program saves. JAX has no `state_dict`, so the signs are a call of Orbax and a new file."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

# Each is given the kind of a sign, as `Saves` knows them.
listeners: list[Callable[[str], None]] = []


def watch_orbax(orbax: Any) -> None:
    """It writes its files on other threads, by when training may have gone on."""
    for kind in orbax.Checkpointer, orbax.AsyncCheckpointer:
        kind.save = _watched(kind.save)


def _watched(method: Any) -> Any:
    @functools.wraps(method)
    def save(*arguments: Any, **named: Any) -> Any:
        _tell("optimizer")
        return method(*arguments, **named)

    return save


def watch_files() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    # A log is opened to append to, as the probe's own file is.
    if event == "open" and len(arguments) == 3 and type(mode := arguments[1]) is str and mode[:1] in ("w", "x"):
        _tell("model")


def _tell(kind: str) -> None:
    for listener in listeners:
        listener(kind)
