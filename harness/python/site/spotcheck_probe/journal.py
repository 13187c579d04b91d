"""Counts a process's updates and writes the probe's lines, whichever framework they come from."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import time
from collections.abc import Callable
from typing import Any

from . import before_update
from .program import is_from_signal_handler

# Past this many updates they are only counted, so that a history stays small. One after a save is followed.
MOST_FOLLOWED = 2000
MOST_BATCHES = 256


class Journal:
    def __init__(self, file: str) -> None:
        self.file = file
        self.with_totals = "SPOTCHECK_PROBE_TOTALS" in os.environ
        # No restart is compared with this run, so its state need not be read whole after its saves.
        self.is_only_judged = "SPOTCHECK_PROBE_ONLY_JUDGED" in os.environ
        self.updates = 0
        self.has_failed = False
        # Each gives this process's rank, once its framework has joined others.
        self.rank_finders: list[Callable[[], int | None]] = []
        self._updates_in_full = int(os.environ.get("SPOTCHECK_PROBE_IN_FULL", MOST_FOLLOWED))
        self._holds = os.environ.get("SPOTCHECK_PROBE_HOLDS")

    @property
    def is_following(self) -> bool:
        return self.updates < MOST_FOLLOWED

    @property
    def is_following_in_full(self) -> bool:
        """After that, only the weights, the rates and the batches are followed."""
        return self.updates < self._updates_in_full

    def guarded(self, work: Callable[[], object]) -> None:
        """Whatever goes wrong here, the program goes on."""
        if self.has_failed:
            return
        try:
            work()
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            self.fail(f"{type(error).__name__}: {error}"[:300])

    def fail(self, failure: str) -> None:
        self.has_failed = True
        self.write({"type": "probe", "failure": failure})

    def write_update(
        self, values: list[dict[str, Any]], batches: list[str], samples: list[str], has_evaluated: bool
    ) -> None:
        """`values` is the state that the update starts from, and `batches` are those that led to it."""
        self.updates += 1
        for listener in before_update:
            listener(self.updates)
        self.write(
            {
                "type": "update",
                "step": self.updates,
                "values": values,
                "batches": batches,
                **({"samples": samples} if samples else {}),
                **({"hasEvaluated": True} if has_evaluated else {}),
            }
        )

    def wait_while_held(self) -> None:
        """A fault is aimed at this update, and a fast program would be far past it before it could be frozen."""
        while self._holds and os.path.exists(f"{self._holds}/{self.updates}"):
            time.sleep(0.005)

    def tell_of_window(self) -> None:
        """The tracer can send a signal at this call. Unguarded, so that what the handler raises reaches the program."""
        with contextlib.suppress(FileNotFoundError, PermissionError):
            os.close(os.open(self.file, os.O_RDONLY))

    def write(self, event: dict[str, Any]) -> None:
        line = json.dumps({**event, "rank": self.rank}).encode() + b"\n"
        try:
            # One write to a file that is open to append, so that the ranks' lines do not mix.
            with open(self.file, "ab", buffering=0) as file:
                file.write(line)
        except OSError:
            self.has_failed = True

    @property
    def rank(self) -> int:
        ranks = (rank for find in self.rank_finders if (rank := find()) is not None)
        return int(next(ranks, os.environ.get("RANK", 0)))


@functools.cache
def shared() -> Journal:
    """A program that imports two frameworks still has one count of its updates."""
    return Journal(os.environ["SPOTCHECK_PROBE_FILE"])
