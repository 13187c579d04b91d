"""Reads what a held system call was given."""

from __future__ import annotations

import ctypes
import os
import struct
from typing import Any

AT_FDCWD = -100
AIO_WRITES = 1, 8
MOST_AIO_REQUESTS = 64


def flags_of(thread: int, name: str, subject: Any, arguments: list[int]) -> int:
    if name == "creat":
        return os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    flags: int = arguments[subject[1] + 1]
    return int(struct.unpack("Q", memory(thread, flags, 8))[0]) if name == "openat2" else flags


def memory(thread: int, address: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)


def path_of(thread: int, subject: Any, arguments: list[int]) -> str:
    def opened(index: int | None) -> str:
        descriptor = AT_FDCWD if index is None else ctypes.c_int(arguments[index]).value
        return os.readlink(f"/proc/{thread}/cwd" if descriptor == AT_FDCWD else f"/proc/{thread}/fd/{descriptor}")

    if isinstance(subject, int):
        return opened(subject)
    path = os.fsdecode(memory(thread, arguments[subject[1]], 4096).partition(b"\0")[0])
    return os.path.normpath(path if path.startswith("/") else os.path.join(opened(subject[0]), path))


def descriptors_written_by_submit(thread: int, arguments: list[int]) -> list[int]:
    count = min(arguments[1], MOST_AIO_REQUESTS)
    addresses = struct.unpack(f"{count}Q", memory(thread, arguments[2], 8 * count))
    requests = [struct.unpack("HhI", memory(thread, address + 16, 8)) for address in addresses]
    return [descriptor for operation, _, descriptor in requests if operation in AIO_WRITES]


def writes_at_the_end(thread: int, name: str, arguments: list[int]) -> bool:
    if name not in ("write", "writev"):
        return False
    with open(f"/proc/{thread}/fdinfo/{arguments[0]}") as info:
        position = int(info.readline().split()[1])
    return position >= os.stat(f"/proc/{thread}/fd/{arguments[0]}").st_size
