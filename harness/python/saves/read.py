"""Prints the fingerprints of checkpoint files, one JSON line for each: read.py FILE..."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from formats import leaves_of
from spans import Span
from trees import Opaque
from values import fingerprints


def summary_of(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            span = Span(file, os.fstat(file.fileno()).st_size)
            try:
                return {"values": fingerprints(leaves_of(span, path))}
            except Exception as error:
                return {"values": fingerprints(iter([("", Opaque(span.digest()), False)])), "failure": _told(error)}
    except OSError as error:
        return {"values": [], "failure": _told(error)}


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:200]


if __name__ == "__main__":
    for each in sys.argv[1:]:
        print(json.dumps(summary_of(each)))
