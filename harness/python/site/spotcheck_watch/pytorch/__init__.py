"""Watches a PyTorch job."""

from __future__ import annotations

from typing import Any

from ..watch import Watch
from .saving import Saving
from .watcher import Watcher


def attach(torch: Any, watch: Watch) -> None:
    watcher = Watcher(torch, watch)
    watcher.attach()
    watcher.loading.attach()
    Saving(watcher).attach()
