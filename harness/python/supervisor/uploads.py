"""The files on a mounted bucket that are being written. The bucket has what each held before, until it is closed."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from dataclasses import dataclass, field


@dataclass
class Upload:
    # Its name in a state, and the copy of what the bucket has under that name, if it has anything.
    name: str
    published: str | None
    writers: set[int] = field(default_factory=set)


class Uploads:
    """The sweep reads `unfinished.json` in the folder whenever it takes a state."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.open: dict[str, Upload] = {}
        self.synced: set[str] = set()
        self.copies = 0

    def is_open(self, path: str) -> bool:
        return path in self.open

    def was_synced(self, path: str) -> bool:
        return path in self.synced

    def begin(self, path: str, name: str, process: int) -> None:
        self.synced.discard(path)
        if path not in self.open:
            self.open[path] = Upload(name, self._copy(path))
            self._tell()
        self.note_writer(path, process)

    def note_writer(self, path: str, process: int) -> None:
        """A child may go on with a file that its parent opened."""
        if path in self.open:
            self.open[path].writers.add(process)

    def move(self, source: str, target: str, name: str) -> None:
        """A rename uploads what has been written so far."""
        if source in self.open:
            self.open[target] = Upload(name, self._copy(source), self.open[source].writers)
            self._finish([source])

    def sync(self, path: str) -> bool:
        if path not in self.open:
            return False
        self.synced.add(path)
        self._finish([path])
        return True

    def finish_closed(self) -> list[str]:
        writers = {writer for upload in self.open.values() for writer in upload.writers}
        still_open = {path for writer in writers for path in open_files_of(writer)}
        closed = [path for path in self.open if path not in still_open]
        self._finish(closed)
        return closed

    def finish_all(self) -> None:
        self._finish(list(self.open))

    def _finish(self, paths: list[str]) -> None:
        copies = [self.open.pop(path).published for path in paths]
        if copies:
            self._tell()
        for copy in filter(None, copies):
            os.unlink(copy)

    def _copy(self, path: str) -> str | None:
        if not os.path.isfile(path):
            return None
        self.copies += 1
        return shutil.copy2(path, os.path.join(self.folder, str(self.copies)))

    def _tell(self) -> None:
        partial = os.path.join(self.folder, "partial")
        with open(partial, "w") as file:
            json.dump({upload.name: upload.published for upload in self.open.values()}, file)
        os.replace(partial, os.path.join(self.folder, "unfinished.json"))


def open_files_of(process: int) -> set[str]:
    paths = set()
    with contextlib.suppress(OSError):
        for descriptor in os.listdir(f"/proc/{process}/fd"):
            with contextlib.suppress(OSError):
                paths.add(os.readlink(f"/proc/{process}/fd/{descriptor}"))
    return paths
