"""Makes up the calls that the supervisor would hold. Their arguments lie in this process's memory, and none is made."""

import ctypes
import os
import socket
import struct

from arguments import Call

_kept = []


def address_of(data):
    _kept.append(ctypes.create_string_buffer(data, len(data) + 4096))
    return ctypes.addressof(_kept[-1])


def call(name, *arguments, kind="", subject=None):
    return Call(-1, 0, os.getpid(), name, kind, subject, list(arguments))


def socket_address(host, port=None):
    if port is None:
        return struct.pack("H", socket.AF_UNIX) + os.fsencode(host)
    if ":" in host:
        return struct.pack("H", socket.AF_INET6) + struct.pack("!HI", port, 0) + socket.inet_pton(socket.AF_INET6, host)
    return struct.pack("H", socket.AF_INET) + struct.pack("!H", port) + socket.inet_aton(host)


def socket_call(name, own, host, port=None):
    raw = socket_address(host, port)
    return call(name, own.fileno(), address_of(raw), len(raw))
