"""All that a restart could have learned of the state that it began from."""

from __future__ import annotations

import os

MOST_PATHS = 10_000


class Footprint:
    """Paths start from the checkpoint folder. sweep/restart/same-view.ts says what each way of touching one shows."""

    def __init__(self) -> None:
        self.ways: dict[str, set[str]] = {way: set() for way in ("opened", "looked", "replaced", "moved")}

    def note(self, way: str, relative: str | None) -> None:
        # What it has written itself tells it nothing of the state.
        if relative is not None and relative not in self.ways["replaced"]:
            self.ways[way].add(relative)

    def note_open(self, relative: str | None, flags: int) -> None:
        empties = flags & os.O_TRUNC and flags & os.O_CREAT and not flags & os.O_EXCL
        self.note("replaced" if empties else "opened", relative)

    def summary(self) -> dict[str, list[str]] | None:
        is_whole = sum(map(len, self.ways.values())) <= MOST_PATHS
        return {way: sorted(paths) for way, paths in self.ways.items()} if is_whole else None
