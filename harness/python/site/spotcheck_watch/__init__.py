"""The part of `spotcheck watch` that runs inside a real job. It needs nothing but the standard library."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any

from spotcheck_imports import after_import

from .options import VARIABLE, Options
from .watch import Watch

# Each library, with the adapter that watches it and the function there that is given it.
ADAPTERS = {
    "torch": ("pytorch", "attach"),
    "jax": ("jax", "attach"),
    "optax": ("jax", "attach_optax"),
    "orbax.checkpoint": ("jax", "attach_orbax"),
}


@functools.cache
def install() -> None:
    # A sweep starts the program over on purpose, and would take the records for its checkpoint.
    if "SPOTCHECK_PROBE_FILE" not in os.environ:
        watch = Watch(Options.parse(os.environ[VARIABLE]))
        for name, adapter in ADAPTERS.items():
            after_import(name, functools.partial(_attach, watch, *adapter))


def _attach(watch: Watch, adapter: str, function: str, library: Any) -> None:
    # spotcheck may be installed in the user's folder, where a run must write nothing unasked.
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        watch.guarded(lambda: getattr(importlib.import_module(f"{__name__}.{adapter}"), function)(library, watch))
    finally:
        sys.dont_write_bytecode = wrote_none
