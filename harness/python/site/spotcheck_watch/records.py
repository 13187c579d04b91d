"""The records folder, which docs/formats-and-limits.md describes.

Each file has one writer, and is written once under a name of its own. So it needs no lock, no rename and no append,
and a kill can spoil only the file that was being made.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

VERSION = 1

# Each kind of record, with the fields that it must have besides its version and time.
FIELDS = {
    "start": ("values", "batches", "ranks", "loads", "objects", "marksRead"),
    "save": ("values", "batches", "ranks", "unsettled"),
    "update": ("values", "batches", "ranks", "holds", "routes", "site"),
    "written": ("holds", "routes", "site"),
    "finished": ("holds", "routes", "site"),
    "progress": (),
    "verdict": ("stops", "from", "before"),
}

Record = dict[str, Any]


class Name(NamedTuple):
    """`start` counts the job's starts from 1, and `step` its optimizer steps since that start."""

    start: int
    step: int
    rank: int
    kind: str


class Records:
    def __init__(self, folder: str, warn: Callable[[str], None]) -> None:
        self.folder, self._warn = folder, warn

    def starts(self) -> list[int]:
        return sorted(int(number) for (number,) in _entries_in(self.folder, r"start-(\d{4,})"))

    def names_in(self, start: int) -> list[Name]:
        found = _entries_in(self._folder_of(start), r"step-(\d+)\.rank-(\d+)\.([a-z]+)\.json")
        return [Name(start, int(step), int(rank), kind) for step, rank, kind in found]

    def write(self, name: Name, record: Record) -> bool:
        text = json.dumps({"version": VERSION, "at": round(time.time() * 1000), **record}, separators=(",", ":"))
        try:
            if not os.path.isdir(folder := self._folder_of(name.start)):
                os.makedirs(folder, exist_ok=True)
            with open(self._path_of(name), "xb") as file:
                file.write(text.encode())
        except FileExistsError as error:
            self._warn(f"{error.filename} is there already. Give each job a records folder of its own")
        except OSError as error:
            self.remove(name)
            self._warn(f"cannot write to {self.folder} ({error.strerror}). Saves that it misses cannot be checked")
        else:
            return True
        return False

    def read(self, name: Name, may_be_unfinished: bool = False) -> Record | None:
        """An empty file is what a kill leaves between making and writing it."""
        try:
            with open(self._path_of(name), "rb") as file:
                text = file.read()
            if not text:
                return None
            record = json.loads(text)
            if record["version"] == VERSION:
                return {**record, **{field: record[field] for field in ("at", *FIELDS[name.kind])}}
            self._warn(f"{self._path_of(name)} is of another release of spotcheck, and is left out")
        except FileNotFoundError:
            pass
        except (OSError, ValueError, KeyError, TypeError):
            if not may_be_unfinished:
                self._warn(f"{self._path_of(name)} cannot be read, and is left out")
        return None

    def remove(self, name: Name) -> None:
        with contextlib.suppress(OSError):
            os.remove(self._path_of(name))

    def _folder_of(self, start: int) -> str:
        return os.path.join(self.folder, f"start-{start:04}")

    def _path_of(self, name: Name) -> str:
        return os.path.join(self._folder_of(name.start), f"step-{name.step}.rank-{name.rank}.{name.kind}.json")


def _entries_in(folder: str, pattern: str) -> list[tuple[str, ...]]:
    """A folder that cannot be listed cannot be written either, and that gives the warning."""
    try:
        return [match.groups() for entry in os.listdir(folder) if (match := re.fullmatch(pattern, entry))]
    except OSError:
        return []
