"""Reads checkpoint files for hosts/save-reader.ts, until that hangs up: read.py SOCKET

Each line that it gets names a way of reading and some files, and is answered by a line with a result for each file.
"""

from __future__ import annotations

import json
import os
import socket
import sys
from typing import Any

from contents import contents_of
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


def serve(path: str) -> None:
    ways = {"summary": summary_of, "contents": contents_of}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        for line in connection.makefile("rb"):
            way, files = json.loads(line)
            connection.sendall(json.dumps([ways[way](file) for file in files]).encode() + b"\n")


if __name__ == "__main__":
    serve(sys.argv[1])
