"""Waits inside a run that a shell or a launcher leads, and forks warm for each Python that those start.

The Python that was started cold asks for that before it imports anything. site/spotcheck_fork_client.py is its end.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
from typing import Any, NoReturn

import warm
from trap import watch_exit


def start(settings: dict[str, Any]) -> dict[str, str]:
    """Returns the variable that leads to it. It is no child of the caller, which may wait for all of its own."""
    client = warm.site_module("spotcheck_fork_client")
    name = f"spotcheck-{os.urandom(16).hex()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{name}")
        listener.listen()
        if (middle := os.fork()) == 0:
            try:
                if os.fork() == 0:
                    _serve(listener, client, settings.get("listing"))
            finally:
                os._exit(0)
    os.waitpid(middle, 0)
    return {client.SERVER: name}


def _serve(listener: socket.socket, client: Any, listing: str | None) -> NoReturn:
    # A launcher may signal its whole group.
    os.setpgid(0, 0)
    # Each fork, under the descriptor that tells of its exit.
    forks: dict[int, tuple[int, socket.socket]] = {}
    while True:
        watched: list[Any] = [listener, *forks, *(connection for _, connection in forks.values())]
        ready = select.select(watched, [], [])[0]
        for exited, (pid, connection) in list(forks.items()):
            if exited not in ready and connection not in ready:
                continue
            if exited not in ready:
                # The process that stood in for it was killed.
                os.kill(pid, signal.SIGKILL)
            with connection, contextlib.suppress(OSError):
                connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os.close(exited)
            del forks[exited]
        if listener in ready:
            connection = listener.accept()[0]
            if fork := _fork_for(connection, client, listing, [listener, *(each for _, each in forks.values())]):
                forks[watch_exit(fork)] = fork, connection
            else:
                connection.close()


def _fork_for(connection: socket.socket, client: Any, listing: str | None, others: list[socket.socket]) -> int | None:
    # On the real network, any user of the machine could connect.
    _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if user != os.getuid():
        return None
    given = socket.recv_fds(connection, 1, client.MOST_DESCRIPTORS)[1]
    try:
        with connection.makefile("rb") as lines:
            request = json.loads(lines.readline() or "{}")
        if request.get("identity") != client.identity() or not _has_hash_seed_of(request["env"]):
            return None
        if (pid := os.fork()) == 0:
            try:
                for each in connection, *others:
                    each.close()
                _become(request, given)
                warm.run_program(request["argv"], listing)
            finally:
                os._exit(127)
        with contextlib.suppress(OSError):
            connection.sendall(b"%d\n" % pid)
        return pid
    finally:
        for descriptor in given:
            os.close(descriptor)


def _has_hash_seed_of(env: dict[str, str]) -> bool:
    """A diagnosis sets one only so that its restarts share it, which forks do in any case."""
    return env.get("PYTHONHASHSEED") == os.environ.get("PYTHONHASHSEED") or "SPOTCHECK_DIAGNOSIS" in env


def _become(request: dict[str, Any], given: list[int]) -> None:
    os.setpgid(0, 0)
    wanted = request["descriptors"]
    # First out of the way, since one may have arrived under the number that another is to have.
    apart = [fcntl.fcntl(each, fcntl.F_DUPFD, max(wanted, default=2) + 1) for each in given]
    for each in given:
        os.close(each)
    for source, target in zip(apart, wanted):
        os.dup2(source, target)
        os.close(source)
    os.chdir(request["cwd"])
    os.umask(request["umask"])
    os.sched_setaffinity(0, request["cores"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.path[:] = [warm.first_path_of(request["argv"]), *request["path"]]
    warm.apply_thread_count()
