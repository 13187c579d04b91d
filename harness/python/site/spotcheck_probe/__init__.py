"""Follows a PyTorch program's live state from inside its interpreter. It imports nothing that the program does not."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any

from .follower import Follower


def install() -> None:
    if "SPOTCHECK_PROBE_FILE" not in os.environ:
        return
    if "torch" in sys.modules:
        Follower(sys.modules["torch"]).attach()
    else:
        sys.meta_path.insert(0, AfterTorch())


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
            Follower(module).attach()

        spec.loader.exec_module = execute_and_attach
        return spec
