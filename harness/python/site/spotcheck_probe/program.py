"""Tells the user's program from its libraries, and reads its variables."""

from __future__ import annotations

import inspect
import os
import signal
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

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
    return [pair for each in frames for pair in variables_of(each)]


def variables_of(frame: FrameType) -> list[tuple[str, Any]]:
    held = frame.f_locals
    pairs = list(held.items())
    # Before Python 3.13 a function's frame keeps this snapshot, and with it tensors that the program means to free.
    is_snapshot = frame.f_code.co_flags & inspect.CO_OPTIMIZED and type(held) is dict
    if is_snapshot and sys.getrefcount(held) <= REFERENCES_TO_OWN_SNAPSHOT:
        for name in frame.f_code.co_varnames:
            held.pop(name, None)
    return pairs


def variables_and_attributes() -> Iterator[tuple[str, Any]]:
    found = variables()
    yield from found
    for name, value in found:
        if is_users_object(value):
            members = {**vars(value), **vars(value).get("_modules", {})}
            yield from ((f"{name}.{key}", member) for key, member in members.items())


def is_weakly_held(value: Any) -> bool:
    return hasattr(value, "__weakref__")


def is_from_signal_handler(error: Exception) -> bool:
    """A handler runs wherever the program happens to be, and what it raises is the program's to catch."""
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    codes = {getattr(getattr(each, "func", each), "__code__", None) for each in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))
