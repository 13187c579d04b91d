"""Runs the program as a container's process 1."""

from __future__ import annotations

import os
import signal
import socket
from typing import NoReturn

import isolation
from isolation import CLONE_NEWNS, CLONE_NEWPID, MS_REC, MS_SHARED, MS_SLAVE, bind, mount, set_read_only

PASSED_ON = "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "URG", "PWR"


def prepare_process_ids() -> bool:
    """Says whether the run can have its own. It then has mounts of its own too, which the supervisor's must reach."""

    def attempt() -> None:
        isolation.unshare(CLONE_NEWPID)
        os._exit(not isolation.works_in_child(_show_own_processes))

    if not isolation.works_in_child(attempt):
        return False
    mount("none", "/", MS_REC | MS_SHARED)
    return True


def go_on_as_first_process(has_own_ids: bool, report: socket.socket) -> None:
    """Returns in a child. The caller stays outside, as a container's runtime does."""
    if has_own_ids:
        isolation.unshare(CLONE_NEWPID)
    if child := os.fork():
        report.close()
        _stand_by(child, has_own_ids)
    os.setsid()
    if has_own_ids:
        _show_own_processes()


def _show_own_processes() -> None:
    isolation.unshare(CLONE_NEWNS)
    mount("none", "/", MS_REC | MS_SLAVE)
    mount("proc", "/proc", 0, b"proc")
    bind("/proc/sys", "/proc/sys")
    set_read_only("/proc/sys", True)


def _handles(process: int, number: int) -> bool:
    with open(f"/proc/{process}/status") as status:
        masks = [int(line.split()[1], 16) for line in status if line.startswith(("SigCgt", "SigBlk"))]
    return any(mask >> (number - 1) & 1 for mask in masks)


def _stand_by(child: int, has_own_ids: bool) -> NoReturn:
    def pass_on(number: int, _: object) -> None:
        # The kernel drops a signal for which process 1 has no handler. For any other process, that is done here.
        if has_own_ids or _handles(child, number):
            os.kill(child, number)

    for name in PASSED_ON:
        signal.signal(signal.Signals[f"SIG{name}"], pass_on)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)
