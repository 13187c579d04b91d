"""Follows a program's live state from inside its interpreter. An adapter waits for its framework to be imported."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from spotcheck_imports import after_import

# Each library, with the adapter that follows it and the function there that is given it. A library that imports JAX is
# only half loaded when JAX is ready, so each has its own turn.
ADAPTERS = {
    "torch": ("pytorch", "attach"),
    "jax": ("jax", "attach"),
    "optax": ("jax", "attach_optax"),
    "orbax.checkpoint": ("jax", "attach_orbax"),
}

# These are called on the training thread with an update's number, from 1, just before its line is written. The
# program's variables then still hold the state that the update starts from.
before_update: list[Callable[[int], None]] = []


def install() -> None:
    if "SPOTCHECK_PROBE_FILE" in os.environ:
        for name, adapter in ADAPTERS.items():
            after_import(name, functools.partial(_attach, *adapter))


def _attach(adapter: str, function: str, library: Any) -> None:
    # spotcheck may be installed in the user's folder, where a run must write nothing unasked.
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        journal = importlib.import_module(f"{__name__}.journal").shared()
        follower = f"{__name__}.{adapter}.follower"
        journal.guarded(lambda: getattr(importlib.import_module(follower), function)(library, journal))
    finally:
        sys.dont_write_bytecode = wrote_none
