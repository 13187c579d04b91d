"""Follows a PyTorch program's live state from inside its interpreter. It waits for PyTorch to be imported."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from typing import Any


def install() -> None:
    if "SPOTCHECK_PROBE_FILE" not in os.environ:
        return
    if "torch" in sys.modules:
        attach(sys.modules["torch"])
    else:
        sys.meta_path.insert(0, AfterTorch())


def attach(torch: Any) -> None:
    # spotcheck may be installed in the user's folder, where a run must write nothing unasked.
    wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        follower = importlib.import_module(f"{__name__}.follower")
    finally:
        sys.dont_write_bytecode = wrote_none
    follower.Follower(torch).attach()


class AfterTorch:
    """Attaches once the program has imported PyTorch. Libraries look for it several times before they do."""

    is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_attach(module: Any) -> None:
            execute(module)
            attach(module)

        spec.loader.exec_module = execute_and_attach
        return spec
