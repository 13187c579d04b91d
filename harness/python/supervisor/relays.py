"""Lets a launcher or a `tee` pass on what a held program has printed, since a save is placed by the lines before it."""

from __future__ import annotations

import contextlib
import glob
import os
import time
from collections.abc import Collection

from held_calls import HeldCalls

# A relay that is never idle has other work too, and is not waited for again.
LONGEST_WAIT_SECONDS = 5.0
# The kernel takes a moment to hand a terminal's output to its reader.
IDLE_LOOKS, SECONDS_BETWEEN_LOOKS = 3, 0.0003
CHANNELS = ("pipe:", "socket:", "/dev/pts/")


class Relays:
    def __init__(self, own_outputs: Collection[str | None], calls: HeldCalls) -> None:
        self.own_outputs, self.calls = own_outputs, calls
        self.of_process: dict[int, set[int]] = {}

    def catch_up_with(self, process: int) -> None:
        if process not in self.of_process:
            self.of_process[process] = self._relays_of(process, 1, set()) | self._relays_of(process, 2, set())
        relays, idle, deadline = self.of_process[process], 0, time.monotonic() + LONGEST_WAIT_SECONDS
        while relays and idle < IDLE_LOOKS:
            # In this order, since a relay stops running when its write is held.
            is_running = any(map(_is_running, relays))
            if self.calls.let_print(relays, self._is_output):
                idle = 0
            else:
                idle = 0 if is_running else idle + 1
                time.sleep(SECONDS_BETWEEN_LOOKS)
            if time.monotonic() > deadline:
                relays.clear()

    def _is_output(self, target: str) -> bool:
        """A write to any other file waits its turn, to be checked and recorded."""
        return target in self.own_outputs or target.startswith(CHANNELS)

    def _relays_of(self, process: int, descriptor: int, known: set[int]) -> set[int]:
        """The next command of its pipeline, or else the launcher that gave it another output than its own."""
        outlet = _target_of(process, descriptor)
        if outlet in self.own_outputs or not outlet.startswith(CHANNELS):
            return known
        # A warm program is no child of its launcher, though the Python that it stands in for is.
        processes = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        parents = {_parent_of(each) for each in processes if _target_of(each, descriptor) == outlet}
        readers = {each for each in processes if outlet.startswith("pipe:") and _target_of(each, 0) == outlet}
        launchers = {each for each in parents if _target_of(each, descriptor) != outlet} - {0, 1, os.getpid()}
        for relay in (readers or launchers) - known:
            known = self._relays_of(relay, 1, known | {relay})
        return known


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
