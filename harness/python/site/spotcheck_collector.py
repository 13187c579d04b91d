"""Spares a cold run the work that Python's cycle collector does in vain on a large library.

It goes through the library's objects again and again while they are imported, and once more to take them apart at exit.
For PyTorch that is two fifths of a short run. Nothing that the program itself drops is kept from being collected.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import gc
import operator
import os
import stat
import sys
import sysconfig
import types
from typing import Any

# A smaller interpreter exits at once in any case.
LEAST_MODULES = 300
# Python 3.12 keeps a few hundred of its own objects frozen.
FROZEN_BY_PYTHON = 1000
LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# A callback that runs no Python code. Taking one out of the list would make the collector skip the next.
IDLE: Any = operator.is_


def install() -> None:
    postponer = _Postponer()
    gc.callbacks.append(IDLE)
    sys.meta_path.insert(0, postponer)
    # It is the first to be registered, and so the last to run.
    atexit.register(_leave_objects_to_the_system)


class _Postponer:
    """Hides all objects from a collection that begins inside a library's import. A later one finds them.

    What a signal's handler raises inside a callback of the collector is lost. So this is one only from the start of an
    import until the first collection after it.
    """

    is_hiding = has_given_up = False

    def find_spec(self, *_: Any) -> None:
        _replace_callback(IDLE, self)

    def __call__(self, phase: str, _: Any) -> None:
        if phase == "stop":
            if self.is_hiding:
                gc.unfreeze()
            else:
                _replace_callback(self, IDLE)
            self.is_hiding = False
        elif not self.has_given_up and _is_importing_a_library():
            # Objects that the program has frozen itself must stay so.
            self.has_given_up = gc.get_freeze_count() > FROZEN_BY_PYTHON
            self.is_hiding = not self.has_given_up
            if self.is_hiding:
                gc.freeze()


def _replace_callback(old: Any, new: Any) -> None:
    with contextlib.suppress(ValueError):
        gc.callbacks[gc.callbacks.index(old)] = new


def _is_importing_a_library() -> bool:
    frame: Any = sys._getframe(1).f_back
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return bool(frame) and frame.f_globals.get("__name__") != "__main__" and _is_library(frame.f_code.co_filename)


def _is_library(file: str) -> bool:
    return file.startswith(LIBRARY_FOLDERS)


def _leave_objects_to_the_system() -> None:
    """Unless taking them apart could still write something: a file is open, or the program has a finalizer."""
    with contextlib.suppress(Exception):
        if len(sys.modules) >= LEAST_MODULES and not _has_file_open_to_write() and not _has_own_finalizer():
            gc.freeze()


def _has_file_open_to_write() -> bool:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        # The listing's own descriptor is closed by now.
        with contextlib.suppress(OSError):
            is_file = descriptor > 2 and stat.S_ISREG(os.fstat(descriptor).st_mode)
            if is_file and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                return True
    return False


def _has_own_finalizer() -> bool:
    classes, seen = [object], {id(object)}
    for each in classes:
        finalizer = vars(each).get("__del__")
        if isinstance(finalizer, types.FunctionType):
            file = finalizer.__globals__.get("__file__")
            if not (file and _is_library(file)):
                return True
        fresh = [child for child in type.__subclasses__(each) if id(child) not in seen]
        seen.update(map(id, fresh))
        classes += fresh
    return False
