"""A held system call, and what it was given."""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import socket
import struct
from typing import Any, NamedTuple

AT_FDCWD, AT_REMOVEDIR = -100, 0x200
AIO_WRITES = 1, 8
MOST_AIO_REQUESTS = 64
ADD_DESCRIPTOR, AT_THAT_NUMBER = 0x40182103, 1
MESSAGE_BYTES, MOST_MESSAGES = 64, 1024
MOST_WORDS = 64
# These name the caller's own files, and would name the supervisor's here.
OF_THE_CALLER = re.compile(r"^/(?:proc/(?:thread-)?self|dev(?=/fd/))(?=/)")


class Call(NamedTuple):
    listener: int
    identity: int
    thread: int
    name: str
    # These two are from the table in trap.py.
    kind: str
    subject: Any
    arguments: list[int]

    def process(self) -> int:
        with open(f"/proc/{self.thread}/status") as status:
            return int(status.read().partition("\nTgid:")[2].split(None, 1)[0])

    def removes_folder(self) -> bool:
        return self.name == "rmdir" or (self.name == "unlinkat" and bool(self.arguments[2] & AT_REMOVEDIR))

    def descriptor_link(self, index: int | None = 0) -> str:
        descriptor = AT_FDCWD if index is None else ctypes.c_int(self.arguments[index]).value
        return f"/proc/{self.thread}/cwd" if descriptor == AT_FDCWD else f"/proc/{self.thread}/fd/{descriptor}"

    def absolute(self, path: str, folder_index: int | None = None) -> str:
        if path.startswith("/"):
            return OF_THE_CALLER.sub(f"/proc/{self.thread}", path)
        folder = os.readlink(self.descriptor_link(folder_index))
        return os.path.join(folder, path) if path else folder

    def path(self, subject: Any) -> str:
        """It is absolute, and keeps its `..`, which after a link does not lead back."""
        if isinstance(subject, int):
            return os.readlink(self.descriptor_link(subject))
        address = self.arguments[subject[1]]
        return self.absolute(text_at(self.thread, address) if address else "", subject[0])

    def open_flags(self) -> int:
        """Those of a call that opens, and 0 for any other."""
        if self.name == "creat":
            return os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        flags: int = self.arguments[self.subject[1] + 1] if self.kind == "open" else 0
        return int(struct.unpack("Q", memory(self.thread, flags, 8))[0]) if self.name == "openat2" else flags

    def add_descriptor(self, own: int) -> int:
        """Gives the caller a copy of one of this process's descriptors, and returns its number there."""
        request = bytearray(struct.pack("Q4I", self.identity, 0, own, 0, self.open_flags() & os.O_CLOEXEC))
        return int(fcntl.ioctl(self.listener, ADD_DESCRIPTOR, request))

    def replace_descriptor(self, own: int) -> None:
        """The descriptor that the call names first becomes a copy of one of this process's."""
        with open(f"/proc/{self.thread}/fdinfo/{self.arguments[0]}") as info:
            flags = int(info.read().split()[3], 8)
        os.set_blocking(own, not flags & os.O_NONBLOCK)
        request = struct.pack("Q4I", self.identity, AT_THAT_NUMBER, own, self.arguments[0], flags & os.O_CLOEXEC)
        fcntl.ioctl(self.listener, ADD_DESCRIPTOR, request)


class SocketAddress(NamedTuple):
    family: int
    # For a Unix socket its path, or "@" and its abstract name.
    host: str = ""
    port: int = 0


def memory(thread: int, address: int, size: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)


def text_at(thread: int, address: int) -> str:
    # Most are short, and reading is by the page.
    text, end, _ = memory(thread, address, 256).partition(b"\0")
    return os.fsdecode(text if end else memory(thread, address, 4096).partition(b"\0")[0])


def command_words(call: Call) -> list[str]:
    """The first arguments of the program that is about to be started."""
    table = memory(call.thread, call.arguments[call.subject[1] + 1], 8 * MOST_WORDS)
    addresses = [*(address for (address,) in struct.iter_unpack("Q", table)), 0]
    return [text_at(call.thread, address) for address in addresses[: addresses.index(0)]]


def socket_addresses(call: Call) -> list[SocketAddress]:
    """Those that a call binds, connects or sends to."""
    if call.name in ("sendmsg", "sendmmsg"):
        count = min(call.arguments[2], MOST_MESSAGES) if call.name == "sendmmsg" else 1
        starts = [call.arguments[1] + MESSAGE_BYTES * index for index in range(count)]
        places = [struct.unpack("QI", memory(call.thread, start, 12)) for start in starts]
    else:
        places = [tuple(call.arguments[4:6] if call.name == "sendto" else call.arguments[1:3])]
    return [_socket_address(memory(call.thread, at, size & 0xFF)) for at, size in places if at and size & 0xFF]


def _socket_address(raw: bytes) -> SocketAddress:
    (family,) = struct.unpack_from("H", raw)
    if family == socket.AF_UNIX:
        is_abstract = raw[2:3] in (b"", b"\0")
        return SocketAddress(family, os.fsdecode(b"@" + raw[3:] if is_abstract else raw[2:].partition(b"\0")[0]))
    if family not in (socket.AF_INET, socket.AF_INET6):
        return SocketAddress(family)
    packed = raw[4:8] if family == socket.AF_INET else raw[8:24]
    return SocketAddress(family, socket.inet_ntop(family, packed), int.from_bytes(raw[2:4], "big"))


def paths_written_by_submit(call: Call) -> list[str]:
    count = min(call.arguments[1], MOST_AIO_REQUESTS)
    addresses = struct.unpack(f"{count}Q", memory(call.thread, call.arguments[2], 8 * count))
    requests = [struct.unpack("HhI", memory(call.thread, address + 16, 8)) for address in addresses]
    written = [descriptor for operation, _, descriptor in requests if operation in AIO_WRITES]
    return [os.readlink(f"/proc/{call.thread}/fd/{descriptor}") for descriptor in written]


def position_of(call: Call) -> int:
    """Where in its file a write begins."""
    if call.name.startswith("pwrite") and ctypes.c_long(call.arguments[3]).value >= 0:
        return call.arguments[3]
    info = os.open(f"/proc/{call.thread}/fdinfo/{call.arguments[call.subject]}", os.O_RDONLY)
    try:
        return int(os.read(info, 64).split()[1])
    finally:
        os.close(info)


def writes_at_the_end(call: Call) -> bool:
    return call.name in ("write", "writev") and position_of(call) >= os.stat(call.descriptor_link(call.subject)).st_size
