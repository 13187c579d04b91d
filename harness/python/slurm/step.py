"""Stands in for srun. As under SLURM, the tasks are not its children: a keeper starts them, and may outlive it."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import stat
import sys
import threading
import time
from typing import NoReturn

from allocation import exported_by, task_variables, tasks_on_nodes
from cluster import FOLDER, node_name, note, read_record, write_record
from processes import as_shell_code, become, below, has_children, reap, send, start, wait_for_delivery
from slurm_options import UsageError, read_options

PASSED_ON = {signal.SIGUSR1, signal.SIGUSR2}
# On these the real one kills its step at once, with no warning.
FATAL = {signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
AWAITED = {*PASSED_ON, *FATAL, signal.SIGINT, signal.SIGCHLD}
MODELLED = {"nodes", "ntasks", "ntasks-per-node", "nodelist", "chdir", "kill-on-bad-exit", "wait", "unbuffered"}
MODELLED |= {"overlap", "exact", "jobid", "job-name", "export", "quiet", "verbose", "open-mode"}
FROM_VARIABLES = {"kill-on-bad-exit": "SLURM_KILL_BAD_EXIT", "wait": "SLURM_WAIT"}


def srun(words: list[str]) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    options, command = read_options("srun", words)
    job = read_record("job")
    if not command or not job:
        raise UsageError("Name a command to run" if job else "spotcheck runs srun only inside a job. Submit a script")
    values = {name: os.environ[variable] for name, variable in FROM_VARIABLES.items() if variable in os.environ}
    values |= {name: value for name, value, _ in options}
    if left_out := [name for name in values if name not in MODELLED]:
        note("left out", command="srun", options=left_out)
    nodes, tasks = _placed(values, job["tasks"])
    number = _next_step_number()
    env = {**os.environ, **exported_by(values)}
    become("srun")
    if (keeper := os.fork()) == 0:
        try:
            _keep(command, [{**env, **own} for own in task_variables(nodes, tasks, number)], values)
        finally:
            os._exit(1)

    while keeper not in (ended := reap()):
        told = signal.sigwait(AWAITED)
        if told in PASSED_ON:
            send(told, below(keeper))
        elif told in FATAL and not read_record("ending"):
            print("srun: forcing job termination", file=sys.stderr)
            send(signal.SIGKILL, below(keeper))
    return as_shell_code(ended[keeper])


def _placed(values: dict[str, str], of_job: list[int]) -> tuple[list[int], list[int]]:
    """The step's nodes, and how many tasks each gets. What it does not say, it takes from the job's variables."""
    names = [node_name(index) for index in range(len(of_job))]
    named = [names.index(name) for name in values.get("nodelist", "").split(",") if name in names]
    usual_tasks = int(os.environ.get("SLURM_NTASKS") or 0) or None
    tasks = tasks_on_nodes(values, len(named) or len(of_job), usual_tasks)
    if len(tasks) > len(of_job):
        raise UsageError(f"This step asks for {len(tasks)} nodes, and the job has {len(of_job)}")
    return list(dict.fromkeys([*named, *range(len(of_job))]))[: len(tasks)], tasks


def _next_step_number() -> int:
    with open(os.path.join(FOLDER, "steps"), "ab", buffering=0) as counter:
        counter.write(b".")
        return counter.tell() - 1


def _relay(descriptor: int) -> threading.Thread | None:
    """Tasks print to SLURM, so one does not die of a broken pipe when the `tee` behind its srun has ended."""
    if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        return None
    pipe, (reader, writer) = os.dup(descriptor), os.pipe()
    os.dup2(writer, descriptor)
    os.close(writer)

    def copy() -> None:
        while text := os.read(reader, select.PIPE_BUF):
            with contextlib.suppress(BrokenPipeError):
                os.write(pipe, text)

    relay = threading.Thread(target=copy, daemon=True)
    relay.start()
    return relay


def _keep(command: list[str], envs: list[dict[str, str]], values: dict[str, str]) -> NoReturn:
    """Runs the tasks, and exits with the worst of their codes. One that fails ends the others only on request."""
    os.setsid()
    become("slurmstepd")
    write_record(f"step-{os.getpid()}", True)
    os.chdir(values.get("chdir", "."))
    relays = [relay for descriptor in (1, 2) if (relay := _relay(descriptor))]
    ranks: dict[int, int] = {}
    for rank, env in enumerate(envs):
        ranks[start(command, env, group=next(iter(ranks), 0), has_input=rank == 0)] = rank
    kills_on_failure = values.get("kill-on-bad-exit", "0") != "0"
    wait = int(values["wait"]) if values.get("wait", "").isdigit() else 0
    codes: list[int] = []
    deadlines = {signal.SIGTERM: float("inf"), signal.SIGKILL: float("inf")}
    while len(codes) < len(ranks):
        signal.sigtimedwait([signal.SIGCHLD], min(max(min(deadlines.values()) - time.monotonic(), 0.01), 3600))
        for pid, code in reap().items():
            if pid not in ranks:
                continue
            codes.append(as_shell_code(code))
            if code:
                how = signal.strsignal(-code) if code < 0 else f"Exited with exit code {code}"
                print(f"srun: error: the task of rank {ranks[pid]} ended. {how}", file=sys.stderr, flush=True)
            if signal.SIGTERM in deadlines and (wait or (code and kills_on_failure)):
                delay = 0 if code and kills_on_failure else wait
                deadlines[signal.SIGTERM] = min(deadlines[signal.SIGTERM], time.monotonic() + delay)
        if time.monotonic() >= deadlines.get(signal.SIGTERM, float("inf")):
            deadlines = {signal.SIGKILL: time.monotonic() + read_record("order")["killWaitSeconds"]}
            send(signal.SIGTERM, below(os.getpid()))
        if time.monotonic() >= deadlines[signal.SIGKILL]:
            send(signal.SIGKILL, below(os.getpid()))
    # What a task left running ends with the step.
    if has_children():
        wait_for_delivery(below(os.getpid()))
        send(signal.SIGKILL, below(os.getpid()))
    os.closerange(1, 3)
    for relay in relays:
        relay.join(1)
    os.unlink(os.path.join(FOLDER, f"step-{os.getpid()}"))
    os._exit(max(codes))
