"""Copies a save just before the run that wrote it overwrites or deletes it, so that it can be compared too."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import time

MOST_BYTES = 64 * 2**20
MOST_FILES = 256
# File times lag the clock by up to this.
TICK_SECONDS = 0.01


class Keeper:
    """Copies go to `into/GENERATION/PATH`. A generation ends when a path comes again: a folder stays together."""

    def __init__(self, into: str) -> None:
        self.into = into
        self.started_at = time.time() - TICK_SECONDS
        self.generation = self.bytes = self.files = 0
        # The saves that there was no room to copy, with their sizes.
        self.uncopied: list[tuple[str, int]] = []

    def keep(self, path: str, relative: str) -> None:
        try:
            found = os.lstat(path)
        except OSError:
            return
        # A restored file has the time at which it was first written.
        is_own = stat.S_ISREG(found.st_mode) and found.st_size > 0 and found.st_mtime >= self.started_at
        if is_own and not self._copy(path, relative, found.st_size):
            self.uncopied.append((relative, found.st_size))

    def _copy(self, path: str, relative: str, size: int) -> bool:
        if self.bytes + size > MOST_BYTES or self.files >= MOST_FILES:
            return False
        self.generation += os.path.lexists(self._copy_of(relative))
        try:
            os.makedirs(os.path.dirname(self._copy_of(relative)), exist_ok=True)
            shutil.copyfile(path, self._copy_of(relative))
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(self._copy_of(relative))
            return False
        self.bytes += size
        self.files += 1
        return True

    def _copy_of(self, relative: str) -> str:
        # A save that lies elsewhere is named by its whole path.
        return f"{self.into}/{self.generation:03}{'-whole' if relative.startswith('/') else ''}/{relative}"
