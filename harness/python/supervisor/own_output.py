"""A run's output is a file. Opened anew, as by `echo > /dev/stderr`, it would be emptied and then written over."""

from __future__ import annotations

import contextlib
import os

from arguments import Call

STREAMS = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


def reopened(call: Call, path: str, output: int) -> int | None:
    """If the call opens that file to write, the caller gets one more descriptor that appends. This is its number."""
    if not call.open_flags() & os.O_ACCMODE:
        return None
    with contextlib.suppress(OSError):
        # Images often link a log file to a stream.
        target = path if path.startswith(("/dev/", "/proc/")) else os.readlink(path)
        if os.path.samestat(os.stat(call.absolute(STREAMS.get(target, target))), os.fstat(output)):
            return call.add_descriptor(output)
    return None
