"""Lets a user who is not root change what belongs to another user or group, such as a team's folder.

An overlay copies a file and the folders above it before it changes them, and keeps their owners. A user namespace has
only the user's own ids, so that fails with EOVERFLOW. These copies are therefore made here, with the user as the owner.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import stat

from isolation import MS_REMOUNT, libc, mount
from paths import down_from, inside
from sharing import replace_with_copy


def may_write(path: str) -> bool:
    """Whether its permissions allow it, though the mount may be read-only."""
    return libc.access(os.fsencode(path), os.W_OK) == 0 or ctypes.get_errno() == errno.EROFS


def make_like(copy: str, real: str) -> None:
    """A layer's folder gives the merged one its owner, mode and times. The sweep must always be able to list it."""
    found = os.stat(real)
    with contextlib.suppress(OSError):
        os.chown(copy, found.st_uid, found.st_gid)
    os.chmod(copy, stat.S_IMODE(found.st_mode) & ~0o700 | (0o700 if may_write(real) else 0o500))
    os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))


class Ownership:
    def __init__(self, upper: str) -> None:
        self.upper = upper
        self.ready: set[str] = set()
        self.unknown_ids = [_setting(name) for name in ("overflowuid", "overflowgid")]

    def adopt_folders(self, layer: str, folder: str, real_layer: str) -> None:
        """It must come before anything in the folder is opened: the layer never looks again at a folder in use."""
        if folder in self.ready:
            return
        way = [each for each in down_from(layer, folder) if each not in self.ready]
        lacking = [each for each in way if not os.path.lexists(self.upper + each)]
        for each in (each for each in lacking if self._is_foreign(os.stat(each))):
            parent = os.path.dirname(each)
            if not os.path.lexists(self.upper + parent):
                os.chmod(parent, os.stat(parent).st_mode)
            os.mkdir(self.upper + each)
            make_like(self.upper + each, f"{real_layer}/{inside(each, layer)}")
            # This has the layer forget what it knew of the folders that are not in use.
            mount("none", layer, MS_REMOUNT)
        self.ready.update(way)

    def adopt_file(self, path: str, keeps_content: bool) -> None:
        """One that the user cannot read is left to fail."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            found = os.lstat(path)
            is_plain = stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)
            if is_plain and self._is_foreign(found) and not os.path.lexists(self.upper + path):
                is_writable = may_write(path)
                replace_with_copy(path, keeps_content or not is_writable)
                if stat.S_ISREG(found.st_mode):
                    os.chmod(path, stat.S_IMODE(found.st_mode) & ~0o200 | (0o600 if is_writable else 0o400))

    def _is_foreign(self, found: os.stat_result) -> bool:
        return found.st_uid == self.unknown_ids[0] or found.st_gid == self.unknown_ids[1]


def _setting(name: str) -> int:
    with open(f"/proc/sys/kernel/{name}") as file:
        return int(file.read())
