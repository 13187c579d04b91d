"""Holds a program just before each system call that would change its checkpoint folder.

A seccomp filter hands the chosen calls to the supervisor, and lets the rest run at full speed. Unlike ptrace, it can be
put on a process that was forked warm.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable
from typing import Any

from isolation import checked, libc
from keeper import Keeper
from ledger import Ledger, inside
from markers import Markers

# Name: the numbers on x86-64 and on Arm64, what it does, and which arguments say to what.
# A pair is a folder descriptor and a path; a lone number is a file descriptor. None stands for the working folder.
CALLS: dict[str, tuple[int, int | None, str, Any]] = {
    "open": (2, None, "open", (None, 0)),
    "openat": (257, 56, "open", (0, 1)),
    "openat2": (437, 437, "open", (0, 1)),
    "creat": (85, None, "create", (None, 0)),
    "write": (1, 64, "write", 0),
    "pwrite64": (18, 68, "write", 0),
    "writev": (20, 66, "write", 0),
    "pwritev": (296, 70, "write", 0),
    "pwritev2": (328, 287, "write", 0),
    "sendfile": (40, 71, "write", 0),
    "splice": (275, 76, "write", 2),
    "copy_file_range": (326, 285, "write", 2),
    "ftruncate": (77, 46, "write", 0),
    "fallocate": (285, 47, "write", 0),
    "truncate": (76, 45, "write", (None, 0)),
    "rename": (82, None, "rename", (None, 1)),
    "renameat": (264, 38, "rename", (2, 3)),
    "renameat2": (316, 276, "rename", (2, 3)),
    "link": (86, None, "link", (None, 1)),
    "linkat": (265, 37, "link", (2, 3)),
    "symlink": (88, None, "link", (None, 1)),
    "symlinkat": (266, 36, "link", (1, 2)),
    "unlink": (87, None, "delete", (None, 0)),
    "unlinkat": (263, 35, "delete", (0, 1)),
    "rmdir": (84, None, "delete", (None, 0)),
    "mkdir": (83, None, "create", (None, 0)),
    "mkdirat": (258, 34, "create", (0, 1)),
    "stat": (4, None, "look", (None, 0)),
    "lstat": (6, None, "look", (None, 0)),
    "access": (21, None, "look", (None, 0)),
    "newfstatat": (262, 79, "look", (0, 1)),
    "statx": (332, 291, "look", (0, 1)),
    "faccessat": (269, 48, "look", (0, 1)),
    "mmap": (9, 222, "map", 4),
    "bind": (49, 200, "bind", None),
}
# What a rename takes away.
SOURCES = {"rename": (None, 0), "renameat": (0, 1), "renameat2": (0, 1)}
# The column of CALLS, the audit architecture and the number of `seccomp` itself.
MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
IO_URING_SETUP, PIDFD_OPEN = 425, 434
LOAD, JUMP_IF_EQUAL, JUMP_IF_SET, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, NOTIFY, NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | 38
NEW_LISTENER, WAIT_KILLABLE = 8, 32
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
PR_SET_NO_NEW_PRIVS, AT_FDCWD, MAP_SHARED, PROT_WRITE = 38, -100, 1, 2


def numbered_calls() -> dict[int, tuple[str, str, Any]]:
    column = MACHINES[os.uname().machine][0]
    numbered = {call[:2][column]: (name, call[2], call[3]) for name, call in CALLS.items()}
    return {number: call for number, call in numbered.items() if number is not None}


def is_wanted(kind: str, subject: Any, settings: dict[str, Any]) -> bool:
    if kind == "look":
        return bool(settings.get("watchesLookUps"))
    names_a_path = isinstance(subject, tuple)
    keeps_account = settings.get("guard") or settings.get("listsWhatItMade") or settings.get("keepsSavesIn")
    return bool(settings["pauses"] or kind == "open" or (names_a_path and keeps_account))


def trap(settings: dict[str, Any]) -> int:
    """Filter this process and all that it starts. Returns the descriptor on which their calls arrive."""
    _, architecture, seccomp = MACHINES[os.uname().machine]
    program = [(LOAD, 0, 0, 4), (JUMP_IF_EQUAL, 1, 0, architecture), (RETURN, 0, 0, ALLOW), (LOAD, 0, 0, 0)]
    # Writes through io_uring would go unseen, and its users fall back to plain calls.
    program += [(JUMP_IF_EQUAL, 0, 1, IO_URING_SETUP), (RETURN, 0, 0, NO_SUCH_CALL)]
    for number, (_, kind, subject) in numbered_calls().items():
        if kind == "map":
            flags = (LOAD, 0, 0, 16 + 8 * 3), (JUMP_IF_SET, 0, 1, MAP_SHARED)
            program += [(JUMP_IF_EQUAL, 0, 4, number), *flags, (RETURN, 0, 0, NOTIFY), (RETURN, 0, 0, ALLOW)]
        elif is_wanted(kind, subject, settings):
            program += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, NOTIFY)]
    program.append((RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    # WAIT_KILLABLE keeps signals from interrupting a held call. Kernels before 5.19 refuse it.
    listener = libc.syscall(seccomp, 1, NEW_LISTENER | WAIT_KILLABLE, header)
    return checked(listener if listener >= 0 else libc.syscall(seccomp, 1, NEW_LISTENER, header))


def watch_exit(pid: int) -> int:
    """`os.pidfd_open`, which conda-forge's Python is built without."""
    return checked(libc.syscall(PIDFD_OPEN, pid, 0))


