"""Holds a program before each system call that would change its checkpoint folder, and keeps account of the rest."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import select
import struct
import time
from collections.abc import Callable
from typing import Any

from arguments import descriptors_written_by_submit, flags_of, memory, path_of, writes_at_the_end
from footprint import Footprint
from keeper import TICK_SECONDS, Keeper
from ledger import Ledger, inside
from markers import Markers
from sharing import make_private
from trap import ORIGINALS, SOURCES, numbered_calls, watch_exit

RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
PROT_WRITE, AT_REMOVEDIR = 2, 0x200


class Tracer:
    def __init__(self, listener: int, settings: dict[str, Any], pause: Callable[..., None]) -> None:
        self.listener, self.settings, self.pause = listener, settings, pause
        self.calls = numbered_calls()
        self.ledger = Ledger(settings)
        self.footprint = Footprint()
        self.keeper = Keeper(settings["keepsSavesIn"]) if settings.get("keepsSavesIn") else None
        self.markers = Markers() if settings.get("laysMarkers") else None
        self.started_at = time.time() - TICK_SECONDS
        self.was_denied = False

    def follow(self, pid: int) -> dict[str, Any]:
        """Serve calls until the program exits, and return what it was seen to do."""
        exited = watch_exit(pid)
        poller = select.poll()
        for descriptor in self.listener, exited:
            poller.register(descriptor, select.POLLIN)
        while exited not in dict(poller.poll()):
            notice = bytearray(80)
            # The caller may be killed at any point of this.
            with contextlib.suppress(OSError):
                fcntl.ioctl(self.listener, RECEIVE, notice)
                identity, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
                answer = (0, CONTINUE) if self.allows(thread, number, arguments) else (-errno.EROFS, 0)
                fcntl.ioctl(self.listener, SEND, struct.pack("QqiI", identity, 0, *answer))
        has_footprint = self.settings.get("keepsFootprint") and not self.was_denied
        footprint = self.footprint.summary() if has_footprint else None
        return {
            **self.ledger.summary(),
            "wasDenied": self.was_denied,
            **({"footprint": footprint} if footprint else {}),
        }

    def allows(self, thread: int, number: int, arguments: list[int]) -> bool:
        try:
            return self.on_call(thread, number, arguments)
        except (OSError, ValueError, OverflowError, struct.error) as error:
            # A process can make its memory unreadable. One that has just exited is as unreadable, and is gone.
            is_hidden = isinstance(error, PermissionError) and "/root/" not in str(error.filename)
            self.was_denied |= is_hidden and os.path.exists(f"/proc/{thread}/task/{thread}/comm")
            return True

    def on_call(self, thread: int, number: int, arguments: list[int]) -> bool:
        name, kind, subject = self.calls[number]
        if kind == "bind":
            family, high, low = struct.unpack("HBB", memory(thread, arguments[1], 4))
            if family in (2, 10) and (high or low):
                self.ledger.seen["ports"].add(high * 256 + low)
            return True
        if kind == "submit":
            paths = [path_of(thread, 0, [each]) for each in descriptors_written_by_submit(thread, arguments)]
            self.hold_before_change(thread, "write", paths)
            return True
        path = self.through_links(path_of(thread, subject, arguments))
        if path == self.settings.get("probeFile"):
            # The probe opens it to read at each batch inside an accumulation window.
            if (
                kind == "open"
                and self.settings["pauses"] == "all"
                and not flags_of(thread, name, subject, arguments) & 3
            ):
                self.pause(kind="batch", path="", background=False)
            return True
        if kind == "look":
            self.footprint.note("looked", self.relative(path))
            if self.settings.get("watchesLookUps"):
                self.ledger.looked_for(path)
            return True
        if kind == "alter":
            self.footprint.note("looked", self.relative(path))
            self.unshare(thread, path)
            return True
        if isinstance(subject, int):
            self.on_descriptor(thread, name, kind, path, arguments)
            return True
        return self.on_path(thread, number, path, arguments)

    def on_path(self, thread: int, number: int, path: str, arguments: list[int]) -> bool:
        name, kind, subject = self.calls[number]
        is_open = kind == "open" or name == "creat"
        flags = flags_of(thread, name, subject, arguments) if is_open else 0
        changes = not is_open or bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC))
        paths = [path]
        if name in SOURCES:
            paths.append(self.through_links(path_of(thread, SOURCES[name], arguments)))
        # Making a folder that is there changes nothing, and must fail as it always does.
        is_idle = (
            name.startswith("mkdir") and os.path.lexists(path) and not self.settings.get("guard", {}).get("hidden")
        )
        if not is_idle and any(self.ledger.refuses(each, changes, is_open or kind == "write") for each in paths):
            return False

        relative = self.relative(path)
        if is_open:
            self.ledger.opened(path, flags)
            self.footprint.note_open(relative, flags)
        else:
            self.note_footprint(name, kind, paths)
            removes_folder = name == "rmdir" or (name == "unlinkat" and arguments[2] & AT_REMOVEDIR)
            if removes_folder and relative and is_empty_folder(as_seen_by(thread, path)):
                self.footprint.note_folder_removed(relative)
        if self.markers and flags & os.O_DIRECTORY and relative is not None:
            names = self.markers.lay_in(as_seen_by(thread, path))
            self.ledger.seen["markers"].update(os.path.join(relative, each) for each in names)
        if changes and kind != "delete" and not name.startswith("mkdir"):
            self.ledger.written(path, "open" if is_open else kind, appends=bool(flags & os.O_APPEND))
        if changes:
            self.hold_before_change(thread, "create" if is_open else kind, paths, keeps_bytes=kind == "rename")
        destroys = kind in ("rename", "delete") or flags & os.O_TRUNC
        if self.keeper and destroys and relative:
            self.keeper.keep(as_seen_by(thread, path), relative)
        if changes and (is_open or kind == "write") and not flags & os.O_EXCL:
            self.unshare(thread, path, keeps_content=not flags & os.O_TRUNC)
        if name in ORIGINALS:
            original = path_of(thread, ORIGINALS[name], arguments)
            self.footprint.note("moved", self.relative(original))
            if name.startswith("link"):
                self.unshare(thread, original)
        return True

    def note_footprint(self, name: str, kind: str, paths: list[str]) -> None:
        for source in paths[1:]:
            self.footprint.note("moved", self.relative(source))
        # `renameat2` can refuse to replace, or exchange the two.
        ways = {"rename": "replaced", "renameat": "replaced", "renameat2": "moved"}
        self.footprint.note(ways.get(name, "looked" if kind == "create" else "opened"), self.relative(paths[0]))

    def relative(self, path: str) -> str | None:
        return inside(path, self.settings["folder"])

    def unshare(self, thread: int, path: str, keeps_content: bool = True) -> None:
        """A restored file may have been renamed out of the folder, so this is not kept to that."""
        if self.settings.get("sharedBytes") and any(inside(path, each) for each in self.settings["privateFolders"]):
            make_private(as_seen_by(thread, path), self.settings["sharedBytes"], self.started_at, keeps_content)

    def through_links(self, path: str) -> str:
        """A program may reach its checkpoint folder by a link in the working folder."""
        if self.relative(path) is not None or not inside(path, self.settings["workingFolder"]):
            return path
        parent, name = os.path.split(path)
        real = os.path.join(os.path.realpath(parent), name)
        if self.relative(real) is not None:
            return real
        return self.settings["folder"] if os.path.realpath(path) == self.settings["folder"] else path

    def on_descriptor(self, thread: int, name: str, kind: str, path: str, arguments: list[int]) -> None:
        if path in (self.settings["output"], self.settings["terminal"]):
            printed = os.stat(self.settings["output"]).st_size
            if self.settings["pauses"] in ("output", "all") and printed >= self.settings["pausesFrom"]:
                self.pause(kind="output", path="", background=False, thread=thread)
        elif not (relative := self.relative(path)):
            return
        elif kind != "map":
            self.hold_before_change(thread, kind, [path], keeps_bytes=writes_at_the_end(thread, name, arguments))
        elif arguments[2] & PROT_WRITE:
            self.ledger.seen["mapped"].add(relative)

    def hold_before_change(self, thread: int, kind: str, paths: list[str], keeps_bytes: bool = False) -> None:
        """A file that is renamed out of the folder is a change, too."""
        within = [path for path in map(self.relative, paths) if path is not None]
        if within and self.settings["pauses"] in ("changes", "all"):
            with open(f"/proc/{thread}/status") as status:
                is_background = f"Tgid:\t{thread}\n" not in status.read()
            keeps_bytes = keeps_bytes and not self.ledger.seen["mapped"]
            self.pause(kind=kind, path=within[0], background=is_background, keepsBytes=keeps_bytes)


def is_empty_folder(path: str) -> bool:
    try:
        return not os.listdir(path)
    except OSError:
        return False


def as_seen_by(thread: int, path: str) -> str:
    """The run has mounts of its own."""
    return f"/proc/{thread}/root{path}"
