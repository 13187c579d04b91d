"""Copies a save just before the run that wrote it overwrites or deletes it, so that it can be compared too."""

from __future__ import annotations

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

    def keep(self, path: str, relative: str) -> None:
        try:
            found = os.lstat(path)
            # A restored file has the time at which it was first written.
            is_own = stat.S_ISREG(found.st_mode) and found.st_size > 0 and found.st_mtime >= self.started_at
            if not is_own or self.bytes + found.st_size > MOST_BYTES or self.files >= MOST_FILES:
                return
            self.generation += os.path.lexists(self._copy_of(relative))
            os.makedirs(os.path.dirname(self._copy_of(relative)), exist_ok=True)
            shutil.copyfile(path, self._copy_of(relative))
        except OSError:
            # There was nothing to lose, or no room for it. The call goes ahead either way.
            return
        self.bytes += found.st_size
        self.files += 1

    def _copy_of(self, relative: str) -> str:
        # A save that lies elsewhere is named by its whole path.
        return f"{self.into}/{self.generation:03}{'-whole' if relative.startswith('/') else ''}/{relative}"
