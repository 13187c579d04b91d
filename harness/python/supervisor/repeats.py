"""Lets the calls go unheld that the sweep has said it would pass over, such as the thousandth write of one file."""

from __future__ import annotations

import os
import re
from typing import Any


class Repeats:
    def __init__(self, output: int) -> None:
        self.output = output
        self.printed = 0
        # By sort of call.
        self.left: dict[tuple[str, str], int] = {}
        self.skipped: dict[tuple[str, str], dict[str, Any]] = {}

    def skips(self, kind: str, path: str, keeps_bytes: bool) -> bool:
        sort = _sort_of(kind, path)
        if not self.left.get(sort) or os.fstat(self.output).st_size != self.printed:
            return False
        self.left[sort] -= 1
        call = self.skipped.setdefault((kind, path), {"kind": kind, "path": path, "keepsBytes": True, "times": 0})
        call["keepsBytes"] &= keeps_bytes
        call["times"] += 1
        return True

    def allow(self, kind: str, path: str, count: int) -> None:
        if (printed := os.fstat(self.output).st_size) != self.printed:
            self.forget()
        self.printed = printed
        self.left[_sort_of(kind, path)] = count

    def forget(self) -> None:
        """The program has made a step, and the sweep must place the next call after that."""
        self.left.clear()

    def take_skipped(self) -> list[dict[str, Any]]:
        skipped, self.skipped = self.skipped, {}
        return list(skipped.values())


def _sort_of(kind: str, path: str) -> tuple[str, str]:
    return kind, re.sub("[0-9]+", "#", path)
