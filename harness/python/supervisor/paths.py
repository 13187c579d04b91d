"""Questions about absolute paths."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

from isolation import real_path


def inside(path: str, folder: str | None) -> str | None:
    """The path from the folder, if it is the folder or lies in it."""
    prefix = folder and folder.rstrip("/") + "/"
    return path[len(prefix) :] if prefix and (path + "/").startswith(prefix) else None


def innermost(path: str, folders: Iterable[str]) -> str | None:
    """Of the folders that are the path or hold it, the deepest."""
    return max((folder for folder in folders if inside(path, folder) is not None), key=len, default=None)


def down_from(top: str, path: str) -> list[str]:
    """Each path on the way from `top` down to `path`, with both."""
    return [top] if len(path) <= len(top) else [*down_from(top, os.path.dirname(path)), path]


def nearest_folder(path: str) -> str:
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def is_empty_folder(path: str) -> bool:
    try:
        return not os.listdir(path)
    except OSError:
        return False


def resolved(path: str, follows_last_link: bool) -> str:
    parent, name = os.path.split(path)
    if name in ("", ".", "..") or (follows_last_link and os.path.islink(path)):
        return os.path.realpath(path)
    return os.path.join(_real_folder(parent), name)


def _real_folder(path: str) -> str:
    # One that is reached through /proc may have no path here.
    if not path.startswith(("/proc", "/dev")):
        with contextlib.suppress(OSError):
            return real_path(path)
    return os.path.realpath(path)
