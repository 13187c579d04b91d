"""Acts on a library once the program has imported it, which spares all other programs the import."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any, Callable


def after_import(name: str, act: Callable[[Any], None]) -> None:
    if name in sys.modules:
        act(sys.modules[name])
    else:
        sys.meta_path.insert(0, Watcher(name, act))


class Watcher:
    """Libraries look for a module several times before they import it, so a search alone sets nothing off."""

    def __init__(self, name: str, act: Callable[[Any], None]) -> None:
        self.name, self.act, self.is_searching = name, act, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.name or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_act(module: Any) -> None:
            execute(module)
            self.act(module)

        spec.loader.exec_module = execute_and_act
        return spec
