"""What the job's earlier starts have recorded."""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import NamedTuple

from spotcheck_probe.fingerprints import Fingerprint

from .records import Name, Record, Records
from .saves import KEPT, KINDS
from .sites import Site


class SaveId(NamedTuple):
    start: int
    step: int


class EarlierStarts:
    def __init__(self, records: Records, before: int) -> None:
        self._records = records
        self.read = functools.cache(records.read)
        self._names = [name for start in records.starts() if start < before for name in records.names_in(start)]
        self._of_save: dict[SaveId, list[Name]] = defaultdict(list)
        for name in self._names:
            if name.kind in KINDS:
                self._of_save[SaveId(name.start, name.step)].append(name)
        # The newest first.
        self.saves = sorted(self._of_save, reverse=True)
        verdicts = [name for name in self._names if name.kind == "verdict"]
        self._verdicts = {name.start: record for name in verdicts if (record := self.read(name))}
        self._first = min((name.start for name in self._names if name.kind == "start"), default=1)

    def of_ranks(self, save: SaveId, kind: str) -> dict[int, Record]:
        names = sorted(name for name in self._of_save[save] if name.kind == kind)
        return {name.rank: record for name in names if (record := self.read(name))}

    def ranks_with_files(self, save: SaveId) -> set[int]:
        """Whether or not those can be read."""
        return {name.rank for name in self._of_save[save]}

    def start_of(self, start: int, rank: int) -> Record | None:
        return self.read(Name(start, 0, rank, "start"))

    def beginning_of(self, rank: int) -> Record | None:
        return self.start_of(self._first, rank) or self.start_of(self._first, 0)

    def sites_of_saves(self) -> list[Site]:
        return [record["site"] for save in self.saves for record in self.of_ranks(save, "finished").values()]

    def summary_of(self, save: SaveId) -> Record | None:
        """A save at exit is finished only if every rank that began it got that far."""
        names = sorted(self._of_save[save], key=lambda name: (-KINDS.index(name.kind), name.rank))
        if not (record := next(filter(None, map(self.read, names)), None)):
            return None
        began, ended = ({name.rank for name in names if name.kind == kind} for kind in ("save", "finished"))
        first = self.read(Name(*save, min(began, default=0), "save")) or record
        facts: Record = {key: record[key] for key in ("holds", "routes", "site", "isLast") if key in record}
        is_finished = bool(ended) and (not record.get("isLast") or began <= ended)
        was_used = any(each["from"] == save._asdict() for each in self._verdicts.values())
        return {
            **save._asdict(),
            **facts,
            **self._place_of(*save, first),
            "isFinished": is_finished,
            "wasUsed": was_used,
        }

    def reached(self) -> Record | None:
        """The last that was heard of the start that trained before this one."""
        stopped = {start for start, verdict in self._verdicts.items() if verdict["stops"]}
        names = [
            name for name in self._names if name.kind in ("start", "progress", "save") and name.start not in stopped
        ]
        found = (self._place_of(*name[:2], own) for name in sorted(names, reverse=True) if (own := self.read(name)))
        return next(found, None)

    def _place_of(self, start: int, step: int, record: Record) -> Record:
        """How many steps and milliseconds of training lie behind it, with those of the saves that it went on from."""
        before = self._verdicts.get(start, {}).get("before")
        began = self.start_of(start, 0) or record
        before = before or {"steps": steps_counted_in(began.get("values", [])) or 0, "ms": 0}
        return {"at": record["at"], "steps": before["steps"] + step, "ms": before["ms"] + record["at"] - began["at"]}

    def remove_old_records(self, sparing: list[Record | None]) -> None:
        finished = [save for save in self.saves if any(name.kind == "finished" for name in self._of_save[save])]
        picked_up = {SaveId(each["start"], each["step"]) for each in sparing if each}
        kept = {*finished[:KEPT], *self.saves[:KEPT], *picked_up}
        trained = [name.start for name in self._names if name.kind == "progress"]
        starts = {self._first, max(trained, default=0), *(save.start for save in kept)}
        for name in self._names:
            is_old_save = name.kind in KINDS and SaveId(name.start, name.step) not in kept
            if is_old_save or (name.kind in ("start", "progress") and name.start not in starts):
                self._records.remove(name)


def steps_counted_in(values: list[Fingerprint]) -> int | None:
    """By the optimizer itself, if it counts them. The size of so many equal numbers is their norm."""
    counts = [
        each["size"] / each["count"] ** 0.5 for each in values if each["part"] == "optimizer" and "isScalar" in each
    ]
    return max((round(count) for count in counts if abs(count - round(count)) < 1e-6), default=None)
