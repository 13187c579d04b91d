"""Takes the place of the probe's journal in a real job. It follows only the first updates, and one after a save."""

from __future__ import annotations

import atexit
import contextlib
import functools
import itertools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from spotcheck_probe.fingerprints import Fingerprint
from spotcheck_probe.journal import Journal

from . import sites
from .earlier_starts import EarlierStarts
from .options import Options
from .records import Name, Record, Records
from .restart import Restart
from .saves import Save, Saves

# The first updates show which generators training draws from.
EARLY_UPDATES = 3
# Noting how far the job has come takes at most this share of its time.
SHARE_FOR_PROGRESS = 0.001
MOST_LOADS = 32
READS_TO_MARK = 8
MARKS_OF_A_READ = 128


class Watch(Journal):
    def __init__(self, options: Options) -> None:
        super().__init__("")
        self.is_only_judged = True
        self.options = options
        self.records = Records(options.records, self.warn)
        self.saves = Saves(self.records, self.name_of)
        self.count_ranks: Callable[[], int] = lambda: 1
        # An adapter counts each step, and calls nothing here before step `due`.
        self.steps = 0
        self.due: float = 0
        self.is_awake = True
        self.on_sleep: list[Callable[[], None]] = []
        # What the restart has read and loaded, and the name and part of each object that it could load into.
        self.loads: list[Record] = []
        self.objects: dict[str, str] = {}
        self._marks_read: list[str] = []
        self._reads = 0
        self._trainer: tuple[int, int] | None = None
        self._has_warned = False
        self._early: list[list[Fingerprint]] = []
        self._awaits_update: Save | None = None
        self._unsettled: set[str] = set()
        self._seconds_for_a_save = 0.0
        self._progress = (0, time.monotonic())
        self._progress_due: float = 0
        self._count_starts()
        os.register_at_fork(after_in_child=self._after_fork)

    @property
    def is_following(self) -> bool:
        return self.is_awake

    @property
    def is_following_in_full(self) -> bool:
        return self.is_awake

    @property
    def is_training_thread(self) -> bool:
        return self._trainer == (os.getpid(), threading.get_ident())

    @property
    def is_recording(self) -> bool:
        return self.updates > 0 and not self.has_failed

    def _count_starts(self) -> None:
        """The ranks agree on it, since none writes before its first update, by when all have counted."""
        self.start = max(self.records.starts(), default=0) + 1

    def _after_fork(self) -> None:
        """Before the first update it may be a rank. After it, it loads data or writes a save."""
        if self.updates == 0:
            self._count_starts()
        else:
            self.has_failed, self.is_awake, self.due = True, False, math.inf

    def name_of(self, step: int, kind: str) -> Name:
        return Name(self.start, step, self.rank, kind)

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            os.write(2, f"{text}\n".encode(errors="replace"))

    def warn(self, problem: str) -> None:
        """One rank of each machine speaks, since a mount may be at fault on that machine alone."""
        if not self._has_warned and (self.rank == 0 or os.environ.get("LOCAL_RANK") == "0"):
            self._has_warned = True
            self.say(f"spotcheck: warning: {problem}. The job goes on.")

    def fail(self, failure: str) -> None:
        self.has_failed = True
        self.warn(f"the rest of this run is not watched, since {failure}")
        self._sleep(math.inf)

    def write(self, event: dict[str, Any]) -> None:
        """The followers' other lines are for a sweep's history."""

    def tell_of_window(self) -> None:
        """No tracer listens."""

    def note_load(self, load: Record) -> None:
        if self.updates == 0 and (load := {"site": sites.site(), **load}) not in self.loads:
            self.loads = [*self.loads, load][-MOST_LOADS:]

    def note_marks_read(self, marks: Iterator[str]) -> None:
        """They tell which save was read, even if nothing of it is then loaded. Later reads are a dataset's."""
        self._reads += 1
        if self.start > 1 and self._reads <= READS_TO_MARK:
            self._marks_read += itertools.islice(marks, MARKS_OF_A_READ)

    def write_update(self, values: list[Fingerprint], batches: list[str], *_: Any) -> None:
        began = time.monotonic()
        self.updates += 1
        moment = self._moment(values, batches)
        if self.updates == 1:
            self.steps, self._trainer = 1, (os.getpid(), threading.get_ident())
            atexit.register(self.guarded, self._at_exit)
            self._restart().check(self._with_loads(moment))
        elif self.updates <= EARLY_UPDATES:
            self._early.append([value for value in moment["values"] if value["part"] == "random"])
        if save := self._awaits_update:
            self._awaits_update = None
            self._note_unsettled(save, moment["values"])
            self.records.write(self.name_of(save.step, "update"), {**moment, **save.facts(), "early": self._early})
            self.saves.finish_those_before_an_update()
            self._seconds_for_a_save += time.monotonic() - began
        if self.updates >= EARLY_UPDATES:
            self._sleep(self._progress_due)

    def check_before_saving(self, values: list[Fingerprint]) -> None:
        """The program is about to save before it has trained."""
        self._restart().check_before_saving(self._with_loads(self._moment(values, [])))

    def check_arrays_before_saving(self, shapes_by_digest: dict[str, str], read: set[str]) -> None:
        """Before its first update, nothing shows which of a JAX program's arrays is which part."""
        self._restart().check_arrays_before_saving(shapes_by_digest, read, self.is_at_a_line_like_a_save())

    @property
    def may_stop_a_save(self) -> bool:
        return self.options.stop and self.start > 1 and self.updates == 0 and not self.has_failed

    def is_at_a_line_like_a_save(self) -> bool:
        """Whether the calling line has the text of one that saved in an earlier start."""
        return (sites.site() or {}).get("digest") in {site["digest"] for site in self.sites_of_saves}

    @functools.cached_property
    def sites_of_saves(self) -> list[sites.Site]:
        return [site for site in EarlierStarts(self.records, self.start).sites_of_saves() if site]

    def _with_loads(self, moment: Record) -> Record:
        return {**moment, "loads": self.loads, "objects": self.objects, "marksRead": self._marks_read}

    def _restart(self) -> Restart:
        return Restart(self.options, self.records, self.name_of(0, "start"), self)

    def begin_save(
        self, read: Callable[[], list[Fingerprint]], is_sure: bool, is_inside_step: bool = False
    ) -> Save | None:
        """`read` gives the state now, since a kill may come before the next update. It is called once for a step."""
        save = self.saves.at(self.steps)
        if save or not (is_sure or self.saves.can_afford_sign(self._seconds_for_a_save)):
            return save
        began = time.monotonic()
        self.saves.add(save := Save(self.steps, self._moment(read(), [])["values"], site=sites.site()))
        self.record_save(save, {})
        if not is_inside_step:
            self._awaits_update, self.is_awake, self.due = save, True, 0
        self._seconds_for_a_save = time.monotonic() - began
        return save

    def record_save(self, save: Save, more: Record) -> None:
        name = self.name_of(save.step, "save")
        if more:
            self.records.remove(name)
        moment = {"values": save.values, "batches": [], "ranks": self.count_ranks()}
        self.records.write(name, {**moment, "unsettled": sorted(self._unsettled), **more})

    def note_progress(self) -> None:
        if self.rank != 0:
            self.due = self._progress_due = math.inf
            return
        began, (before, then) = time.monotonic(), self._progress
        if self.steps > before and self.records.write(self.name_of(self.steps, "progress"), {}):
            self.records.remove(self.name_of(before, "progress"))
        now = time.monotonic()
        steps_in_the_pause = (now - began) / SHARE_FOR_PROGRESS * (self.steps - before) / max(now - then, 1e-9)
        self._progress = self.steps, now
        self.due = self._progress_due = self.steps + min(max(1, steps_in_the_pause), self.steps)

    def _sleep(self, due: float) -> None:
        self.is_awake, self.due = False, due
        for listener in self.on_sleep:
            listener()

    def _at_exit(self) -> None:
        self.note_progress()
        # An error may have broken a save off between two of its files.
        if not hasattr(sys, "last_value"):
            self.saves.finish_at_exit()

    def _note_unsettled(self, save: Save, now: list[Fingerprint]) -> None:
        """Some programs change their weights for the time of a save, as an optimizer does that has an eval mode."""
        digests = {value["name"]: value["digest"] for value in now}
        moved = (each for each in save.values if digests.get(each["name"], each["digest"]) != each["digest"])
        self._unsettled.update(each["name"] for each in moved if each["part"] != "schedule")

    def _moment(self, values: list[Fingerprint], batches: list[str]) -> Record:
        kept = [_without_content(value) for value in values if value["part"] != "other" or value.get("role")]
        return {"values": kept, "batches": batches, "ranks": self.count_ranks()}


def _without_content(value: Fingerprint) -> Fingerprint:
    """The sums of a small tensor would give its numbers away. An optimizer's count of steps keeps its size."""
    if value["kind"] != "tensor" or value.get("role") == "gradients":
        return value
    is_count = value["part"] == "optimizer" and value.get("isScalar")
    return {**value, "sketch": [], "size": value["size"] if is_count else 0}
