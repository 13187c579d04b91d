"""Answers the system calls that trap.py holds, until the program exits."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import select
import struct
from typing import NamedTuple

from arguments import Call, text_at
from child_signal import ask_for_restarts
from confinement import Confinement
from own_output import reopened
from tracer import Tracer
from trap import CHANGING_FLAGS, numbered_calls, watch_exit
from warm import LIBRARY_FOLDERS

RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
SET_FLAGS, WAKE_UP_IN_TURN = 0x40082104, 1
# The run cannot be followed past one of these, and it is not the program's fault.
LIMITS = errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC, errno.EDQUOT
UNREADABLE = OSError, ValueError, OverflowError, struct.error


class Answer(NamedTuple):
    result: int = 0
    error: int = 0
    flags: int = 0


GO_ON = Answer(flags=CONTINUE)


def serve(listener: int, pid: int, confinement: Confinement, tracer: Tracer, output: int) -> None:
    calls = numbered_calls()
    # From Linux 6.6, the caller and this process can take turns on one core, and neither waits for the scheduler.
    with contextlib.suppress(OSError):
        fcntl.ioctl(listener, SET_FLAGS, WAKE_UP_IN_TURN)
    exited = watch_exit(pid)
    poller = select.poll()
    for descriptor in listener, exited:
        poller.register(descriptor, select.POLLIN)
    while exited not in (ready := dict(poller.poll())):
        if not ready[listener] & select.POLLIN:
            # The last process is on its way out, which takes long for a large one.
            poller.unregister(listener)
            continue
        notice = bytearray(80)
        try:
            fcntl.ioctl(listener, RECEIVE, notice)
        except OSError:
            # The caller has been killed. That can happen at any point of what follows, too.
            continue
        identity, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
        call = Call(listener, identity, thread, *calls[number], arguments)
        is_import = _imports_a_library(call, confinement, tracer)
        answer = GO_ON if is_import else _answer_to(call, confinement, tracer, output)
        with contextlib.suppress(OSError):
            fcntl.ioctl(listener, SEND, struct.pack("QqiI", identity, *answer))


def _imports_a_library(call: Call, confinement: Confinement, tracer: Tracer) -> bool:
    """Nearly all the calls of a cold start are such, and nothing need be done for them."""
    if call.name != "openat" or call.arguments[2] & (CHANGING_FLAGS | os.O_DIRECTORY):
        return False
    try:
        path = text_at(call.thread, call.arguments[1])
    except UNREADABLE:
        return False
    is_module = path.endswith((".pyc", ".py")) and path.startswith(LIBRARY_FOLDERS) and "/../" not in path
    return is_module and confinement.is_ready_to_read(path) and tracer.is_apart(path)


def _answer_to(call: Call, confinement: Confinement, tracer: Tracer, output: int) -> Answer:
    if call.kind == "handle":
        with contextlib.suppress(*UNREADABLE):
            ask_for_restarts(call)
        return GO_ON
    is_confined = False
    try:
        path = "" if call.subject is None else call.path(call.subject)
        if (refusal := confinement.refusal_of(call, path)) is not None:
            return Answer(error=-refusal)
        is_confined = True
        if (descriptor := reopened(call, path, output)) is not None:
            return Answer(result=descriptor)
        tracer.on_call(call, path)
    except UNREADABLE as error:
        if isinstance(error, OSError) and error.errno in LIMITS:
            raise
        # A process can make its memory unreadable. One that has just exited is as unreadable, and is gone.
        own_files = f"/proc/{call.thread}/"
        if isinstance(error, PermissionError) and str(error.filename).startswith(own_files):
            tracer.was_denied |= os.path.exists(f"{own_files}task/{call.thread}/comm")
    refusal = None if is_confined else confinement.refusal_of_unreadable(call)
    return GO_ON if refusal is None else Answer(error=-refusal)
