"""Lets a Python that a shell or a launcher starts be warm too. supervisor/fork_server.py is the other end."""

from __future__ import annotations

import json
import os
import sys
import time

STARTS, SERVER, NESTED = "SPOTCHECK_PYTHON_STARTS", "SPOTCHECK_FORK_SERVER", "SPOTCHECK_BELOW_PYTHON"
MOST_DESCRIPTORS = 200


def install() -> None:
    argv = _program_arguments()
    if argv and STARTS in os.environ:
        _note_start(argv)
    if argv and SERVER in os.environ:
        _stand_in_for_a_fork(argv)


def identity() -> list[object]:
    """A fork can take the place of an interpreter only if they agree in these."""
    namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "pid", "user")]
    return [sys.prefix, os.path.realpath(sys.executable), *namespaces]


def _program_arguments() -> list[str] | None:
    """A script, or `-m` and a module, with what follows. Nothing, if an option changes how the interpreter behaves."""
    with open("/proc/self/cmdline", "rb") as file:
        words = [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]
    while words[:1] in (["-u"], ["-B"]):
        words.pop(0)
    is_program = len(words) > 1 if words[:1] == ["-m"] else bool(words) and os.path.isfile(words[0])
    return words if is_program else None


def _note_start(argv: list[str]) -> None:
    program = argv[:2] if argv[0] == "-m" else [os.path.abspath(argv[0])]
    start = {"python": sys.executable, "program": program, "env": dict(os.environ), "isNested": NESTED in os.environ}
    with open(os.environ[STARTS], "ab", buffering=0) as file:
        file.write(json.dumps({**start, "at": time.time() * 1000}).encode() + b"\n")
    os.environ[NESTED] = "1"


def _stand_in_for_a_fork(argv: list[str]) -> None:
    """This process stays, for its parent to signal and to wait for. It returns only if the server refuses."""
    import signal
    import socket

    listed = map(int, os.listdir("/proc/self/fd"))
    descriptors = [each for each in listed if os.path.exists(f"/proc/self/fd/{each}")]
    if len(descriptors) > MOST_DESCRIPTORS:
        return
    umask = os.umask(0)
    os.umask(umask)
    request = {
        "identity": identity(),
        "argv": argv,
        "env": dict(os.environ),
        "cwd": os.getcwd(),
        "path": sys.path,
        "descriptors": descriptors,
        "umask": umask,
        "cores": sorted(os.sched_getaffinity(0)),
    }
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rb") as answers:
        server.connect(f"\0{os.environ[SERVER]}")
        socket.send_fds(server, [b"."], descriptors)
        server.sendall(json.dumps(request).encode() + b"\n")
        if not (fork := answers.readline()):
            return
        # From here on the program has begun, and must not begin a second time in this process.
        code = 1
        try:
            for name in "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM":
                if signal.getsignal(passed := signal.Signals[f"SIG{name}"]) != signal.SIG_IGN:
                    signal.signal(passed, lambda number, _: os.kill(int(fork), number))
            code = int(answers.readline())
            if code < 0:
                if -code != signal.SIGKILL:
                    signal.signal(-code, signal.SIG_DFL)
                os.kill(os.getpid(), -code)
        finally:
            os._exit(code)
