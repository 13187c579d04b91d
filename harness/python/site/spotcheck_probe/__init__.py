"""Follows a PyTorch program's live state from inside its interpreter. It waits for PyTorch to be imported."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from spotcheck_imports import after_import


def install() -> None:
    if "SPOTCHECK_PROBE_FILE" in os.environ:
        after_import("torch", attach)


def attach(torch: Any) -> None:
    # spotcheck may be installed in the user's folder, where a run must write nothing unasked.
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        follower = importlib.import_module(f"{__name__}.follower")
    finally:
        sys.dont_write_bytecode = wrote_none
    follower.Follower(torch).attach()
