"""Keeps account of the files that a traced run touches, and refuses the changes that would harm the user's."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Any

MOST_TOLD = 10_000
LISTS = "reads", "workReads", "truncated", "sought", "made", "renamedTo", "refused", "mapped", "ports", "markers"


def inside(path: str, folder: str | None) -> str | None:
    """The path from the folder, if it is the folder or lies in it."""
    return path[len(folder) + 1 :] if folder and (path + "/").startswith(folder + "/") else None


class Ledger:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.seen: dict[str, set[Any]] = {name: set() for name in LISTS}
        self.writes = 0
        self.elsewhere: Counter[str] = Counter()
        self.watched = set(settings.get("watched", []))

    def summary(self) -> dict[str, Any]:
        lists = {name: sorted(values)[:MOST_TOLD] for name, values in self.seen.items()}
        return {**lists, "writes": self.writes, "writesElsewhere": dict(self.elsewhere.most_common(MOST_TOLD))}

    def opened(self, path: str, flags: int) -> None:
        if flags & os.O_TRUNC:
            self.seen["truncated"].add(path)
        # A database is opened to read and write at once.
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_DIRECTORY):
            return
        for name, folder in ("reads", "folder"), ("workReads", "workingFolder"):
            if relative := inside(path, self.settings[folder]):
                self.seen[name].add(relative)
        if not flags & os.O_CREAT:
            self.looked_for(path)

    def looked_for(self, path: str) -> None:
        if self.watched and path not in self.elsewhere and re.sub(r"\d+", "#", path) in self.watched:
            self.seen["sought"].add(path)

    def written(self, path: str, by: str, appends: bool) -> None:
        """`by` is the kind of call: open, rename, link or write."""
        relative = inside(path, self.settings["folder"])
        if relative is None:
            # A log is written once, however often it is opened.
            self.elsewhere[path] += not appends or path not in self.elsewhere
            return
        self.writes += by == "open"
        self.seen["renamedTo" if by == "rename" else "made"].add(relative)

    def refuses(self, path: str, changes: bool, follows_link: bool) -> bool:
        """Without mounts, a run works in a copy of the user's folder, and must not reach past it."""
        guard = self.settings.get("guard")
        if not guard or not (changes or guard.get("hidden")):
            return False
        if changes:
            parent, name = os.path.split(path)
            path = os.path.realpath(path) if follows_link else os.path.join(os.path.realpath(parent), name)
        is_hidden = inside(path, guard.get("hidden")) is not None
        is_guarded = changes and inside(path, guard["folder"]) and inside(path, guard["except"]) is None
        if not is_hidden and not (is_guarded and self._is_users(path, guard)):
            return False
        self.seen["refused"].add(path)
        return True

    @staticmethod
    def _is_users(path: str, guard: dict[str, Any]) -> bool:
        try:
            found = os.lstat(path)
        except OSError:
            return not guard["allowsNewFiles"]
        # An empty file, such as a lock, holds nothing to lose.
        return found.st_size > 0 and (not guard["allowsNewFiles"] or found.st_ctime < guard["since"])
