"""Gives a run its own copy of a file just before it changes it."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Callable


def make_private(path: str, least_bytes: int, restored_before: float, keeps_content: bool) -> None:
    """A large restored file is a hard link to the sweep's one copy."""
    try:
        found = os.stat(path)
    except OSError:
        return
    is_large_file = stat.S_ISREG(found.st_mode) and found.st_size >= least_bytes
    if is_large_file and found.st_nlink > 1 and found.st_mtime < restored_before:
        replace_with_copy(os.path.realpath(path), keeps_content)


def replace_with_copy(
    path: str, keeps_content: bool, source: str | None = None, before_replacing: Callable[[str], None] | None = None
) -> None:
    source = source or path
    own = os.path.join(os.path.dirname(path), f".spotcheck-{os.getpid()}")
    if keeps_content or os.path.islink(source):
        shutil.copyfile(source, own, follow_symlinks=False)
    else:
        os.close(os.open(own, os.O_CREAT | os.O_WRONLY))
    found = os.lstat(source)
    if not stat.S_ISLNK(found.st_mode):
        os.chmod(own, stat.S_IMODE(found.st_mode))
    os.utime(own, ns=(found.st_atime_ns, found.st_mtime_ns), follow_symlinks=False)
    if before_replacing:
        before_replacing(path)
    os.replace(own, path)
