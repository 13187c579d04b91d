"""Stands in for the name server: it knows the machine's own name, and notes each other that a run asks for."""

from __future__ import annotations

import contextlib
import socket
import struct
import threading
from collections.abc import Callable

from trap import own_socket

HEADER_BYTES = 12
FOUND, NO_SUCH_NAME = 0x8180, 0x8183
IPV4_QUESTION = b"\0\1\0\1"


class NameServer:
    def __init__(self, own_address: str, on_unknown: Callable[[str], None]) -> None:
        self.own_address, self.on_unknown = own_address, on_unknown
        self.own_name = socket.gethostname().lower()
        self.search_domains = _search_domains()
        self.socket = own_socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        threading.Thread(target=self._serve, daemon=True).start()

    def client(self) -> socket.socket:
        client = own_socket(socket.AF_INET, socket.SOCK_DGRAM)
        client.connect(self.socket.getsockname())
        return client

    def _serve(self) -> None:
        while True:
            query, asker = self.socket.recvfrom(1500)
            with contextlib.suppress(IndexError, OSError):
                self.socket.sendto(self._reply_to(query), asker)

    def _reply_to(self, query: bytes) -> bytes:
        labels, end = [], HEADER_BYTES
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length])
            end += 1 + length
        question = query[HEADER_BYTES : end + 5]
        asked = b".".join(labels).decode(errors="replace").lower()
        # A resolver also tries each name under each of these domains.
        names = [asked.removesuffix(f".{domain}") for domain in self.search_domains]
        is_own = self.own_name in (asked, *names)
        if not is_own and not asked.endswith(".arpa"):
            self.on_unknown(min([asked, *names], key=len))
        answer = b""
        if is_own and question.endswith(IPV4_QUESTION):
            answer = b"\xc0\x0c" + IPV4_QUESTION + struct.pack("!IH", 0, 4) + socket.inet_aton(self.own_address)
        counts = struct.pack("!5H", FOUND if is_own else NO_SUCH_NAME, 1, bool(answer), 0, 0)
        return query[:2] + counts + question + answer


def _search_domains() -> list[str]:
    own = socket.gethostname().lower().split(".", 1)[1:]
    with contextlib.suppress(OSError), open("/etc/resolv.conf") as settings:
        lines = [line.lower().split() for line in settings]
        own += [domain for words in lines if words[:1] in (["search"], ["domain"]) for domain in words[1:]]
    return own
