"""Makes the checkpoint folder refuse what a mounted bucket does. sweep/media/bucket-mounts.ts has the rules of each."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from typing import Any

from arguments import Call, position_of
from paths import is_empty_folder, resolved
from trap import SOURCES
from uploads import Uploads, open_files_of

MOST_TOLD = 20


class BucketMount:
    def __init__(self, rules: dict[str, Any], name_in_checkpoint: Callable[[str], str | None]) -> None:
        self.errors: dict[str, str | None] = rules["errors"]
        self.publishes_on_sync: bool = rules["publishesOnSync"]
        self.name_of = name_in_checkpoint
        self.uploads = Uploads(rules["uploads"])
        # A bucket has no folders. These exist only in the mount, since no finished file has been in them.
        self.bare_folders: set[str] = set()
        self.refused: dict[tuple[str, str], str] = {}

    def summary(self) -> dict[str, Any]:
        """The kernel closes the files of a process that ends, and the mount then uploads them."""
        self.uploads.finish_all()
        refused = [{"call": call, "path": path, "error": error} for (call, path), error in self.refused.items()]
        return {"refusedByMount": refused[-MOST_TOLD:]}

    def refusal_of(self, call: Call, given: str) -> int | None:
        """The error to answer with. Nothing lets the call go on, and 0 says that it has been done."""
        path = self._real(given) if given else ""
        source = self._real(call.path(SOURCES[call.name])) if call.name in SOURCES else path
        if call.kind in ("look", "run") or not (self._is_mounted(path) or self._is_mounted(source)):
            return None
        for finished in self.uploads.finish_closed():
            self._note_finished(finished)
        for deed in self._deeds_of(call, path, source):
            if deed not in self.errors:
                continue
            if deed == "removing a folder whose files are gone":
                os.rmdir(path)
            if not (error := self.errors[deed]):
                return 0
            refusal = deed, self.name_of(source) or self.name_of(path) or ""
            self.refused.pop(refusal, None)
            self.refused[refusal] = error
            return int(getattr(errno, error))
        return None

    def before(self, call: Call, given: str) -> None:
        """For a call that was not refused, once the sweep has seen the state before it."""
        if call.kind not in ("open", "create", "write", "sync", "rename", "delete"):
            return
        path = self._real(given)
        if not self._is_mounted(path):
            return
        name = self.name_of(path) or ""
        if call.open_flags() & os.O_ACCMODE and self._begins_upload(call.open_flags(), path):
            self.uploads.begin(path, name, call.process())
        elif call.kind == "write":
            self.uploads.note_writer(path, call.process())
        elif call.kind == "sync" and self.publishes_on_sync and self.uploads.sync(path):
            self._note_finished(path)
        elif call.kind == "rename":
            self.uploads.move(self._real(call.path(SOURCES[call.name])), path, name)
        elif call.name.startswith("mkdir") and not os.path.lexists(path):
            self.bare_folders.add(path)

    def _begins_upload(self, flags: int, path: str) -> bool:
        """A mount that cannot change a finished file opens it only to read."""
        if not os.path.isfile(path):
            return bool(flags & os.O_CREAT) and os.path.isdir(os.path.dirname(path)) and not os.path.lexists(path)
        return not flags & os.O_EXCL and bool(flags & os.O_TRUNC or "writing to a finished file" not in self.errors)

    def _deeds_of(self, call: Call, path: str, source: str) -> Iterator[str]:
        """What the call would do, in the words of the rules. One that fails on any disk is left to the kernel."""
        is_being_written = self.uploads.is_open(path)
        if call.kind == "open" or call.name == "creat":
            yield from self._deeds_of_opening(call, path)
        elif call.kind == "rename" and os.path.lexists(source):
            if self._is_mounted(path) != self._is_mounted(source):
                yield "renaming across the mount's edge"
            elif os.path.isdir(source):
                yield "renaming an empty folder" if is_empty_folder(source) else "renaming a folder"
            else:
                yield "renaming a file"
        elif call.kind == "link":
            yield "making a symbolic link" if call.name.startswith("sym") else "making a hard link"
        elif call.name.startswith("mknod"):
            yield "making a special file"
        elif call.kind == "delete" and is_being_written:
            yield "using a file that is being written"
        elif call.removes_folder() and os.path.isdir(path) and path not in self.bare_folders:
            yield "removing a folder whose files are gone" if is_empty_folder(path) else "removing a full folder"
        elif "xattr" in call.name:
            yield "setting an extended attribute"
        elif call.name == "fallocate":
            yield "reserving room"
        elif (call.kind == "alter" or "truncate" in call.name) and os.path.lexists(path):
            if not is_being_written:
                yield "changing a finished file's mode, times or size"
            elif "truncate" in call.name:
                yield "setting the size of a file that is being written"
        elif call.kind == "write" and call.name != "ioctl":
            if not is_being_written:
                yield "writing after a sync" if self.uploads.was_synced(path) else "writing to a finished file"
            elif position_of(call) != os.stat(path).st_size:
                yield "writing out of order"

    def _deeds_of_opening(self, call: Call, path: str) -> Iterator[str]:
        flags = call.open_flags()
        is_there = os.path.isfile(path) and not flags & os.O_EXCL
        if flags & os.O_ACCMODE and flags & os.O_DSYNC:
            yield "opening a file for synchronous writes"
        if is_there and self.uploads.is_open(path):
            yield "using a file that is being written"
        if is_there and flags & os.O_WRONLY and not flags & os.O_TRUNC:
            yield "appending to a finished file" if flags & os.O_APPEND else "opening a finished file to change it"
        if is_there and flags & os.O_TRUNC and path in open_files_of(call.process()):
            yield "overwriting a file that is being read"

    def _note_finished(self, path: str) -> None:
        self.bare_folders = {folder for folder in self.bare_folders if not path.startswith(f"{folder}/")}

    def _is_mounted(self, path: str) -> bool:
        return bool(self.name_of(path)) and "__pycache__" not in path

    @staticmethod
    def _real(path: str) -> str:
        return resolved(path, False) if path.startswith("/") else path
