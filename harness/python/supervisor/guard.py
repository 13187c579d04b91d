"""Where a run can have no layers, says which paths it may change: its own copies, and nothing else."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from paths import down_from, innermost, inside
from sharing import replace_with_copy

SHARED_MEMORY = "/dev/shm"
MOST_LINKS = 5000


class Guard:
    def __init__(self, settings: dict[str, Any]) -> None:
        # The deepest folder that holds a path decides.
        self.is_writable: dict[str, bool] = settings["isWritable"]
        self.hidden: str | None = settings.get("hidden")
        self.home: dict[str, str] = settings.get("home", {})
        self.made_in_memory: set[str] = set()

    def allows(self, path: str, creates: bool) -> bool:
        """The path is a real one, with no link in it."""
        if in_home := inside(path, self.home.get("mirror")):
            return in_home.startswith(".")
        if self.is_writable[innermost(path, self.is_writable) or "/"]:
            return True
        if name := inside(path, SHARED_MEMORY):
            entry = os.path.join(SHARED_MEMORY, name.partition("/")[0])
            if creates and not os.path.lexists(entry):
                self.made_in_memory.add(entry)
            return entry in self.made_in_memory
        return False

    def hides(self, path: str) -> bool:
        return inside(path, self.hidden) is not None

    def copy_cache(self, path: str, changes_content: bool, keeps_content: bool) -> None:
        """The run's home is links to the real one's entries. Libraries cache in the hidden ones, so those on the way
        to a change become folders of links in turn, and the file itself a copy."""
        mirror = self.home.get("mirror")
        if not mirror or not (inside(path, mirror) or "").startswith("."):
            return
        for each in down_from(mirror, path)[1:]:
            real = self.home["real"] + each[len(mirror) :]
            if not os.path.islink(each) or os.readlink(each) != real:
                continue
            if os.path.isdir(real):
                _turn_into_links(each, real)
            elif changes_content and os.path.isfile(real):
                replace_with_copy(each, keeps_content, source=os.path.realpath(real))

    def tidy_up(self) -> None:
        for path in self.made_in_memory:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _turn_into_links(link: str, real: str) -> None:
    names = os.listdir(real)
    if len(names) > MOST_LINKS:
        return
    os.unlink(link)
    os.mkdir(link)
    for name in names:
        os.symlink(os.path.join(real, name), os.path.join(link, name))
