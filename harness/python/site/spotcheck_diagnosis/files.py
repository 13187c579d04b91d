"""Tells which calls read or change a file of the checkpoint."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from types import FrameType
from typing import Any, Optional

# These may hand a path to native code, whose calls Python does not report.
WRITERS = re.compile(r"save|dump|serialize|write")
READERS = re.compile(r"load|restore|read|safe_open|from_file")
AUDITED = {"os.rename": "rename", "os.remove": "delete", "os.rmdir": "delete", "shutil.rmtree": "delete"}
AUDITED |= {"os.mkdir": "make folder", "os.symlink": "rename", "os.listdir": "list", "os.scandir": "list"}
OF_OBJECTS = {"Get": "read", "Hea": "read", "Lis": "list", "Del": "delete", "Cop": "rename"}

# What is done, to which path, and the place of that path among a function's arguments.
Use = tuple[str, str, Optional[int]]


class Files:
    def __init__(self, folders: list[str]) -> None:
        self.folders = tuple(f"{folder}/" for folder in folders)

    def audited(self, event: str, arguments: tuple[Any, ...]) -> Iterator[Use]:
        if event == "open":
            path, _, flags = arguments
            does = "append" if flags & os.O_APPEND else "write" if flags & (os.O_WRONLY | os.O_CREAT) else "read"
            if not flags & os.O_DIRECTORY:
                yield from self._use(does, path)
        elif does := AUDITED.get(event, ""):
            # A path that starts from an open folder is not known.
            if (event != "os.remove" and event != "os.rmdir") or arguments[1] == -1:
                yield from self._use(does, arguments[does == "rename"])
            if event == "os.rename":
                yield from self._use("delete", arguments[0])

    def called(self, frame: FrameType) -> Iterator[Use]:
        """A call of one of a library's functions."""
        code, given = frame.f_code, frame.f_locals
        if code.co_name == "_make_api_call":
            request = given.get("api_params") or {}
            if "Bucket" in request:
                path = f"s3://{request['Bucket']}/{request.get('Key', request.get('Prefix', ''))}"
                yield OF_OBJECTS.get(given["operation_name"][:3], "write"), path, None
            return
        does = "write" if WRITERS.search(code.co_name) else "read"
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for index, name in enumerate(each for each in names if each not in ("self", "cls")):
            if re.search(r"^fp?$|path|file|name|dir|ckpt|checkpoint", name):
                yield from self._use(does, given.get(name), index)

    def _use(self, does: str, path: Any, index: int | None = None) -> Iterator[Use]:
        if issubclass(type(path), (str, os.PathLike)) and isinstance(text := os.fspath(path), str) and text:
            whole = text if text.startswith("s3://") else os.path.abspath(text)
            is_inside = f"{whole}/".startswith((*self.folders, "s3://"))
            if is_inside and not whole.endswith((".py", ".pyc")) and "__pycache__" not in whole:
                yield does, whole, index


def may_use_files(function: str) -> bool:
    return bool(function == "_make_api_call" or WRITERS.search(function) or READERS.search(function))
