"""Keeps account of the files that a traced run touches."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Any

from paths import innermost, inside

MOST_TOLD = 10_000
LISTS = "reads", "workReads", "truncated", "sought", "made", "renamedTo", "mapped", "ports", "markers"


class Ledger:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.seen: dict[str, set[Any]] = {name: set() for name in LISTS}
        self.writes = 0
        self.elsewhere: Counter[str] = Counter()
        self.is_saved: dict[str, bool] = settings.get("isSaved", {})
        self.watched = set(settings.get("watched", []))

    def summary(self) -> dict[str, Any]:
        lists = {name: sorted(values)[:MOST_TOLD] for name, values in self.seen.items()}
        return {**lists, "writes": self.writes, "writesElsewhere": dict(self.elsewhere.most_common(MOST_TOLD))}

    def in_checkpoint(self, path: str) -> str | None:
        """Its name in a state: the path from the checkpoint folder, or the whole one of a save that lies elsewhere."""
        folder = self.settings["folder"]
        deepest = innermost(path, [folder, *self.is_saved]) if self.is_saved else folder
        if deepest == folder:
            return inside(path, folder)
        return path if self.is_saved.get(deepest or "") and "/__pycache__" not in path else None

    def opened(self, path: str, flags: int) -> None:
        if flags & os.O_TRUNC:
            self.seen["truncated"].add(path)
        # A database is opened to read and write at once.
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_DIRECTORY):
            return
        if relative := self.in_checkpoint(path):
            self.seen["reads"].add(relative)
        if relative := inside(path, self.settings["workingFolder"]):
            self.seen["workReads"].add(relative)
        if not flags & os.O_CREAT:
            self.looked_for(path)

    def looked_for(self, path: str) -> None:
        if self.watched and path not in self.elsewhere and re.sub(r"\d+", "#", path) in self.watched:
            self.seen["sought"].add(path)

    def written(self, path: str, by: str, appends: bool) -> None:
        """`by` is the kind of call: open, rename, link or write."""
        relative = self.in_checkpoint(path)
        if relative is None:
            # A log is written once, however often it is opened.
            self.elsewhere[path] += not appends or path not in self.elsewhere
            return
        self.writes += by == "open"
        self.seen["renamedTo" if by == "rename" else "made"].add(relative)
