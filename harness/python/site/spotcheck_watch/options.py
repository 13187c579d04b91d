"""What the command line, or `spotcheck.watch`, tells each of the job's processes through one variable."""

from __future__ import annotations

import json
from typing import NamedTuple

VARIABLE = "SPOTCHECK_WATCH"


class Options(NamedTuple):
    records: str
    stop: bool
    allow: list[str]
    ignore: list[str]
    baseline: str | None
    # The command of cli/for-watch.ts, where there is a Node to run it.
    judge: list[str] | None

    @staticmethod
    def parse(text: str) -> Options:
        given = json.loads(text)
        return Options(*map(given.get, Options._fields))
