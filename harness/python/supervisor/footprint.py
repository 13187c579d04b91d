"""All that a restart could have learned of the state that it began from, and when."""

from __future__ import annotations

import os
import time

MOST_TOUCHES = 100_000


class Footprint:
    """Paths start from the checkpoint folder. sweep/restart/same-view.ts says what each way of touching one shows."""

    def __init__(self) -> None:
        # By way and path: the first time and the last, in epoch milliseconds.
        self.touches: dict[tuple[str, str], list[float]] = {}
        self.cleared: set[str] = set()
        # What was opened or moved, but for the folders that were then cleared. They were opened only to be listed.
        self.used: set[str] = set()

    def note(self, way: str, relative: str | None) -> None:
        if relative is None or self.is_own(relative):
            return
        now = time.time() * 1000
        self.touches.setdefault((way, relative), [now, now])[1] = now
        if way == "moved":
            self.used.add(relative)
        if way == "cleared":
            self.cleared.add(relative)

    def is_own(self, relative: str) -> bool:
        """What it has written itself tells it nothing of the state."""
        folder = relative
        while self.cleared and (folder := folder.rpartition("/")[0]):
            if folder in self.cleared:
                return True
        return ("replaced", relative) in self.touches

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

    def summary(self) -> list[tuple[str, str, float, float]] | None:
        if len(self.touches) > MOST_TOUCHES:
            return None
        return [(way, path, first, last) for (way, path), (first, last) in sorted(self.touches.items())]
