"""A network of a run's own. It looks like the machine's, and all that it holds is the way to the private S3."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import threading
from typing import Any

from isolation import CLONE_NEWNET, gain_privileges, unshare
from trap import own_socket

NEW_LINK, NEW_ADDRESS, NEW_ROUTE = 16, 20, 24
LINK_NAME, LINK_INFO, INFO_KIND, INFO, PEER = 3, 18, 1, 2, 1
LOCAL_ADDRESS, ROUTE_INTERFACE, ROUTE_SOURCE = 2, 4, 7
MAIN_TABLE, SET_AT_BOOT, ON_THE_LINK, UNICAST = 254, 3, 253, 1
REQUEST, ACKNOWLEDGE, CREATE = 1, 4, 0x400
LOOPBACK, IS_UP, NO_DUPLICATE_CHECK = 1, 1, 2
NO_ADDRESS = [{"name": "eth0", "address": "192.0.2.1"}]
# Above those that the kernel picks for its own interfaces.
FIRST_INDEX = 1000
BUFFER_BYTES = 1 << 20


def addresses_of(settings: dict[str, Any]) -> list[dict[str, str]]:
    """gloo, Ray and XGBoost's tracker look for the machine's own address, so a private network always has one."""
    known: list[dict[str, str]] = settings["addresses"]
    return known + NO_ADDRESS if settings["isPrivate"] and all(":" in each["address"] for each in known) else known


def probe() -> None:
    gain_privileges()
    enter({"addresses": [], "isPrivate": True, "ports": []})


def enter(settings: dict[str, Any]) -> list[int]:
    """Leaves the real network. Returns a listening socket for each port that is to be relayed."""
    unshare(CLONE_NEWNET)
    addresses = addresses_of(settings)
    with own_socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        _ask(kernel, NEW_LINK, _link(LOOPBACK, IS_UP))
        names = dict.fromkeys(each["name"] for each in addresses)
        indexes = {name: _add_interface(kernel, name, FIRST_INDEX + 2 * count) for count, name in enumerate(names)}
        for each in addresses:
            family = socket.AF_INET6 if ":" in each["address"] else socket.AF_INET
            packed = socket.inet_pton(family, each["address"])
            header = struct.pack("BBBBI", family, 8 * len(packed), NO_DUPLICATE_CHECK, 0, indexes[each["name"]])
            # A new network may have IPv6 turned off, and two interfaces may have one address.
            with contextlib.suppress(OSError):
                _ask(kernel, NEW_ADDRESS, header + _attribute(LOCAL_ADDRESS, packed))
        # Programs find their address by asking for a route to the internet. Over loopback, it is refused at once.
        source = next(socket.inet_aton(each["address"]) for each in addresses if ":" not in each["address"])
        route = struct.pack("8BI", socket.AF_INET, 0, 0, 0, MAIN_TABLE, SET_AT_BOOT, ON_THE_LINK, UNICAST, 0)
        route += _attribute(ROUTE_INTERFACE, struct.pack("I", LOOPBACK)) + _attribute(ROUTE_SOURCE, source)
        _ask(kernel, NEW_ROUTE, route)
    return [_listen(port) for port in settings["ports"]]


def relay(listener: int, port: int) -> None:
    """Passes each connection on to the same port of the real loopback, where this process still is."""

    def accept() -> None:
        server = socket.socket(fileno=listener)
        while True:
            inner = server.accept()[0]
            outer = own_socket(socket.AF_INET, socket.SOCK_STREAM)
            outer.connect_ex(("127.0.0.1", port))
            for ends in (inner, outer), (outer, inner):
                threading.Thread(target=_copy, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(BUFFER_BYTES):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _listen(port: int) -> int:
    listener = own_socket(socket.AF_INET, socket.SOCK_STREAM)
    listener.bind(("127.0.0.1", port))
    listener.listen(socket.SOMAXCONN)
    return listener.detach()


def _add_interface(kernel: socket.socket, name: str, index: int) -> int:
    """Variables such as GLOO_SOCKET_IFNAME name one. Where the kernel has neither kind, loopback takes its address."""
    named = _link(index, IS_UP) + _attribute(LINK_NAME, name.encode() + b"\0")
    with contextlib.suppress(OSError):
        _ask(kernel, NEW_LINK, named + _attribute(LINK_INFO, _attribute(INFO_KIND, b"dummy")))
        return index
    with contextlib.suppress(OSError):
        peer = _attribute(PEER, _link(index + 1, 0) + _attribute(LINK_NAME, f"peer{index}\0".encode()))
        _ask(kernel, NEW_LINK, named + _attribute(LINK_INFO, _attribute(INFO_KIND, b"veth") + _attribute(INFO, peer)))
        # NCCL passes over an interface whose other end is down.
        _ask(kernel, NEW_LINK, _link(index + 1, IS_UP))
        return index
    return LOOPBACK


def _link(index: int, flags: int) -> bytes:
    return struct.pack("BHiII", 0, 0, index, flags, IS_UP)


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _ask(kernel: socket.socket, kind: int, body: bytes) -> None:
    kernel.send(struct.pack("IHHII", 16 + len(body), kind, REQUEST | ACKNOWLEDGE | CREATE, 0, 0) + body)
    if code := -struct.unpack_from("i", kernel.recv(4096), 16)[0]:
        raise OSError(code, os.strerror(code))
