"""Starts a sweep's runs, one for each connection: server.py SOCKET [WORLD SCRIPT_TO_WARM | WORLD -m MODULE]...

Each run has a supervisor process, which talks to runner.ts in JSON lines, and below it the program itself.
"""

from __future__ import annotations

import fcntl
import json
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

import isolation
import landlock
import network
import trap
import warm
from supervisor import Supervisor, enter_world

# CUDA, ROCm and WSL's driver hold one of these from their start on. Only counting the devices opens none.
GPU_RUNTIMES = "/dev/nvidia-uvm", "/dev/kfd", "/dev/dxg"


def abilities() -> dict[str, Any]:
    try:
        return _probe_abilities()
    except OSError as error:
        return isolation.failure_of(error)


def _probe_abilities() -> dict[str, Any]:
    traps = isolation.works_in_child(trap.probe)
    reads_memory = isolation.works_in_child(trap.probe_memory)
    return {
        "python": sys.executable,
        "traces": traps and reads_memory,
        "isMemoryHidden": traps and not reads_memory,
        "isolates": isolation.works_in_child(isolation.probe),
        "hasPrivateNetworks": isolation.works_in_child(network.probe),
        "hasLandlock": landlock.guards_files(),
        "mostOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
    }


def confine_imports(world: dict[str, Any]) -> int | None:
    """Importing a library runs its code. Returns the real mounts, if it has left them, for each run to begin from."""
    real_mounts, cwd = None, os.getcwd()
    if "view" in world:
        # Those of the first user namespace could not be entered again.
        isolation.gain_privileges()
        isolation.unshare_mounts()
        real_mounts = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        enter_world(world, is_privileged=True)
        os.chdir(cwd)
    if "kernelAllows" in world:
        landlock.restrict(world["kernelAllows"], keeps_signals_in=False)
    if world.get("deniesSockets"):
        trap.deny_sockets()
    return real_mounts


def unless_it_starts_a_gpu(importing: Callable[[Any], None], what: Any) -> None:
    """A fork cannot use a GPU whose runtime its parent has started, so on such a machine an import is first tried."""

    def trial() -> None:
        importing(what)
        held = (os.path.realpath(f"/proc/self/fd/{descriptor}") for descriptor in os.listdir("/proc/self/fd"))
        os._exit(any(file in GPU_RUNTIMES for file in held))

    usual = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    is_harmless = not any(map(os.path.exists, GPU_RUNTIMES)) or isolation.works_in_child(trial)
    signal.signal(signal.SIGCHLD, usual)
    if is_harmless:
        importing(what)


def answer(connection: socket.socket, request: dict[str, Any]) -> None:
    """Say whether a world can be made, or a lock be had. A lock is held for as long as the asker lives."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    is_granted: bool | dict[str, str]
    if "tryWorld" in request:
        try:
            is_granted = isolation.works_in_child(lambda: enter_world(request["tryWorld"]))
        except OSError as error:
            is_granted = isolation.failure_of(error)
    else:
        try:
            fcntl.flock(os.open(request["lock"], os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_granted = True
        except OSError as error:
            # Some network file systems have no locks. Making the folder is then the only one.
            is_granted = not isinstance(error, BlockingIOError)
    connection.sendall(json.dumps(is_granted).encode() + b"\n")
    connection.recv(1)


def read_request(connection: socket.socket) -> Any:
    with connection.makefile("rb") as lines:
        return json.loads(lines.readline())


def main(path: str, world: str = "{}", *to_warm: str) -> None:
    found = {} if to_warm else abilities()
    warm.forget_own_modules(os.path.dirname(__file__))
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    real_mounts = confine_imports(json.loads(world))
    if to_warm:
        warm.prepare_for(list(to_warm))
        unless_it_starts_a_gpu(warm.preload, list(to_warm))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("\nREADY", json.dumps(found), flush=True)
    while found.get("type") != "failed":
        with server.accept()[0] as connection:
            request = read_request(connection)
            if "learn" in request:
                unless_it_starts_a_gpu(warm.learn, request["learn"])
            elif "preload" in request:
                warm.prepare_for(request["preload"])
                unless_it_starts_a_gpu(warm.preload, request["preload"])
            elif os.fork() == 0:
                server.close()
                try:
                    if real_mounts is not None:
                        isolation.checked(isolation.libc.setns(real_mounts, isolation.CLONE_NEWNS))
                    Supervisor(connection, request).run() if "command" in request else answer(connection, request)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
