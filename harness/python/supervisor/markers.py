"""Shows a program the files that SageMaker's uploader puts beside its checkpoints."""

from __future__ import annotations

import os
import time

from keeper import TICK_SECONDS

SUFFIX = ".sagemaker-uploaded"


class Markers:
    """They are laid just as the program opens a folder to list it, so that every run meets them at the same moments."""

    def __init__(self) -> None:
        self.started_at = time.time() - TICK_SECONDS

    def lay_in(self, folder: str) -> list[str]:
        """Returns the names of the markers that are then there."""
        entries = {entry.name: entry for entry in os.scandir(folder)}
        # A restored file has the time at which it was first written, and is not uploaded again.
        wanted = {
            name + SUFFIX
            for name, entry in entries.items()
            if not name.endswith(SUFFIX) and entry.is_file() and entry.stat().st_mtime >= self.started_at
        }
        for name in wanted - entries.keys():
            os.close(os.open(os.path.join(folder, name), os.O_CREAT | os.O_EXCL, 0o644))
        for name in entries.keys() - wanted:
            if name.endswith(SUFFIX):
                os.unlink(os.path.join(folder, name))
        return sorted(wanted)