def probe() -> None:
    os.close(watch_exit(os.getpid()))
    with open("/proc/self/mem", "rb"):
        if tuple(int(part) for part in os.uname().release.split(".")[:2]) < (5, 5):
            raise OSError("a held call cannot be continued before Linux 5.5")
        trap({"pauses": False})


class Tracer:
    def __init__(self, listener: int, settings: dict[str, Any], pause: Callable[..., None]) -> None:
        self.listener, self.settings, self.pause = listener, settings, pause
        self.calls = numbered_calls()
        self.ledger = Ledger(settings)
        self.keeper = Keeper(settings["keepsSavesIn"]) if settings.get("keepsSavesIn") else None
        self.markers = Markers() if settings.get("laysMarkers") else None

    def follow(self, pid: int) -> dict[str, Any]:
        """Serve calls until the program exits, and return what it was seen to do."""
        exited = watch_exit(pid)
        poller = select.poll()
        for descriptor in self.listener, exited:
            poller.register(descriptor, select.POLLIN)
        while exited not in dict(poller.poll()):
            notice = bytearray(80)
            # The caller may be killed at any point of this.
            with contextlib.suppress(OSError):
                fcntl.ioctl(self.listener, RECEIVE, notice)
                identity, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
                is_refused = False
                with contextlib.suppress(OSError, ValueError, OverflowError):
                    is_refused = not self.allows(thread, number, arguments)
                answer = (-errno.EROFS, 0) if is_refused else (0, CONTINUE)
                fcntl.ioctl(self.listener, SEND, struct.pack("QqiI", identity, 0, *answer))
        return self.ledger.summary()

    def allows(self, thread: int, number: int, arguments: list[int]) -> bool:
        name, kind, subject = self.calls[number]
        if kind == "bind":
            family, high, low = struct.unpack("HBB", memory(thread, arguments[1], 4))
            if family in (2, 10) and (high or low):
                self.ledger.seen["ports"].add(high * 256 + low)
            return True
        path = self.through_links(path_of(thread, subject, arguments), kind)
        if path == self.settings.get("probeFile"):
            return True
        if kind == "look":
            self.ledger.looked_for(path)
            return True
        if isinstance(subject, int):
            self.on_descriptor(thread, kind, path, arguments)
            return True

        is_open = kind == "open" or name == "creat"
        flags = flags_of(thread, name, subject, arguments) if is_open else 0
        changes = not is_open or bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC))
        paths = [path]
        if name in SOURCES:
            paths.append(self.through_links(path_of(thread, SOURCES[name], arguments), kind))
        # Making a folder that is there changes nothing, and must fail as it always does.
        is_idle = (
            name.startswith("mkdir") and os.path.lexists(path) and not self.settings.get("guard", {}).get("hidden")
        )
        if not is_idle and any(self.ledger.refuses(each, changes, is_open or kind == "write") for each in paths):
            return False
        if is_open:
            self.ledger.opened(path, flags)
        if self.markers and flags & os.O_DIRECTORY and (listed := inside(path, self.settings["folder"])) is not None:
            names = self.markers.lay_in(f"/proc/{thread}/root{path}")
            self.ledger.seen["markers"].update(os.path.join(listed, name) for name in names)
        if changes and kind != "delete" and not name.startswith("mkdir"):
            self.ledger.written(path, "open" if is_open else kind, appends=bool(flags & os.O_APPEND))
        if changes:
            self.hold_before_change(thread, "create" if is_open else kind, paths)
        destroys = kind in ("rename", "delete") or flags & os.O_TRUNC
        if self.keeper and destroys and (relative := inside(path, self.settings["folder"])):
            # The run has mounts of its own.
            self.keeper.keep(f"/proc/{thread}/root{path}", relative)
        return True

    def through_links(self, path: str, kind: str) -> str:
        """A program may reach its checkpoint folder by a link in the working folder."""
        folder = self.settings["folder"]
        if kind == "look" or inside(path, folder) is not None or not inside(path, self.settings["workingFolder"]):
            return path
        parent, name = os.path.split(path)
        real = os.path.join(os.path.realpath(parent), name)
        return path if inside(real, folder) is None else real

    def on_descriptor(self, thread: int, kind: str, path: str, arguments: list[int]) -> None:
        if path in (self.settings["output"], self.settings["terminal"]):
            printed = os.stat(self.settings["output"]).st_size
            if self.settings["pauses"] == "output" and printed >= self.settings["pausesFrom"]:
                self.pause(kind="output", path="", background=False)
        elif kind != "map":
            self.hold_before_change(thread, kind, [path])
        elif arguments[2] & PROT_WRITE and (relative := inside(path, self.settings["folder"])):
            self.ledger.seen["mapped"].add(relative)

    def hold_before_change(self, thread: int, kind: str, paths: list[str]) -> None:
        """A file that is renamed out of the folder is a change, too."""
        within = [path for path in (inside(each, self.settings["folder"]) for each in paths) if path is not None]
        if within and self.settings["pauses"] == "changes":
            with open(f"/proc/{thread}/status") as status:
                self.pause(kind=kind, path=within[0], background=f"Tgid:\t{thread}\n" not in status.read())


def flags_of(thread: int, name: str, subject: Any, arguments: list[int]) -> int:
    if name == "creat":
        return os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    flags: int = arguments[subject[1] + 1]
    return int(struct.unpack("Q", memory(thread, flags, 8))[0]) if name == "openat2" else flags


def memory(thread: int, address: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)


def path_of(thread: int, subject: Any, arguments: list[int]) -> str:
    def opened(index: int | None) -> str:
        descriptor = AT_FDCWD if index is None else ctypes.c_int(arguments[index]).value
        return os.readlink(f"/proc/{thread}/cwd" if descriptor == AT_FDCWD else f"/proc/{thread}/fd/{descriptor}")

    if isinstance(subject, int):
        return opened(subject)
    path = os.fsdecode(memory(thread, arguments[subject[1]], 4096).partition(b"\0")[0])
    return os.path.normpath(path if path.startswith("/") else os.path.join(opened(subject[0]), path))
