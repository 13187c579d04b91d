"""Writes one process's notes, a JSON line each, in the form of `sweep/diagnose/notes.ts`."""

from __future__ import annotations

import json
import os
import threading
from types import FrameType
from typing import Any

from spotcheck_probe.program import LIBRARIES, SPOTCHECK

from .statements import statement_at

# The frames of the user's code, each as its file and line, and then those of the library that the last one called.
Stack = tuple[tuple[tuple[str, int], ...], tuple[tuple[str, int, str, str], ...]]


def is_users_file(file: str) -> bool:
    return not (file.startswith((*LIBRARIES, SPOTCHECK, "<")) or "-packages/" in file)


def users_frames(frame: FrameType | None) -> list[FrameType]:
    """The outermost first."""
    frames = []
    while frame:
        if is_users_file(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def stack_of(frame: FrameType | None) -> Stack:
    lines = []
    while frame:
        lines.append((frame, frame.f_lineno))
        frame = frame.f_back
    return stack_at(lines[::-1])


def stack_at(lines: list[tuple[FrameType, int]]) -> Stack:
    users: list[tuple[str, int]] = []
    library: list[tuple[str, int, str, str]] = []
    for frame, line in lines:
        file = frame.f_code.co_filename
        if is_users_file(file):
            users.append((os.path.abspath(file), line or frame.f_code.co_firstlineno))
            library.clear()
        elif not file.startswith((SPOTCHECK, "<")):
            library.append((file, line or 0, str(frame.f_globals.get("__name__")), frame.f_code.co_name))
    return tuple(users), tuple(library)


class Notes:
    """Sites, statements and values are written once, and then referred to by their numbers."""

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, f"{os.getpid()}.jsonl")
        self._descriptor: int | None = None
        self._sites: dict[Any, int] = {}
        self._statements: dict[int, int] = {}
        # A save in the background notes its files from another thread.
        self._lock = threading.RLock()

    def write(self, note: str, /, **fields: Any) -> None:
        with self._lock:
            if self._descriptor is None:
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.write(self._descriptor, json.dumps({"note": note, **fields}).encode() + b"\n")

    def site(self, stack: Stack, detail: Any = "") -> int:
        """`detail` tells apart two ways of coming to one line, such as into a loop and round it."""
        with self._lock:
            if (stack, detail) not in self._sites:
                users, library = stack
                frames = [{"file": file, "line": line, "statement": self.statement(file, line)} for file, line in users]
                called = [dict(zip(("file", "line", "module", "function"), each)) for each in library]
                self.write("site", frames=frames, library=called, detail=str(detail))
                self._sites[stack, detail] = len(self._sites)
            return self._sites[stack, detail]

    def statement(self, file: str, line: int) -> int | None:
        if not (statement := statement_at(file, line)):
            return None
        with self._lock:
            if id(statement) not in self._statements:
                self.write("statement", **statement)
                self._statements[id(statement)] = len(self._statements)
            return self._statements[id(statement)]
