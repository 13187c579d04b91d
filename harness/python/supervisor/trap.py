"""The seccomp filter that hands chosen system calls to the supervisor, and lets the rest run at full speed.

Unlike ptrace, it can be put on a process that was forked warm.
"""

from __future__ import annotations

import ctypes
import os
import signal
import socket
import struct
from typing import Any

from isolation import PR_SET_NO_NEW_PRIVS, checked, libc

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
    "fsync": (74, 82, "sync", 0),
    "fdatasync": (75, 83, "sync", 0),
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
    "mknod": (133, None, "create", (None, 0)),
    "mknodat": (259, 33, "create", (0, 1)),
    "stat": (4, None, "look", (None, 0)),
    "lstat": (6, None, "look", (None, 0)),
    "access": (21, None, "look", (None, 0)),
    "newfstatat": (262, 79, "look", (0, 1)),
    "statx": (332, 291, "look", (0, 1)),
    "faccessat": (269, 48, "look", (0, 1)),
    "faccessat2": (439, 439, "look", (0, 1)),
    "readlink": (89, None, "look", (None, 0)),
    "readlinkat": (267, 78, "look", (0, 1)),
    "chdir": (80, 49, "look", (None, 0)),
    "utimensat": (280, 88, "alter", (0, 1)),
    "chmod": (90, None, "alter", (None, 0)),
    "fchmodat": (268, 53, "alter", (0, 1)),
    "fchmodat2": (452, 452, "alter", (0, 1)),
    "fchmod": (91, 52, "alter", 0),
    "chown": (92, None, "alter", (None, 0)),
    "lchown": (94, None, "alter", (None, 0)),
    "fchownat": (260, 54, "alter", (0, 1)),
    "fchown": (93, 55, "alter", 0),
    "utime": (132, None, "alter", (None, 0)),
    "utimes": (235, None, "alter", (None, 0)),
    "futimesat": (261, None, "alter", (0, 1)),
    "setxattr": (188, 5, "alter", (None, 0)),
    "lsetxattr": (189, 6, "alter", (None, 0)),
    "fsetxattr": (190, 7, "alter", 0),
    "setxattrat": (463, 463, "alter", (0, 1)),
    "removexattr": (197, 14, "alter", (None, 0)),
    "lremovexattr": (198, 15, "alter", (None, 0)),
    "fremovexattr": (199, 16, "alter", 0),
    "removexattrat": (466, 466, "alter", (0, 1)),
    "execve": (59, 221, "run", (None, 0)),
    "execveat": (322, 281, "run", (0, 1)),
    "io_submit": (209, 2, "submit", None),
    "ioctl": (16, 29, "write", 0),
    "mmap": (9, 222, "map", 4),
    "socket": (41, 198, "socket", None),
    "bind": (49, 200, "bind", None),
    "connect": (42, 203, "connect", None),
    "sendto": (44, 206, "connect", None),
    "sendmsg": (46, 211, "connect", None),
    "sendmmsg": (307, 269, "connect", None),
    "rt_sigaction": (13, 134, "handle", None),
}
# What a rename takes away.
SOURCES = {"rename": (None, 0), "renameat": (0, 1), "renameat2": (0, 1)}
# What a link leads to.
ORIGINALS = {"link": (None, 0), "linkat": (0, 1), "symlink": (None, 0), "symlinkat": (None, 0)}
# FICLONE and FICLONERANGE fill a file from another. No other `ioctl` is held.
CLONE_REQUESTS = 0x40049409, 0x4020940D
# The column of CALLS, the audit architecture and the number of `seccomp` itself.
MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
IO_URING_SETUP, PIDFD_OPEN, PIDFD_GETFD = 425, 434, 438
LOAD, JUMP_IF_EQUAL, JUMP_IF_SET, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, NOTIFY, NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | 38
NEW_LISTENER, WAIT_KILLABLE = 8, 32
MAP_SHARED = 1
CHANGING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The supervisor marks its own calls with these: an argument that `socket` ignores, and a flag that Unix sockets do.
OWN_SOCKET, OWN_MESSAGE = 0x5907C4EC, socket.MSG_DONTROUTE | socket.MSG_EOR

Step = tuple[int, int, int, int]
HOLD, LET_GO = (RETURN, 0, 0, NOTIFY), (RETURN, 0, 0, ALLOW)


def numbered_calls() -> dict[int, tuple[str, str, Any]]:
    column = MACHINES[os.uname().machine][0]
    numbered = {call[:2][column]: (name, call[2], call[3]) for name, call in CALLS.items()}
    return {number: call for number, call in numbered.items() if number is not None}


