"""Gives one run its own world, starts the program below this process, and tells runner.ts what it does."""

from __future__ import annotations

import functools
import json
import os
import signal
import socket
import sys
import threading
from typing import Any, NoReturn

import fork_server
import held_calls
import isolation
import landlock
import network
import pod
import trap
import warm
from bucket_mount import BucketMount
from confinement import Confinement
from relays import Relays
from terminal import Terminal
from tracer import Tracer
from view import View

READY = b"."


def enter_world(request: dict[str, Any], is_privileged: bool = False) -> View | None:
    """The run's mounts. Its network is left to the program's process, since this one must stay in the real one."""
    mounts = request.get("mounts", [])
    if not is_privileged and ("view" in request or mounts or request.get("network", {}).get("isPrivate")):
        isolation.gain_privileges()
    if "view" not in request and not mounts:
        return None
    isolation.unshare_mounts()
    # Each is opened first, since an earlier mount may cover its path.
    sources = [isolation.held(mount["source"]) for mount in mounts]
    view = View(request["view"]) if "view" in request else None
    for mount, source in zip(mounts, sources):
        if view and os.path.isdir(source):
            view.add_own_folder(source, mount["target"])
        else:
            if not os.path.exists(mount["target"]):
                isolation.make_mount_point(mount["target"])
            isolation.bind(source, mount["target"])
        isolation.release(source)
    return view


def confine(request: dict[str, Any], report: socket.socket) -> None:
    """Sends the supervisor the sockets that it is to relay, and last the descriptor on which calls arrive."""
    try:
        descriptors = network.enter(request["network"]) if request.get("network", {}).get("isPrivate") else []
        isolation.drop_privileges()
        landlock.restrict(request.get("guard", {}).get("kernelAllows"), keeps_signals_in=True)
        descriptors += [trap.trap(request)] if "trace" in request else []
    except OSError as error:
        report.send(str(error.errno).encode())
        os._exit(127)
    rights = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in descriptors)
    report.sendmsg([READY], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)], trap.OWN_MESSAGE if rights else 0)
    for descriptor in *descriptors, report.detach():
        os.close(descriptor)


def start_program(request: dict[str, Any], output: int, report: socket.socket) -> NoReturn:
    os.setsid()
    for source, target in (os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2):
        os.dup2(source, target)
    if request.get("isFirstProcess"):
        pod.go_on_as_first_process(request["hasOwnProcessIds"], report)
    confine(request, report)
    try:
        os.chdir(request["cwd"])
        # The reaper finds by this label what outlives its supervisor.
        request["env"]["SPOTCHECK_LABEL"] = os.environ["SPOTCHECK_LABEL"]
        if request.get("warm"):
            warm.run(request["warm"], request["env"])
        if request.get("forkServer") is not None:
            request["env"].update(fork_server.start(request["forkServer"]))
        for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(request["command"][0], request["command"], request["env"])
    except OSError as error:
        print(f"Cannot start {request['command'][0]}: {error}", file=sys.stderr, flush=True)
    os._exit(127)


class Supervisor:
    def __init__(self, connection: socket.socket, request: dict[str, Any]) -> None:
        self.connection, self.request = connection, request
        self.terminal: Terminal | None = None
        self.relays: Relays | None = None
        self.confinement: Confinement | None = None
        self.telling = threading.Lock()

    def run(self) -> None:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        isolation.adopt_orphans()
        try:
            self.tell(type="exited", **self.follow_program())
        except (OSError, RuntimeError) as error:
            self.tell(**isolation.failure_of(error))
        # Whatever the program left behind is found through this process, so it stays until they have been killed.
        self.connection.recv(1)
        if self.confinement and self.confinement.guard:
            self.confinement.guard.tidy_up()

    def follow_program(self) -> dict[str, Any]:
        request = self.request
        output = os.open(request["output"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        terminal = self.terminal = Terminal(output) if request.get("terminal") else None
        trace = {**request.get("trace", {}), "output": request["output"], "outputDescriptor": output}
        if into := trace.get("keepsSavesIn"):
            # In the run's view, that folder is private too.
            trace["keepsSavesIn"] = os.path.join(isolation.held(os.path.dirname(into)), os.path.basename(into))
        view = enter_world(request)
        seen: dict[str, Any] = {}
        if request.get("isFirstProcess"):
            seen["hasOwnProcessIds"] = request["hasOwnProcessIds"] = view is not None and pod.prepare_process_ids()
        ours, theirs = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            self.connection.close()
            try:
                start_program(request, terminal.writer if terminal else output, theirs)
            finally:
                os._exit(127)
        theirs.close()
        self.tell(type="started", supervisor=os.getpid(), pid=pid)
        if terminal:
            terminal.keep_copying()

        answer, descriptors, _, _ = socket.recv_fds(ours, 16, 16)
        if answer.isdigit():
            raise OSError(int(answer), os.strerror(int(answer)))
        listener = descriptors.pop() if "trace" in request and descriptors else None
        for descriptor, port in zip(descriptors, request.get("network", {}).get("ports", [])):
            network.relay(descriptor, port)
        if listener is not None:
            self.confinement = Confinement(request, view, self.tell)
            terminal_path = terminal.path if terminal else None
            tracer = Tracer({**trace, "terminal": terminal_path}, self.pause)
            mount = BucketMount(request["bucketMount"], tracer.relative) if "bucketMount" in request else None
            self.calls = held_calls.HeldCalls(listener)
            deciders = held_calls.Deciders(self.confinement, mount, tracer)
            # Where lines are held too, each is a cue, and they must come in their turn.
            if trace["pauses"] == "changes":
                answer_call = functools.partial(held_calls.answer, deciders, output)
                self.relays = Relays((trace["output"], terminal_path), self.calls, answer_call)
            held_calls.serve(self.calls, pid, deciders, output)
            seen |= {**tracer.summary(), **self.confinement.summary(), **(mount.summary() if mount else {})}
        return {"code": os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), **seen}

    def tell(self, **message: Any) -> None:
        if self.terminal:
            self.terminal.catch_up()
        with self.telling:
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def pause(self, **call: Any) -> int:
        """Returns how many more calls of that sort need not be held, or minus the error that this one is to get."""
        if self.relays and "process" in call:
            self.relays.catch_up_with(call["process"])
        self.tell(type="call", **call)
        self.calls.wait_for(self.connection.fileno())
        return int(self.connection.recv(32) or 0)
