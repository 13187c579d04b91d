"""All that a restart could have learned of the state that it began from."""

from __future__ import annotations

import os
from pathlib import PurePosixPath

MOST_PATHS = 10_000


class Footprint:
    """Paths start from the checkpoint folder. sweep/restart/same-view.ts says what each way of touching one shows."""

    def __init__(self) -> None:
        ways = "opened", "looked", "replaced", "moved", "cleared"
        self.ways: dict[str, set[str]] = {way: set() for way in ways}
        # What was opened or moved, but for the folders that were then cleared. They were opened only to be listed.
        self.used: set[str] = set()

    def note(self, way: str, relative: str | None) -> None:
        if relative is None or self.is_own(relative):
            return
        self.ways[way].add(relative)
        if way == "moved":
            self.used.add(relative)

    def is_own(self, relative: str) -> bool:
        """What it has written itself tells it nothing of the state."""
        cleared = self.ways["cleared"]
        is_in_cleared = bool(cleared) and any(str(parent) in cleared for parent in PurePosixPath(relative).parents)
        return is_in_cleared or relative in self.ways["replaced"]

    def note_open(self, relative: str | None, flags: int) -> None:
        empties = flags & os.O_TRUNC and flags & os.O_CREAT and not flags & os.O_EXCL
        if relative is not None and not empties:
            self.used.add(relative)
        self.note("replaced" if empties else "opened", relative)

    def note_folder_removed(self, relative: str | None) -> None:
        """Only for a folder that is empty, so that the call will succeed."""
        if relative and not any(path.startswith(f"{relative}/") for path in self.used):
            self.note("cleared", relative)
            self.used.discard(relative)

    def summary(self) -> dict[str, list[str]] | None:
        is_whole = sum(map(len, self.ways.values())) <= MOST_PATHS
        return {way: sorted(paths) for way, paths in self.ways.items()} if is_whole else None
