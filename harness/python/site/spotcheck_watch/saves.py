"""Keeps the records of one process's newest saves, and works out when a save is surely finished."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .records import Name, Record, Records
from .sites import Site

# So many saves keep their records, and as many more that were not seen to be written.
KEPT = 16
KINDS = ("save", "written", "update", "finished")
# A sign that no known write follows may be no save. Past the first few, such signs get this share of the job's time.
FREE_SIGNS = 32
SHARE_OF_TIME = 0.005


@dataclass
class Save:
    step: int
    # What the record of its moment has, to be set beside that of the next update.
    values: list[dict[str, Any]] = field(default_factory=list)
    # The parts that the program took for it.
    holds: set[str] = field(default_factory=set)
    routes: set[str] = field(default_factory=set)
    site: Site | None = None
    is_written: bool = False
    is_in_background: bool = False
    is_finished: bool = False
    recorded_facts: Record | None = None

    def facts(self) -> Record:
        return {"holds": sorted(self.holds), "routes": sorted(self.routes), "site": self.site}


class Saves:
    def __init__(self, records: Records, name_of: Callable[[int, str], Name]) -> None:
        self.kept: list[Save] = []
        self._records, self._name_of = records, name_of
        self._signs = 0
        self._last_sign = 0.0

    def at(self, step: int) -> Save | None:
        return self.kept[-1] if self.kept and self.kept[-1].step == step else None

    def can_afford_sign(self, seconds: float) -> bool:
        """`seconds` is what the last save took to record."""
        if self._signs >= FREE_SIGNS and (time.monotonic() - self._last_sign) * SHARE_OF_TIME < seconds:
            return False
        self._signs, self._last_sign = self._signs + 1, time.monotonic()
        return True

    def add(self, save: Save) -> None:
        for is_written in True, False:
            for old in [each for each in self.kept if each.is_written == is_written][:-KEPT]:
                self.kept.remove(old)
                for kind in KINDS:
                    self._records.remove(self._name_of(old.step, kind))
        self.kept.append(save)

    def record_facts(self, save: Save) -> None:
        """What a save holds is known only once it is written, and a kill may come before the next update."""
        if (facts := save.facts()) != save.recorded_facts:
            if save.recorded_facts:
                self._records.remove(self._name_of(save.step, "written"))
            save.recorded_facts = facts
            self._records.write(self._name_of(save.step, "written"), facts)

    def finish_those_before_an_update(self) -> None:
        """A program may still rename or mark what it wrote: at once, or at its next save if a thread wrote it."""
        for save in self.kept:
            if not save.is_in_background or save is not self.kept[-1]:
                self._finish(save, {})

    def finish_at_exit(self) -> None:
        if self.kept and not self.kept[-1].is_in_background:
            self._finish(self.kept[-1], {"isLast": True})

    def _finish(self, save: Save, notes: Record) -> None:
        if save.is_written and not save.is_finished:
            save.is_finished = True
            self._signs = max(0, self._signs - 1)
            self._records.write(self._name_of(save.step, "finished"), {**save.facts(), **notes})
