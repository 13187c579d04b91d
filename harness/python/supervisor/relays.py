"""Lets a launcher or a `tee` pass on what a held program has printed, since a save is placed by the lines before it."""

from __future__ import annotations

import contextlib
import glob
import math
import os
import select
import time
from collections.abc import Callable, Collection

from arguments import Call
from held_calls import HeldCalls
from trap import copy_descriptor

SECONDS_FOR_A_RELAY, SECONDS_FOR_A_PEER = 5.0, 0.5
# Python writes the end of a line by itself.
WRITES_OF_A_LINE = 2
# The kernel takes a moment to hand a terminal's output to its reader, and not every system lets this be hurried.
IDLE_LOOKS, SECONDS_BETWEEN_LOOKS = 3, 0.0003
CHANNELS = ("pipe:", "socket:", "/dev/pts/")


class Relays:
    def __init__(self, own_outputs: Collection[str | None], calls: HeldCalls, answer: Callable[[Call], None]) -> None:
        self.own_outputs, self.calls, self.answer = own_outputs, calls, answer
        self.relays: dict[int, set[int]] = {}
        self.peers: dict[int, set[int]] = {}

    def catch_up_with(self, process: int) -> None:
        """Another rank, which prints into the same pipe, may be just about to tell of the step that this one saves."""
        if process not in self.relays:
            self.relays[process] = self._relays_of(process, 1, set()) | self._relays_of(process, 2, set())
            self.peers[process] = _sharing(process, 1) - {process} if self.relays[process] else set()
        if self.peers[process]:
            self._until_idle(self.peers[process], SECONDS_FOR_A_PEER, WRITES_OF_A_LINE, to=_target_of(process, 1))
        self._until_idle(self.relays[process], SECONDS_FOR_A_RELAY, math.inf)

    def _until_idle(self, processes: set[int], seconds: float, writes: float, to: str | None = None) -> None:
        """Processes that do not fall idle in that time have other work, and are not waited for again."""
        idle, deadline = 0, time.monotonic() + seconds
        while processes and writes and idle < IDLE_LOOKS:
            # In this order, since a process stops running when its write is held.
            is_running = any(map(_is_running, processes))
            if write := self.calls.next_write_of(processes, to):
                # It is checked and recorded like any other, since `tee` may keep its log in the checkpoint.
                self.answer(write)
                idle, writes = 0, writes - 1
            else:
                idle = 0 if is_running else idle + 1
                if idle == 1:
                    flush_terminals_of(processes)
                time.sleep(SECONDS_BETWEEN_LOOKS)
            if time.monotonic() > deadline:
                processes.clear()

    def _relays_of(self, process: int, descriptor: int, known: set[int]) -> set[int]:
        """The next command of its pipeline, or else the launcher that gave it another output than its own."""
        outlet = _target_of(process, descriptor)
        if outlet in self.own_outputs or not outlet.startswith(CHANNELS):
            return known
        # A warm program is no child of its launcher, though the Python that it stands in for is.
        parents = set(map(_parent_of, _sharing(process, descriptor)))
        readers = _holding(outlet, 0) if outlet.startswith("pipe:") else set()
        launchers = {each for each in parents if _target_of(each, descriptor) != outlet} - {0, 1, os.getpid()}
        for relay in (readers or launchers) - known:
            known = self._relays_of(relay, 1, known | {relay})
        return known


def flush_terminals_of(readers: Collection[int]) -> None:
    """On a busy machine, a terminal's reader may sleep on with output under way. A poll of its end delivers that."""
    for reader in readers:
        # The reader may have ended, and a default Docker container refuses the copy.
        with contextlib.suppress(OSError):
            for descriptor in map(int, os.listdir(f"/proc/{reader}/fd")):
                if _target_of(reader, descriptor).endswith("/ptmx"):
                    with open(copy_descriptor(reader, descriptor), "rb", buffering=0) as terminal:
                        poller = select.poll()
                        poller.register(terminal, select.POLLIN)
                        poller.poll(0)


def _holding(target: str, descriptor: int) -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit() and _target_of(int(name), descriptor) == target}


def _sharing(process: int, descriptor: int) -> set[int]:
    return _holding(target, descriptor) if (target := _target_of(process, descriptor)) else set()


def _target_of(process: int, descriptor: int) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{process}/fd/{descriptor}")
    return ""


def _fields_of(stat: str) -> list[str]:
    """Those after the name: the state, the parent, and so on. None, of a process that has ended."""
    with contextlib.suppress(OSError), open(stat) as file:
        return file.read().rpartition(")")[2].split()
    return []


def _parent_of(process: int) -> int:
    return next(map(int, _fields_of(f"/proc/{process}/stat")[1:2]), 0)


def _is_running(process: int) -> bool:
    return any(_fields_of(path)[:1] in (["R"], ["D"]) for path in glob.glob(f"/proc/{process}/task/*/stat"))
