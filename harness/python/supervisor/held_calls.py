"""Answers the system calls that trap.py holds, until the program exits."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import select
import struct
from collections import deque
from collections.abc import Collection, Iterator
from typing import NamedTuple

from arguments import Call, text_at
from bucket_mount import BucketMount
from child_signal import ask_for_restarts
from confinement import Confinement
from own_output import reopened
from tracer import RefusedError, Tracer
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


class HeldCalls:
    """The calls that wait for an answer."""

    def __init__(self, listener: int) -> None:
        self.listener = listener
        self.numbered = numbered_calls()
        self.taken_up: deque[Call] = deque()
        # From Linux 6.6, the caller and this process can take turns on one core, and neither waits for the scheduler.
        with contextlib.suppress(OSError):
            fcntl.ioctl(listener, SET_FLAGS, WAKE_UP_IN_TURN)

    def until(self, descriptor: int) -> Iterator[Call]:
        """Each call in turn, until there is something to read from the descriptor."""
        for _ in self._take_up_until(descriptor):
            while self.taken_up:
                yield self.taken_up.popleft()

    def wait_for(self, descriptor: int) -> None:
        """Takes up the calls that come meanwhile, since a signal's handler would fail one that still waits for that."""
        for _ in self._take_up_until(descriptor):
            pass

    def next_write_of(self, processes: Collection[int], to: str | None = None) -> Call | None:
        """It is taken out of turn, and the caller must answer it."""
        poller = select.poll()
        poller.register(self.listener, select.POLLIN)
        while any(events & select.POLLIN for _, events in poller.poll(0)):
            self._take_up()
        for call in self.taken_up:
            with contextlib.suppress(*UNREADABLE):
                if call.name in ("write", "writev") and call.process() in processes and to in (None, call.path(0)):
                    self.taken_up.remove(call)
                    return call
        return None

    def _take_up_until(self, descriptor: int) -> Iterator[None]:
        poller = select.poll()
        for each in self.listener, descriptor:
            poller.register(each, select.POLLIN)
        while descriptor not in (ready := dict(poller.poll())):
            if not ready[self.listener] & select.POLLIN:
                # The last process is on its way out, which takes long for a large one.
                poller.unregister(self.listener)
                continue
            self._take_up()
            yield

    def _take_up(self) -> None:
        notice = bytearray(80)
        # The caller may have been killed. That can happen at any point of what follows, too.
        with contextlib.suppress(OSError):
            fcntl.ioctl(self.listener, RECEIVE, notice)
            identity, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
            self.taken_up.append(Call(self.listener, identity, thread, *self.numbered[number], arguments))


class Deciders(NamedTuple):
    """Those that have a say in each call, in order."""

    confinement: Confinement
    mount: BucketMount | None
    tracer: Tracer


def serve(calls: HeldCalls, pid: int, deciders: Deciders, output: int) -> None:
    for call in calls.until(watch_exit(pid)):
        answer(deciders, output, call)


def answer(deciders: Deciders, output: int, call: Call) -> None:
    is_import = _imports_a_library(call, deciders.confinement, deciders.tracer)
    given = GO_ON if is_import else _answer_to(call, deciders, output)
    with contextlib.suppress(OSError):
        fcntl.ioctl(call.listener, SEND, struct.pack("QqiI", call.identity, *given))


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


def _answer_to(call: Call, deciders: Deciders, output: int) -> Answer:
    confinement, mount, tracer = deciders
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
        if mount and (refusal := mount.refusal_of(call, path)) is not None:
            return Answer(error=-refusal)
        tracer.on_call(call, path)
        if mount:
            mount.before(call, path)
    except RefusedError as refused:
        return Answer(error=-refused.code)
    except UNREADABLE as error:
        if isinstance(error, OSError) and error.errno in LIMITS:
            raise
        # A process can make its memory unreadable. One that has just exited is as unreadable, and is gone.
        own_files = f"/proc/{call.thread}/"
        if isinstance(error, PermissionError) and str(error.filename).startswith(own_files):
            tracer.was_denied |= os.path.exists(f"{own_files}task/{call.thread}/comm")
    refusal = None if is_confined else confinement.refusal_of_unreadable(call)
    return GO_ON if refusal is None else Answer(error=-refusal)
