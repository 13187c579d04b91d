"""Keeps each held call from what is the user's, before the tracer sees it: the call is made private, or refused."""

from __future__ import annotations

import errno
import filecmp
import os
import re
import socket
import stat
from collections.abc import Callable
from typing import Any

from arguments import Call, command_words, socket_addresses
from border import Border
from guard import Guard
from paths import innermost, resolved
from trap import CHANGING_FLAGS, ORIGINALS, SOURCES
from view import View

AT_SYMLINK_NOFOLLOW = 0x100
# The argument that can tell a call to act on a link itself.
FLAGS_ARGUMENT = {"fchownat": 4, "utimensat": 3, "fchmodat2": 3, "setxattrat": 2, "removexattrat": 2}
OWN_STREAMS = "/dev/stdin", "/dev/stdout", "/dev/stderr"
DESCRIPTOR_LINK = re.compile(r"/proc/\d+/fd/\d+")
MOST_TOLD = 100


class Confinement:
    def __init__(self, request: dict[str, Any], view: View | None, tell: Callable[..., None]) -> None:
        self.view = view
        self.guard = Guard(request["guard"]) if "guard" in request else None
        self.border = Border(request["network"], self._expose, tell) if "network" in request else None
        self.scheduler: dict[str, Any] = request["scheduler"]
        self.output: str = request["output"]
        self.refused: dict[str, None] = {}
        self.refused_programs: set[str] = set()

    def summary(self) -> dict[str, list[str]]:
        return {
            "refused": list(self.refused)[-MOST_TOLD:],
            "refusedPrograms": sorted(self.refused_programs),
            "unreached": self.border.unreached() if self.border else [],
        }

    def refusal_of(self, call: Call, path: str) -> int | None:
        """The error to answer with. Nothing lets the call go on, and 0 says that it has been done."""
        if call.kind == "connect":
            return self._on_connect(call)
        if call.kind == "bind":
            return self._on_bind(call)
        if call.kind == "run" and self._is_scheduler(call, path):
            self.refused_programs.add(path)
            return errno.EACCES
        if self._changes(call):
            return self._on_change(call, path)
        if self.guard and call.kind == "open" and self.guard.hides(os.path.normpath(path)):
            return self._refuse(path)
        if self.guard and call.name == "chdir":
            self.guard.copy_cache(os.path.normpath(path), False, False)
        if self.view and path:
            self._before_use(self.view, call, path)
        return None

    def is_ready_to_read(self, file: str) -> bool:
        """Whether opening a plain file to read it needs no check and no preparation."""
        view = self.view
        return view is not None and (not view.ownership or file.rpartition("/")[0] in view.entered)

    def refusal_of_unreadable(self, call: Call) -> int | None:
        """For a process that hides its calls' arguments: only what the kernel confines may go on."""
        if call.kind == "connect":
            return errno.EACCES if self.border and not self.border.is_private and call.name != "sendmsg" else None
        return errno.EACCES if self.guard and (call.name == "openat2" or self._changes(call)) else None

    @staticmethod
    def _changes(call: Call) -> bool:
        if call.kind == "open":
            return bool(call.open_flags() & CHANGING_FLAGS)
        # What is written through a descriptor was allowed when that was opened.
        return call.kind in ("create", "rename", "link", "delete", "alter") or call.name == "truncate"

    def _on_change(self, call: Call, path: str) -> int | None:
        flags = call.open_flags()
        is_in_place = call.kind in ("open", "alter") or call.name in ("creat", "truncate")
        at_flags = call.arguments[FLAGS_ARGUMENT[call.name]] if call.name in FLAGS_ARGUMENT else 0
        follows = is_in_place and not call.name.startswith("l") and not at_flags & AT_SYMLINK_NOFOLLOW
        creates = call.kind in ("create", "rename", "link") or bool(flags & os.O_CREAT)
        if call.name.startswith("mkdir") and os.path.lexists(path):
            # It changes nothing, and must fail as it always does.
            return self._refuse(path) if self.guard and self.guard.hides(os.path.normpath(path)) else None
        # A file that is open already cannot be exchanged for a copy.
        needs_file = is_in_place and not (isinstance(call.subject, int) or DESCRIPTOR_LINK.fullmatch(path))
        refusal = self._refusal_of_path(path, follows, creates, needs_file, keeps_content=not flags & os.O_TRUNC)
        if refusal is None and call.name in SOURCES:
            return self._refusal_of_path(call.path(SOURCES[call.name]), False, False, True, True)
        # Through a hard link, the real file could be written.
        if refusal is None and call.name.startswith("link"):
            return self._refusal_of_path(call.path(ORIGINALS[call.name]), True, False, True, True) and errno.EXDEV
        return refusal

    def _refusal_of_path(
        self, given: str, follows: bool, creates: bool, needs_file: bool, keeps_content: bool
    ) -> int | None:
        if not given.startswith("/") or (follows and given in OWN_STREAMS):
            return None
        if self.guard:
            self.guard.copy_cache(os.path.normpath(given), needs_file, keeps_content)
        path = resolved(given, follows)
        if follows and (path == self.output or _is_stream(path)):
            return None
        if self.view and self._reach(self.view, path, needs_file):
            if needs_file or path in self.view.bound_files:
                self.view.prepare_file(path, keeps_content)
            return None
        if self.view.stays_read_only(path) if self.view else not self.guard or self.guard.allows(path, creates):
            return None
        is_missing = not os.path.lexists(os.path.dirname(path) if creates else path)
        return errno.ENOENT if is_missing else self._refuse(path)

    @staticmethod
    def _reach(view: View, path: str, needs_file: bool) -> bool:
        """A folder's name is changed in its parent, and its mode in itself."""
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        return view.reach(path if needs_file and is_folder else os.path.dirname(path))

    def _before_use(self, view: View, call: Call, path: str) -> None:
        """A layer must be there before a process holds a folder, or asks whether it may write."""
        asks_to_write = "access" in call.name and call.arguments[call.subject[1] + 1] & os.W_OK
        if call.name == "chdir" or asks_to_write:
            view.reach(os.path.realpath(path))
        elif call.kind in ("open", "run"):
            view.before_opening(path)

    def _on_bind(self, call: Call) -> int | None:
        if self.border:
            self.border.on_bind(call)
        for name in _socket_files(call):
            return self._refusal_of_path(name, False, True, False, False)
        return None

    def _on_connect(self, call: Call) -> int | None:
        if self.border:
            return self.border.refusal_of(call)
        for name in filter(os.path.exists, _socket_files(call)):
            self._expose(os.path.realpath(name))
        return None

    def _expose(self, path: str) -> None:
        if self.view:
            self.view.expose(path)

    def _is_scheduler(self, call: Call, path: str) -> bool:
        """`scontrol show` changes nothing, and launch scripts find their hosts with it."""
        real = os.path.realpath(path)
        names = {os.path.basename(path), os.path.basename(real)}.intersection(self.scheduler["commands"])
        if not names or not os.path.isfile(real):
            return False
        # By content, since a stand-in that is mounted over the real command has another device than it has in a layer.
        if any(filecmp.cmp(real, stand_in, shallow=False) for stand_in in self.scheduler["standIns"]):
            return False
        verbs = [word for word in command_words(call)[1:] if not word.startswith("-")]
        return names != {"scontrol"} or verbs[:1] != ["show"]

    def _refuse(self, path: str) -> int:
        self.refused[path] = None
        return errno.EACCES


def _socket_files(call: Call) -> list[str]:
    names = [address.host for address in socket_addresses(call) if address.family == socket.AF_UNIX]
    return [call.absolute(name) for name in names if not name.startswith("@")]


def _is_stream(path: str) -> bool:
    """Such as /dev/null, a terminal, a GPU, a pipe that the process holds, or one of its own settings."""
    if innermost(path, ["/proc"]):
        return not path.startswith("/proc/sys")
    try:
        return stat.S_ISCHR(os.stat(path).st_mode)
    except OSError:
        return False
