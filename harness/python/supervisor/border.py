"""Lets a run connect to itself and to the private S3, and notes what else it tried to reach.

In a private network the kernel already sees to that, but for the sockets that are files.
"""

from __future__ import annotations

import errno
import ipaddress
import os
import re
import socket
from collections import Counter
from collections.abc import Callable
from typing import Any

from arguments import Call, socket_addresses
from names import NameServer
from network import addresses_of
from paths import resolved
from trap import own_socket

NAME_SERVER_PORT = 53
LISTENING = "0A"
# These hold nothing of the user's. They say who a user is, and give the GPUs.
MACHINES_OWN = re.compile(r"/nscd/socket$|/sss/pipes/nss$|/nslcd/socket$|/systemd/userdb/|/nvidia-[\w-]+/[\w.-]+$")
# The machine's log and its resolver, without which a program just goes on.
OPTIONAL = re.compile(r"^/dev/log$|^/run/systemd/")
MOST_TOLD = 100


class Border:
    def __init__(self, settings: dict[str, Any], expose: Callable[[str], None], tell: Callable[..., None]) -> None:
        self.is_private: bool = settings["isPrivate"]
        self.expose, self.tell = expose, tell
        own = [each["address"] for each in addresses_of(settings)]
        self.addresses = {ipaddress.ip_address(each) for each in own}
        self.own_ipv4 = next((each for each in own if ":" not in each), "127.0.0.1")
        self.s3_ports: list[int] = settings["ports"]
        self.own_names: set[str] = set()
        self.own_inodes: set[int] = set()
        self.own_ports: set[int] = set()
        self.refused: Counter[str] = Counter()
        # A rank often connects before its leader listens.
        self.too_early: dict[str, int] = {}
        self.name_server: NameServer | None = None
        self.dead_end: socket.socket | None = None

    def unreached(self) -> list[str]:
        return [host for host in list(self.refused) if self.too_early.get(host) not in self.own_ports][:MOST_TOLD]

    def on_bind(self, call: Call) -> None:
        self.own_inodes.add(os.stat(call.descriptor_link()).st_ino)
        for address in socket_addresses(call):
            if address.family == socket.AF_UNIX:
                self.own_names.add(_socket_name(call, address.host))
            elif address.port:
                self.own_ports.add(address.port)

    def refusal_of(self, call: Call) -> int | None:
        """The error for a call that connects or sends. Nothing lets it go on, and 0 says that it has been done."""
        for address in socket_addresses(call):
            if address.family == socket.AF_UNIX:
                refusal = self._refusal_of_name(_socket_name(call, address.host))
            elif address.family in (socket.AF_INET, socket.AF_INET6):
                refusal = self._refusal_of_host(call, address.host, address.port)
            else:
                refusal = None if address.family in (socket.AF_UNSPEC, socket.AF_NETLINK) else errno.ENETUNREACH
            if refusal is not None:
                return refusal
        return None

    def _refusal_of_name(self, name: str) -> int | None:
        is_file = name.startswith("/")
        if name in self.own_names or (self.is_private and not is_file):
            return None
        if is_file and not os.path.exists(name):
            return errno.ENOENT
        if MACHINES_OWN.search(name):
            self.expose(name)
            return None
        if not OPTIONAL.search(name):
            self._note(name)
        return errno.ECONNREFUSED

    def _refusal_of_host(self, call: Call, host: str, port: int) -> int | None:
        protocol = os.getxattr(call.descriptor_link(), "system.sockprotoname").decode()[:3].lower()
        if protocol == "udp" and port == NAME_SERVER_PORT and call.name == "connect" and _is_resolver(host):
            self.name_server = self.name_server or NameServer(self.own_ipv4, self._note)
            with self.name_server.client() as client:
                call.replace_descriptor(client.fileno())
            return 0
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        is_local = address.is_loopback or address.is_unspecified or address in self.addresses
        if protocol != "tcp":
            # Programs connect such a socket just to learn their own address, so it is not noted.
            if protocol == "udp" and call.name == "connect" and ":" not in host and not (self.is_private or is_local):
                return self._connect_to_dead_end(call)
            return None if self.is_private or (is_local and self._is_own(call, "udp", port)) else errno.ENETUNREACH
        if (str(address) == "127.0.0.1" and port in self.s3_ports) or (is_local and self._is_own(call, "tcp", port)):
            return None
        name = f"{address}:{port}" if address.version == 4 else f"[{address}]:{port}"
        if is_local:
            self.too_early[name] = port
        self._note(name)
        return (None if self.is_private else errno.ECONNREFUSED) if is_local else errno.ENETUNREACH

    def _connect_to_dead_end(self, call: Call) -> int:
        """The socket gets the machine's own address, as from a real route, and what it sends is refused."""
        if not self.dead_end:
            # It holds the port, and takes datagrams only from itself.
            self.dead_end = own_socket(socket.AF_INET, socket.SOCK_DGRAM)
            self.dead_end.bind((self.own_ipv4, 0))
            self.dead_end.connect(self.dead_end.getsockname())
        with own_socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
            client.connect(self.dead_end.getsockname())
            call.replace_descriptor(client.fileno())
        return 0

    def _is_own(self, call: Call, protocol: str, port: int) -> bool:
        """Whether the run's own sockets, and no others, listen on that port."""
        if self.is_private and port in self.own_ports:
            return True
        inodes = set()
        for table in f"/proc/{call.thread}/net/{protocol}", f"/proc/{call.thread}/net/{protocol}6":
            with open(table if os.path.exists(table) else os.devnull) as rows:
                fields = [row.split() for row in rows if f":{port:04X} " in row]
            waiting = [row for row in fields if protocol == "udp" or row[3] == LISTENING]
            inodes |= {int(row[9]) for row in waiting if row[1].endswith(f":{port:04X}")}
        is_own = bool(inodes) and (self.is_private or inodes <= self.own_inodes)
        if is_own:
            self.own_ports.add(port)
        return is_own

    def _note(self, host: str) -> None:
        self.refused[host] += 1
        # A program that retries without a pause would flood the sweep.
        if self.refused[host] <= MOST_TOLD or self.refused[host] % MOST_TOLD == 0:
            self.tell(type="refused", times=sum(list(self.refused.values())))


def _is_resolver(host: str) -> bool:
    """Ray asks for a route to a public name server, to learn its own address. That is no lookup."""
    try:
        with open("/etc/resolv.conf") as settings:
            return host in settings.read().split() or host == "127.0.0.1"
    except OSError:
        return True


def _socket_name(call: Call, name: str) -> str:
    return name if name.startswith("@") else resolved(call.absolute(name), follows_last_link=True)
