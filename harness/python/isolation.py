"""Gives a run its own view of one folder, so that runs side by side all see their files at the same path."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable

libc = ctypes.CDLL(None, use_errno=True)

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
PR_SET_CHILD_SUBREAPER = 36


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def works_in_child(attempt: Callable[[], object]) -> bool:
    if sys.platform != "linux":
        return False
    pid = os.fork()
    if pid == 0:
        try:
            attempt()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def adopt_orphans() -> None:
    if sys.platform == "linux":
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def probe() -> None:
    mount(os.path.dirname(__file__), os.path.dirname(__file__))


def mount(source: str, target: str) -> None:
    uid, gid = os.geteuid(), os.getegid()
    checked(libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)))
    for name, text in (
        (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")) if uid else ()
    ):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _mount("none", "/", MS_REC | MS_SLAVE)
    if not os.path.isdir(target):
        _make_mount_point(target)
    _mount(source, target, MS_BIND | MS_REC)


def _make_mount_point(target: str) -> None:
    """Without writing to the real parent: it is covered, and its entries are put back on the cover."""
    parent = os.path.dirname(target)
    entries = {entry.path: os.open(entry.path, os.O_PATH) for entry in os.scandir(parent) if os.path.exists(entry.path)}
    _mount("tmpfs", parent, 0, b"tmpfs")
    for path, descriptor in entries.items():
        original = f"/proc/self/fd/{descriptor}"
        if os.path.isdir(original):
            os.mkdir(path)
        else:
            os.mknod(path)
        _mount(original, path, MS_BIND | MS_REC)
        os.close(descriptor)
    os.mkdir(target)


def _mount(source: str, target: str, flags: int, kind: bytes | None = None) -> None:
    checked(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None))
