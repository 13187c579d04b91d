"""Keeps the end of a shell's child from failing a call of the shell's that is being held.

Until the supervisor has taken a call up, a signal's handler fails it with EINTR, unless the handler asks for a restart.
A plain `stat` never fails so. dash takes it to mean that a program is not in that folder of PATH, and starts another.
"""

from __future__ import annotations

import os
import struct

from arguments import Call

# bash asks for restarts itself. Other programs are left alone: they may count on the signal to end a blocking read.
SHELLS = "sh", "dash", "ash", "busybox"
SA_RESTART, SIG_IGN = 0x10000000, 1


def ask_for_restarts(call: Call) -> None:
    """Adds SA_RESTART to the handler of SIGCHLD that the call is about to set."""
    action = call.arguments[1]
    if not action or os.path.basename(os.readlink(f"/proc/{call.thread}/exe")) not in SHELLS:
        return
    with open(f"/proc/{call.thread}/mem", "r+b", buffering=0) as memory:
        handler, flags = struct.unpack("QQ", os.pread(memory.fileno(), 16, action))
        if handler > SIG_IGN:
            os.pwrite(memory.fileno(), struct.pack("QQ", handler, flags | SA_RESTART), action)
