"""Starts, finds and signals the processes of a job."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from cluster import read_record, step_keepers

PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 15, 36
# SLURM's signals come some milliseconds apart, so a program takes each before the next.
LONGEST_DELIVERY_SECONDS = 0.5


class Process(NamedTuple):
    pid: int
    is_stopped: bool


def become(name: str) -> None:
    """Takes a name, so that `pkill python` passes it by, and adopts the orphans below it, as a cgroup keeps them."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_NAME, name.encode(), 0, 0, 0)
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def start(words: list[str], env: dict[str, str], group: int = 0, has_input: bool = True) -> int:
    """In a process group of its own, or in that one, and with every signal as the kernel has it by default."""
    if child := os.fork():
        with contextlib.suppress(OSError):
            os.setpgid(child, group or child)
        return child
    try:
        with contextlib.suppress(OSError):
            os.setpgid(0, group)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        if not has_input:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.execvpe(words[0], words, {**env, "SLURM_TASK_PID": str(os.getpid())})
    except OSError as error:
        print(f"slurmstepd: error: execve(): {words[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(error.errno or 1)


def reap() -> dict[int, int]:
    """The children that have ended, each with its exit code or minus its signal."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


def as_shell_code(code: int) -> int:
    return 128 - code if code < 0 else code


def below(top: int, but: Collection[int] = ()) -> list[Process]:
    """Its live descendants, parents first, without those processes and theirs."""
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
            state, parent, _ = stat.read(512).rpartition(b")")[2].split(None, 2)
            if state != b"Z" and int(name) not in but:
                children[int(parent)].append(Process(int(name), state == b"T"))
    found = children[top]
    for process in found:
        found += children[process.pid]
    return found


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def in_steps() -> list[Process]:
    return [process for keeper in step_keepers() for process in below(keeper)]


def in_batch_step() -> list[Process]:
    return below(read_record("job")["keeper"], but=step_keepers())


def batch_shell() -> list[Process]:
    shell = read_record("job").get("shell")
    return [process for process in in_batch_step() if process.pid == shell]


def send(number: int, processes: list[Process]) -> None:
    """The sweep stops a program to stand for a long save, and is the one to let it go on."""
    # Children come first, so that each has its signal before its parent's death can end it.
    for pid, is_stopped in reversed(processes):
        with contextlib.suppress(ProcessLookupError):
            if not (is_stopped and number == signal.SIGCONT):
                os.kill(pid, number)
    wait_for_delivery(processes)


def wait_for_delivery(processes: list[Process]) -> None:
    deadline = time.monotonic() + LONGEST_DELIVERY_SECONDS
    while any(_has_pending_signal(process.pid) for process in processes) and time.monotonic() < deadline:
        time.sleep(0.002)


def _has_pending_signal(pid: int) -> bool:
    status = _status_of(pid)
    waiting = int(status.get("ShdPnd", "0"), 16) & ~int(status.get("SigBlk", "0"), 16)
    return status.get("State", "Z")[0] not in "ZT" and waiting != 0


def _status_of(pid: int) -> dict[str, str]:
    try:
        with open(f"/proc/{pid}/status", errors="replace") as status:
            return {name: value.strip() for name, _, value in (line.partition(":") for line in status)}
    except OSError:
        return {}


def signal_named(name: str) -> signal.Signals:
    """Raises a ValueError or a KeyError for none."""
    return signal.Signals(int(name)) if name.isdigit() else signal.Signals[f"SIG{name.upper().removeprefix('SIG')}"]
