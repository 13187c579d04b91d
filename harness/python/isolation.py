"""Gives a run its own view of some folders: what it writes there lands in a layer that no one else sees."""

from __future__ import annotations

import ctypes
import os
import stat
import sys
from collections.abc import Callable
from typing import Any

libc = ctypes.CDLL(None, use_errno=True)

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_SLAVE = 1, 0x20, 0x1000, 0x4000, 0x80000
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
    here = os.path.dirname(__file__)
    mount_all([{"kind": "bind", "source": here, "target": here}])


def mount_all(mounts: list[dict[str, Any]]) -> None:
    """Enter a mount namespace of this process's own, and make these mounts there in order."""
    in_user_namespace = _unshare()
    # Each is opened first, since an earlier mount may cover its path.
    parts = ["source", "upper", "work"]
    opened = [{part: _held(mount[part]) for part in parts if part in mount} for mount in mounts]
    for mount, held in zip(mounts, opened):
        if mount["kind"] == "overlay":
            _overlay(mount, held, in_user_namespace)
            continue
        if not os.path.exists(mount["target"]):
            _make_mount_point(mount["target"])
        _mount(held["source"], mount["target"], MS_BIND | MS_REC)
        if mount.get("readOnly"):
            _mount("none", mount["target"], MS_BIND | MS_REMOUNT | MS_RDONLY)
    for path in (path for held in opened for path in held.values()):
        os.close(int(os.path.basename(path)))


def _unshare() -> bool:
    uid, gid = os.geteuid(), os.getegid()
    checked(libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)))
    for name, text in (
        (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")) if uid else ()
    ):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _mount("none", "/", MS_REC | MS_SLAVE)
    with open("/proc/self/uid_map") as file:
        return file.read().split() != ["0", "0", "4294967295"]


def _held(path: str) -> str:
    """A name for the path that later mounts do not change, and that has no comma or colon to escape."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _overlay(mount: dict[str, Any], held: dict[str, str], in_user_namespace: bool) -> None:
    upper = held["upper"]
    for path in mount.get("removed", []):
        os.mknod(os.path.join(upper, path), stat.S_IFCHR, 0)
    attribute = "user.overlay.opaque" if in_user_namespace else "trusted.overlay.opaque"
    for path in mount.get("emptied", []):
        os.setxattr(os.path.join(upper, path), attribute, b"y")
    # With either feature on, the upper layer would hold pointers where a state needs whole files.
    features = "userxattr" if in_user_namespace else "redirect_dir=off,metacopy=off"
    options = f"lowerdir={held['source']},upperdir={upper},workdir={held['work']},index=off,{features}"
    try:
        # Otherwise each run would end by flushing the whole disk.
        _mount("overlay", mount["target"], 0, b"overlay", f"{options},volatile")
    except OSError:
        _mount("overlay", mount["target"], 0, b"overlay", options)


def _make_mount_point(target: str) -> None:
    """Without writing to the real parent: it is covered, and its entries are put back on the cover."""
    parent = os.path.dirname(target)
    while not os.path.exists(parent):
        parent = os.path.dirname(parent)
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
    os.makedirs(target)


def _mount(source: str, target: str, flags: int, kind: bytes | None = None, options: str | None = None) -> None:
    data = options.encode() if options else None
    checked(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), data))
