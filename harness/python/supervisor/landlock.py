"""Has the kernel keep a process, and all that it starts, from other processes and from most files. It needs no root."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys

from isolation import PR_SET_NO_NEW_PRIVS, checked, libc

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
WRITE_FILE, MAKE_OR_REMOVE, MOVE, TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
SCOPE_SIGNAL = 2


def _version() -> int:
    return int(libc.syscall(CREATE_RULESET, None, ctypes.c_size_t(0), 1)) if sys.platform == "linux" else 0


def guards_files() -> bool:
    """The first version forbids every rename between two folders."""
    return _version() >= 2


def restrict(writable: list[str] | None, keeps_signals_in: bool) -> None:
    """Does as much of it as this kernel can. With no folders given, files are left alone."""
    version = _version()
    changes = WRITE_FILE | MAKE_OR_REMOVE | MOVE | (TRUNCATE if version >= 3 else 0)
    handled = changes if writable is not None and guards_files() else 0
    # A launch script's `pkill -f train.py` would otherwise end the user's real job.
    scopes = SCOPE_SIGNAL if keeps_signals_in and version >= 6 else 0
    if not handled and not scopes:
        return
    attributes = struct.pack("3Q", handled, 0, scopes)
    ruleset = checked(libc.syscall(CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for folder in [*(writable or []), "/dev", "/proc"] if handled else []:
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(folder, os.O_PATH)
            checked(libc.syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", handled, descriptor), 0), folder)
            os.close(descriptor)
    checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    checked(libc.syscall(RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)
