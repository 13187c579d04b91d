"""Leaves a library's import untraced. Tracing would double its time, and none of the user's lines run in it."""

from __future__ import annotations

import builtins
import functools
import importlib.util
import sys
from typing import Any

from .notes import is_users_file


def pause_tracing_in_imports() -> None:
    plain_import = builtins.__import__

    def untraced_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        tracer = sys.gettrace()
        if not tracer or level or name in sys.modules or not _is_library(name.partition(".")[0]):
            return plain_import(name, globals, locals, fromlist, level)
        sys.settrace(None)
        builtins.__import__ = plain_import
        try:
            return plain_import(name, globals, locals, fromlist, level)
        finally:
            if builtins.__import__ is plain_import:
                builtins.__import__ = untraced_import
            sys.settrace(tracer)

    builtins.__import__ = untraced_import


@functools.cache
def _is_library(package: str) -> bool:
    try:
        origin = getattr(importlib.util.find_spec(package), "origin", None)
    except (ImportError, ValueError):
        return False
    return bool(origin and origin.endswith(".py") and not is_users_file(origin))
