"""Where in the program a call was made. A record names the line and holds none of its text, which may have a secret."""

from __future__ import annotations

import functools
import linecache
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from spotcheck_probe.fingerprints import digest_of
from spotcheck_probe.program import LIBRARIES, SPOTCHECK

Site = dict[str, Any]


def frames() -> Iterator[FrameType]:
    """The innermost first, without spotcheck's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not frame.f_code.co_filename.startswith((SPOTCHECK, "<")):
            yield frame
        frame = frame.f_back


def site() -> Site | None:
    """The user's innermost line, or else the library's."""
    places = [(frame.f_code.co_filename, frame.f_lineno) for frame in frames()]
    own = [place for place in places if not place[0].startswith(LIBRARIES) and "-packages/" not in place[0]]
    return next((_site_at(*place) for place in own or places), None)


@functools.lru_cache(maxsize=256)
def _site_at(file: str, line: int) -> Site:
    """The digest tells a report whether the file that it finds still has that line."""
    return {"file": file, "line": line, "digest": digest_of(linecache.getline(file, line).strip().encode())}


def route() -> str:
    """Stands for the whole stack. A save of the best model comes by another route than the regular one."""
    return digest_of(repr([(frame.f_code.co_name, frame.f_lineno) for frame in frames()]).encode())