def is_wanted(name: str, request: dict[str, Any]) -> bool:
    kind, subject = CALLS[name][2:]
    trace, network = request["trace"], request.get("network")
    if kind == "look":
        needs_layer = name == "chdir" or ("access" in name and "view" in request)
        return bool(needs_layer or trace.get("watchesLookUps") or trace.get("keepsFootprint"))
    if name in ("sendmsg", "sendmmsg"):
        # Ranks exchange their gradients with these, so they are held only where nothing else can stop them.
        return network is not None and not network["isPrivate"]
    if name in ("socket", "sendto"):
        return network is not None
    if kind == "sync":
        return "bucketMount" in request
    uses_descriptor = kind == "submit" or (kind == "write" and isinstance(subject, int))
    return bool(trace["pauses"]) or "bucketMount" in request or not uses_descriptor


def _argument(index: int) -> Step:
    return LOAD, 0, 0, 16 + 8 * index


def _steps_for(name: str) -> list[Step]:
    """What decides whether a call of this name is held."""
    if name == "mmap":
        return [_argument(3), (JUMP_IF_SET, 0, 1, MAP_SHARED), HOLD, LET_GO]
    if name == "ioctl":
        first, second = CLONE_REQUESTS
        return [_argument(1), (JUMP_IF_EQUAL, 1, 0, first), (JUMP_IF_EQUAL, 0, 1, second), HOLD, LET_GO]
    if name == "sendto":
        return [_argument(5), (JUMP_IF_EQUAL, 1, 0, 0), HOLD, LET_GO]
    if name == "sendmsg":
        return [_argument(2), (JUMP_IF_EQUAL, 1, 0, OWN_MESSAGE), HOLD, LET_GO]
    if name == "rt_sigaction":
        return [_argument(0), (JUMP_IF_EQUAL, 0, 1, signal.SIGCHLD), HOLD, LET_GO]
    return [HOLD]


def _install(rules: dict[int, list[Step]], *flag_choices: int) -> int:
    _, architecture, seccomp = MACHINES[os.uname().machine]
    program = [(LOAD, 0, 0, 4), (JUMP_IF_EQUAL, 1, 0, architecture), LET_GO, (LOAD, 0, 0, 0)]
    for number, steps in rules.items():
        program += [(JUMP_IF_EQUAL, 0, len(steps), number), *steps]
    program.append(LET_GO)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    results = (libc.syscall(seccomp, 1, flags, header) for flags in flag_choices)
    return checked(next((result for result in results if result >= 0), -1))


def trap(request: dict[str, Any]) -> int:
    """Filter this process and all that it starts. Returns the descriptor on which their calls arrive."""
    rules = {number: _steps_for(name) for number, (name, _, _) in numbered_calls().items() if is_wanted(name, request)}
    # Writes through io_uring would go unseen, and its users fall back to plain calls.
    rules[IO_URING_SETUP] = [(RETURN, 0, 0, NO_SUCH_CALL)]
    # WAIT_KILLABLE keeps signals from interrupting a call once it is taken up. Kernels before 5.19 refuse it.
    return _install(rules, NEW_LISTENER | WAIT_KILLABLE, NEW_LISTENER)


def deny_sockets() -> None:
    """A call that is held for no one fails. A run that is forked from here holds it for its supervisor instead."""
    _install({_number_of("socket"): [_argument(3), (JUMP_IF_EQUAL, 1, 0, OWN_SOCKET), HOLD, LET_GO]}, 0)


def own_socket(family: int, kind: int) -> socket.socket:
    """One that `deny_sockets` lets through."""
    number = _number_of("socket")
    return socket.socket(fileno=checked(libc.syscall(number, family, kind | os.O_CLOEXEC, 0, OWN_SOCKET)))


def _number_of(name: str) -> int:
    return next(number for number, call in numbered_calls().items() if call[0] == name)


def watch_exit(pid: int) -> int:
    """`os.pidfd_open`, which conda-forge's Python is built without."""
    return checked(libc.syscall(PIDFD_OPEN, pid, 0))


def copy_descriptor(pid: int, descriptor: int) -> int:
    """The very file that another process has open. Opening it anew through /proc would make another terminal."""
    process = watch_exit(pid)
    try:
        return checked(libc.syscall(PIDFD_GETFD, process, descriptor, 0))
    finally:
        os.close(process)


def probe() -> None:
    os.close(watch_exit(os.getpid()))
    if tuple(int(part) for part in os.uname().release.split(".")[:2]) < (5, 5):
        raise OSError("a held call cannot be continued before Linux 5.5")
    trap({"trace": {"pauses": False}})


def probe_memory() -> None:
    """A call's paths are read from the caller's memory. Yama can forbid that even to its parent."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(writer)
        os.read(reader, 1)
        os._exit(0)
    os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))
