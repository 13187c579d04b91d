"""Holds a program before each system call that would change its checkpoint, and keeps account of the rest."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from arguments import Call, paths_written_by_submit, socket_addresses, writes_at_the_end
from footprint import Footprint
from keeper import TICK_SECONDS, Keeper
from ledger import Ledger
from markers import Markers
from paths import down_from, innermost, inside, is_empty_folder, resolved
from repeats import Repeats
from sharing import make_private
from trap import CHANGING_FLAGS, ORIGINALS, SOURCES

PROT_WRITE = 2


class RefusedError(Exception):
    """The sweep has answered that a held call is to fail, as on a full disk."""

    def __init__(self, code: int) -> None:
        self.code = code


class Tracer:
    def __init__(self, settings: dict[str, Any], pause: Callable[..., int]) -> None:
        self.settings, self.pause = settings, pause
        self.ledger = Ledger(settings)
        self.relative = self.ledger.in_checkpoint
        self.footprint = Footprint()
        self.repeats = Repeats(settings["outputDescriptor"])
        self.keeper = Keeper(settings["keepsSavesIn"]) if settings.get("keepsSavesIn") else None
        self.markers = Markers() if settings.get("laysMarkers") else None
        self.started_at = time.time() - TICK_SECONDS
        self.was_denied = False
        saved = [folder for folder, is_saved in self.ledger.is_saved.items() if is_saved]
        self.noted_folders = settings["folder"], settings["workingFolder"], *saved
        self.dotenvs: set[str] = set()

    def summary(self) -> dict[str, Any]:
        """What the program was seen to do."""
        has_footprint = self.settings.get("keepsFootprint") and not self.was_denied
        touches = self.footprint.summary() if has_footprint else None
        return {
            **self.ledger.summary(),
            "skipped": self.repeats.take_skipped(),
            "wasDenied": self.was_denied,
            "uncopied": self.keeper.uncopied if self.keeper else [],
            **({} if touches is None else {"touches": touches}),
        }

    def is_apart(self, path: str) -> bool:
        """Whether it lies outside all that reads are noted in."""
        return not path.startswith(self.noted_folders)

    def on_call(self, call: Call, given: str) -> None:
        if call.kind == "bind":
            self.ledger.seen["ports"].update(address.port for address in socket_addresses(call) if address.port)
        elif call.kind == "submit":
            self.hold_before_change(call, "write", paths_written_by_submit(call))
        elif isinstance(call.subject, int):
            self.on_descriptor(call, given)
        elif given == self.settings.get("probeFile"):
            self.repeats.forget()
            # The probe opens it to read at each batch inside an accumulation window.
            if call.kind == "open" and self.settings["pauses"] == "all" and not call.open_flags() & 3:
                self.pause(kind="batch", path="", background=False)
        elif call.kind in ("look", "alter"):
            path = self.through_links(given, follows=True)
            self.footprint.note("looked", self.relative(path))
            if call.kind == "alter":
                self.unshare(path)
            elif self.settings.get("watchesLookUps"):
                self.ledger.looked_for(path)
        elif given and call.kind != "run":
            self.on_path(call, given)

    def on_path(self, call: Call, given: str) -> None:
        name, kind = call.name, call.kind
        is_open = kind == "open" or name == "creat"
        flags = call.open_flags()
        changes = not is_open or bool(flags & CHANGING_FLAGS)
        path = self.through_links(given, follows=is_open or kind == "write", changes=changes)
        paths = [path]
        if name in SOURCES:
            paths.append(self.through_links(call.path(SOURCES[name]), follows=False, changes=True))

        relative = self.relative(path)
        if is_open:
            self.tell_of_dotenv(call, given)
            self.ledger.opened(path, flags)
            self.footprint.note_open(relative, flags)
        else:
            removes_folder = call.removes_folder()
            self.note_footprint(name, kind, paths, is_unlink=kind == "delete" and not removes_folder)
            if removes_folder and relative and is_empty_folder(path):
                self.footprint.note_folder_removed(relative)
        if self.markers and flags & os.O_DIRECTORY and relative is not None:
            self.ledger.seen["markers"].update(os.path.join(relative, each) for each in self.markers.lay_in(path))
        if changes and kind != "delete" and not name.startswith("mkdir"):
            self.ledger.written(path, "open" if is_open else kind, appends=bool(flags & os.O_APPEND))
        if changes:
            self.hold_before_change(call, "create" if is_open else kind, paths, keeps_bytes=kind == "rename")
        destroys = kind in ("rename", "delete") or flags & os.O_TRUNC
        if self.keeper and destroys and relative:
            self.keeper.keep(path, relative)
        if changes and (is_open or kind == "write") and not flags & os.O_EXCL:
            self.unshare(path, keeps_content=not flags & os.O_TRUNC)
        if name in ORIGINALS:
            original = os.path.normpath(call.path(ORIGINALS[name]))
            self.footprint.note("moved", self.relative(original))
            if name.startswith("link"):
                self.unshare(original)

    def tell_of_dotenv(self, call: Call, path: str) -> None:
        """The sweep learns its secrets before the program can print them."""
        if ".env" in os.path.basename(path) and path not in self.dotenvs and os.path.isfile(path):
            self.dotenvs.add(path)
            self.pause(kind="dotenv", path=f"/proc/{os.getpid()}/root{path}", background=False)

    def note_footprint(self, name: str, kind: str, paths: list[str], is_unlink: bool) -> None:
        for source in paths[1:]:
            self.footprint.note("moved", self.relative(source))
        # `renameat2` can refuse to replace, or exchange the two.
        ways = {"rename": "replaced", "renameat": "replaced", "renameat2": "moved"}
        usual = "removed" if is_unlink else "looked" if kind == "create" else "opened"
        self.footprint.note(ways.get(name, usual), self.relative(paths[0]))

    def unshare(self, path: str, keeps_content: bool = True) -> None:
        """A restored file may have been renamed out of the folder, so this is not kept to that."""
        if self.settings.get("sharedBytes"):
            make_private(path, self.settings["sharedBytes"], self.started_at, keeps_content)

    def through_links(self, given: str, follows: bool, changes: bool = False) -> str:
        """A program may reach its checkpoint by a link. The links inside the checkpoint are left as it gave them."""
        path, folder = os.path.normpath(given), self.settings["folder"]
        elsewhere = [each for each, is_saved in self.ledger.is_saved.items() if is_saved]
        is_in_folder = inside(path, folder) is not None
        if not (changes or elsewhere or (not is_in_folder and inside(path, self.settings["workingFolder"]))):
            return path
        real = resolved(given, follows)
        top = innermost(real, [folder, *elsewhere])
        if top is None:
            return real if changes else path
        if real == path or (is_in_folder and top == folder):
            return path
        # Where a link of the checkpoint's own led is not known from the footprint.
        self.footprint.note("looked", self.relative(path))
        for step in down_from("/", path)[:-1]:
            if self.relative(entrance := os.path.realpath(step)) is not None and inside(entrance, top) is not None:
                return real if top != folder and inside(entrance, folder) is not None else entrance + path[len(step) :]
        return real

    def on_descriptor(self, call: Call, path: str) -> None:
        if call.kind in ("alter", "sync"):
            return
        if path in (self.settings["output"], self.settings["terminal"]):
            printed = os.fstat(self.settings["outputDescriptor"]).st_size
            if self.settings["pauses"] in ("output", "all") and printed >= self.settings["pausesFrom"]:
                self.pause(kind="output", path="", background=False, process=call.process())
        elif not (relative := self.relative(path)):
            return
        elif call.kind != "map":
            self.hold_before_change(call, call.kind, [path], keeps_bytes=writes_at_the_end(call))
        elif call.arguments[2] & PROT_WRITE:
            self.ledger.seen["mapped"].add(relative)

    def hold_before_change(self, call: Call, kind: str, paths: list[str], keeps_bytes: bool = False) -> None:
        """A file that is renamed out of the folder is a change, too."""
        within = [path for path in map(self.relative, paths) if path is not None]
        if not within or self.settings["pauses"] not in ("changes", "all"):
            return
        path, keeps_bytes = within[0], keeps_bytes and not self.ledger.seen["mapped"]
        if self.repeats.skips(kind, path, keeps_bytes):
            return
        process = call.process()
        count = self.pause(
            kind=kind,
            path=path,
            process=process,
            background=process != call.thread,
            keepsBytes=keeps_bytes,
            needsRoom=needs_room(call, kind, paths[0]),
            skipped=self.repeats.take_skipped(),
        )
        if count < 0:
            raise RefusedError(-count)
        self.repeats.allow(kind, path, count)


def needs_room(call: Call, kind: str, path: str) -> bool:
    """A full disk still lets a file be emptied, renamed or deleted."""
    if kind == "write":
        return "truncate" not in call.name
    return kind in ("create", "link") and not os.path.lexists(path)
