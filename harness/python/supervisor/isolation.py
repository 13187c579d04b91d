"""The system calls behind a run's namespaces and mounts, which Python's own library lacks."""

from __future__ import annotations

import ctypes
import errno
import os
import re
import struct
import sys
from collections.abc import Callable
from typing import NamedTuple

libc = ctypes.CDLL(None, use_errno=True)

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWUSER = 0x20000, 0x8000000, 0x10000000
CLONE_NEWPID, CLONE_NEWNET = 0x20000000, 0x40000000
MS_REMOUNT, MS_BIND, MS_REC, MS_SLAVE, MS_SHARED = 0x20, 0x1000, 0x4000, 0x80000, 0x100000
MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MNT_DETACH = 442, -100, 0x8000, 2
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38
CAPABILITY_VERSION = 0x20080522


class MountPoint(NamedTuple):
    path: str
    is_read_only: bool


def checked(result: int, path: str | None = None) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
    return result


def works_in_child(attempt: Callable[[], object]) -> bool:
    """A limit of the machine is raised, since it says nothing of what the system can do."""
    if sys.platform != "linux":
        return False
    pid = os.fork()
    if pid == 0:
        try:
            attempt()
            os._exit(0)
        except OSError as error:
            os._exit(error.errno or 1)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if code in (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM):
        raise OSError(code, os.strerror(code))
    return code == 0


def unshare(kinds: int) -> None:
    # The kernel's code for too many namespaces is that of a full disk.
    if libc.unshare(kinds) < 0:
        code = errno.EUSERS if ctypes.get_errno() == errno.ENOSPC else ctypes.get_errno()
        raise OSError(code, os.strerror(code))


def failure_of(error: OSError | RuntimeError) -> dict[str, str]:
    """As runner.ts takes it. Python reports a thread that cannot be started as a RuntimeError."""
    code = errno.errorcode.get(error.errno or 0, "") if isinstance(error, OSError) else "EAGAIN"
    return {"type": "failed", "code": code, "message": str(error)}


def adopt_orphans() -> None:
    if sys.platform == "linux":
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def probe() -> None:
    gain_privileges()
    unshare_mounts()
    here = os.path.dirname(__file__)
    bind(here, here)


def gain_privileges() -> None:
    """A user who is not root may make mounts and networks in a user namespace, where only their own ids exist."""
    uid, gid = os.geteuid(), os.getegid()
    if uid == 0:
        return
    unshare(CLONE_NEWUSER)
    for name, text in ("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1"):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def drop_privileges() -> None:
    """Starting a program does so too, but a warm run starts none."""
    if sys.platform == "linux" and os.geteuid() != 0:
        checked(libc.capset(struct.pack("Ii", CAPABILITY_VERSION, 0), bytes(24)))


def in_user_namespace() -> bool:
    with open("/proc/self/uid_map") as file:
        return file.read().split() != ["0", "0", "4294967295"]


def unshare_mounts() -> None:
    unshare(CLONE_NEWNS | CLONE_NEWIPC)
    mount("none", "/", MS_REC | MS_SLAVE)


def held(path: str) -> str:
    """A name for the path that later mounts do not change, and that has no comma or colon to escape."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def release(held_path: str) -> None:
    os.close(int(os.path.basename(held_path)))


def real_path(path: str) -> str:
    """Of something that exists. The kernel finds it many times faster than `os.path.realpath` does."""
    name = held(path)
    try:
        return os.readlink(name)
    finally:
        release(name)


def mount(source: str, target: str, flags: int, kind: bytes | None = None, options: str | None = None) -> None:
    data = options.encode() if options else None
    checked(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), data), target)


def bind(source: str, target: str) -> None:
    mount(source, target, MS_BIND | MS_REC)


def unmount(path: str) -> None:
    checked(libc.umount2(os.fsencode(path), MNT_DETACH), path)


def set_read_only(path: str, is_read_only: bool) -> None:
    """Read-only reaches the mounts beneath the path too, and writable does not."""
    attributes = struct.pack("4Q", is_read_only, not is_read_only, 0, 0)
    flags = AT_RECURSIVE if is_read_only else 0
    size = ctypes.c_size_t(len(attributes))
    checked(libc.syscall(MOUNT_SETATTR, AT_FDCWD, os.fsencode(path), flags, attributes, size), path)


def mount_points() -> list[MountPoint]:
    """In the order in which they were mounted."""
    with open("/proc/self/mountinfo", "rb") as table:
        rows = [line.split(b" ") for line in table]
    return [MountPoint(_unescaped(row[4]), b"ro" in row[5].split(b",")) for row in rows]


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\(\d{3})", lambda octal: bytes([int(octal[1], 8)]), field))


def make_mount_point(target: str) -> None:
    """Without writing to the real parent: it is covered, and its entries are put back on the cover."""
    parent = os.path.dirname(target)
    while not os.path.exists(parent):
        parent = os.path.dirname(parent)
    entries = {entry.path: held(entry.path) for entry in os.scandir(parent) if os.path.exists(entry.path)}
    mount("tmpfs", parent, 0, b"tmpfs")
    for path, original in entries.items():
        (os.mkdir if os.path.isdir(original) else os.mknod)(path)
        bind(original, path)
        release(original)
    os.makedirs(target)
