"""A large restored file is a hard link to the sweep's one copy. A run gets its own just before it changes it."""

from __future__ import annotations

import os
import shutil
import stat


def make_private(path: str, least_bytes: int, restored_before: float, keeps_content: bool) -> None:
    try:
        found = os.stat(path)
    except OSError:
        return
    is_large_file = stat.S_ISREG(found.st_mode) and found.st_size >= least_bytes
    if not is_large_file or found.st_nlink == 1 or found.st_mtime >= restored_before:
        return
    # A link is followed one step at a time, since `realpath` would leave the run's own mounts.
    while os.path.islink(path):
        root = "/".join(path.split("/")[:4])
        target = os.readlink(path)
        path = root + target if os.path.isabs(target) else os.path.join(os.path.dirname(path), target)
    own = os.path.join(os.path.dirname(path), f".spotcheck-{os.getpid()}")
    if keeps_content:
        shutil.copyfile(path, own)
    else:
        os.close(os.open(own, os.O_CREAT | os.O_WRONLY))
    shutil.copystat(path, own)
    os.replace(own, path)
