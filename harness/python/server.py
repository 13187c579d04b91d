"""Starts a sweep's runs, one for each connection: server.py SOCKET [SCRIPT_TO_WARM | -m MODULE]...

Each run has a supervisor process, which talks to runner.ts in JSON lines, and below it the program itself.
"""

from __future__ import annotations

import fcntl
import json
import os
import signal
import socket
import sys
from typing import Any, NoReturn

import isolation
import tracer
import trap
import warm
from terminal import Terminal


def start_program(request: dict[str, Any], output: int, report: socket.socket) -> NoReturn:
    os.setsid()
    for source, target in (os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2):
        os.dup2(source, target)
    try:
        if request.get("mounts"):
            isolation.mount_all(request["mounts"])
        os.chdir(request["cwd"])
        if request.get("trace"):
            socket.send_fds(report, [b"."], [trap.trap(request["trace"])])
        report.close()
        # The reaper finds by this label what outlives its supervisor.
        request["env"]["SPOTCHECK_LABEL"] = os.environ["SPOTCHECK_LABEL"]
        if request.get("warm"):
            warm.run(request["warm"], request["env"])
        for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(request["command"][0], request["command"], request["env"])
    except OSError as error:
        print(f"Cannot start {request['command'][0]}: {error}", file=sys.stderr, flush=True)
    os._exit(127)


def supervise(connection: socket.socket, request: dict[str, Any]) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    isolation.adopt_orphans()
    output = os.open(request["output"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    terminal = Terminal(output) if request.get("terminal") else None
    ours, theirs = socket.socketpair()
    pid = os.fork()
    if pid == 0:
        connection.close()
        start_program(request, terminal.writer if terminal else output, theirs)
    theirs.close()
    if terminal:
        terminal.keep_copying()

    def tell(**message: Any) -> None:
        if terminal:
            terminal.catch_up()
        connection.sendall(json.dumps(message).encode() + b"\n")

    def pause(**call: Any) -> None:
        tell(type="call", **call)
        connection.recv(1)

    tell(type="started", supervisor=os.getpid(), pid=pid)
    listeners = socket.recv_fds(ours, 1, 1)[1]
    seen = {}
    if listeners:
        settings = {**request["trace"], "output": request["output"], "terminal": terminal and terminal.path}
        seen = tracer.Tracer(listeners[0], settings, pause).follow(pid)
    tell(type="exited", code=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), **seen)
    # Whatever the program left behind is found through this process, so it stays until it is killed with them.
    connection.recv(1)


def answer(connection: socket.socket, request: dict[str, Any]) -> None:
    """Say whether some mounts can be made, or a lock be had. A lock is held for as long as the asker lives."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if "tryMounts" in request:
        is_granted = isolation.works_in_child(lambda: isolation.mount_all(request["tryMounts"]))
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


def main(path: str, *to_warm: str) -> None:
    traps = isolation.works_in_child(trap.probe)
    reads_memory = isolation.works_in_child(trap.probe_memory)
    abilities = {
        "traces": traps and reads_memory,
        "isMemoryHidden": traps and not reads_memory,
        "isolates": isolation.works_in_child(isolation.probe),
    }
    warm.forget_own_modules(os.path.dirname(__file__))
    if to_warm:
        warm.preload(list(to_warm))
    server = socket.socket(socket.AF_UNIX)
    server.bind(path)
    server.listen()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("\nREADY", json.dumps(abilities), flush=True)
    while True:
        with server.accept()[0] as connection:
            request = read_request(connection)
            if "learn" in request:
                warm.learn(request["learn"])
            elif os.fork() == 0:
                server.close()
                try:
                    (supervise if "command" in request else answer)(connection, request)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
