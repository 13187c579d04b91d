"""Runs a batch script as SLURM does, and ends it as SLURM does. docs/slurm.md has the rules."""

from __future__ import annotations

import os
import re
import signal
import time
from typing import Any

from allocation import OF_THE_JOB, exported_by, job_variables, tasks_on_nodes
from batch_script import Submission, interpreter_of, read_submission
from cluster import FOLDER, note, read_record, step_keepers, write_record
from processes import (
    as_shell_code,
    batch_shell,
    become,
    has_children,
    in_batch_step,
    in_steps,
    reap,
    send,
    signal_named,
    start,
)
from slurm_options import Option, UsageError, seconds_in

# What the sweep, scontrol and scancel send this process, to have it act.
WARN, END_AT_TIME_LIMIT, END = signal.SIGUSR1, signal.SIGTERM, signal.SIGHUP
FIRST_ID = 1000
USUAL_LIMIT_SECONDS = 365 * 86400
USUAL_WARNING_SECONDS = 60
# A job may come back at any time. After this long, every field of a date has changed.
SECONDS_IN_THE_QUEUE = 86400 + 3600 + 60 + 1
MODELLED = {"nodes", "ntasks", "ntasks-per-node", "job-name", "signal", "time", "chdir", "requeue", "no-requeue"}
MODELLED |= {"wrap", "wait", "parsable", "open-mode"}


def job(words: list[str]) -> int:
    """The words are those that follow `sbatch`."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [WARN, END_AT_TIME_LIMIT, END, signal.SIGCHLD])
    order = read_record("order")
    submission = read_submission(words, order.get("text"))
    values = submission.values()
    record = _record_of(submission, order)
    # A sweep that itself runs in a job must not pass that job's variables on. Any others are the user's or the site's.
    of_outer_job = ("SLURM_", "SLURMD_") if "SLURM_JOB_ID" in os.environ else ()
    env = {name: value for name, value in os.environ.items() if not name.startswith(of_outer_job)}
    env |= {**exported_by(values), **job_variables(values, record)}
    try:
        os.chdir(values.get("chdir", "."))
    except OSError as error:
        raise UsageError(f"--chdir={values['chdir']}: {error.strerror}. Give a folder of this machine") from None
    env["PWD"] = record["folder"] = os.getcwd()
    _note_accepted(submission, record, order)

    # SLURM runs a copy too, so `$0` does not lead to the script's own folder.
    copy = os.path.join(FOLDER, "slurm_script")
    with open(copy, "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(submission.text)
    os.chmod(copy, 0o700)
    become("slurmstepd")
    write_record("job", {**record, "env": env})
    shell = start([*interpreter_of(submission.text), copy, *submission.arguments], env)
    write_record("job", {**record, "env": env, "shell": shell})
    return as_shell_code(_follow(shell, record["warning"], order["killWaitSeconds"]))


def _record_of(submission: Submission, order: dict[str, Any]) -> dict[str, Any]:
    values = submission.values()
    choices = [name for name, _, _ in submission.options if name in ("requeue", "no-requeue")]
    may_requeue = choices[-1:] != ["no-requeue"]
    is_new = order["isSubmittedAgain"] or not may_requeue
    limit = seconds_in(values.get("time", "0"))
    later_by = order["restarts"] * ((limit or 0) // 86400 * 86400 + SECONDS_IN_THE_QUEUE)
    return {
        "job-name": os.path.basename(submission.path or "sbatch"),
        "partition": "main",
        **{
            name: values[name].split(",")[0] if name == "partition" else values[name]
            for name in OF_THE_JOB
            if name in values
        },
        "id": FIRST_ID + (order["restarts"] if is_new else 0),
        "restarts": 0 if is_new else order["restarts"],
        "mayRequeue": may_requeue,
        "tasks": tasks_on_nodes(values),
        "warning": _warning_of(submission),
        "limit": limit or USUAL_LIMIT_SECONDS,
        "laterBy": later_by,
        "start": int(time.time()) + later_by,
        "script": submission.path,
        "text": submission.text,
        "submittedIn": os.getcwd(),
        "keeper": os.getpid(),
    }


def _warning_of(submission: Submission) -> dict[str, Any] | None:
    given = [option for option in submission.options if option.name == "signal"]
    if not given:
        return None
    value = given[-1].value
    match = re.fullmatch(r"(?:([RB]{1,2}):)?(\w+)(?:@(\d+))?", value.upper())
    try:
        name = signal_named(match[2] if match else "").name
    except (KeyError, ValueError):
        raise UsageError(f'--signal takes a warning such as USR1@90 or B:TERM@120, and not "{value}"') from None
    assert match
    seconds = int(match[3] or USUAL_WARNING_SECONDS)
    # A later --signal sets another signal and time, but cannot take back the B: of an earlier one.
    for_shell = [_spelled(each) for each in given if re.match(r"R?BR?:", each.value.upper())]
    return {
        "signal": name,
        "seconds": seconds,
        **_spelled(given[-1]),
        "isForShell": bool(for_shell),
        "withB": for_shell,
    }


def _spelled(option: Option) -> dict[str, Any]:
    return {"spelling": option.value, **({} if option.line is None else {"line": option.line})}


def _note_accepted(submission: Submission, record: dict[str, Any], order: dict[str, Any]) -> None:
    values = submission.values()
    # A run needs the sweep's own variables, so it always gets all that there are.
    exports_all = values.get("export", "ALL").upper().startswith("ALL")
    modelled = MODELLED | ({"export"} if exports_all else set())
    note(
        "accepted",
        script=submission.path,
        id=record["id"],
        restarts=order["restarts"],
        tasks=sum(record["tasks"]),
        warning=record["warning"],
        mayRequeue=record["mayRequeue"],
        appendsOutput=values.get("open-mode") == "append",
        flaws=submission.flaws,
        unreadLines=submission.unread_lines,
    )
    if left_out := [name for name in values if name not in modelled]:
        note("left out", command="sbatch", options=left_out)


def _follow(shell: int, warning: dict[str, Any] | None, kill_wait: float) -> int:
    """Returns the script's exit code, once it and its steps are over."""
    code = kill_at = None
    while code is None or any(os.path.exists(f"/proc/{keeper}") for keeper in step_keepers()):
        wait = USUAL_LIMIT_SECONDS if kill_at is None else max(kill_at - time.monotonic(), 0.01)
        told = signal.sigtimedwait([WARN, END_AT_TIME_LIMIT, END, signal.SIGCHLD], wait)
        number = told and told.si_signo
        has_ended = shell in (ended := reap())
        code = ended.get(shell, code)
        if code is not None and not has_children():
            break
        if number == WARN and warning and kill_at is None:
            for each in signal.SIGCONT, signal.Signals[warning["signal"]]:
                send(each, batch_shell() if warning["isForShell"] else in_steps())
        if kill_at is None and (has_ended or number in (END_AT_TIME_LIMIT, END)):
            kill_at = time.monotonic() + kill_wait
            write_record("ending", True)
            if number == END_AT_TIME_LIMIT:
                send(signal.SIGTERM, in_steps())
            for each in signal.SIGCONT, signal.SIGTERM:
                send(each, in_steps() + ([] if has_ended else in_batch_step()))
        # With cgroups, nothing that the script started outlives it. Its steps have until KillWait is over.
        if code is not None:
            send(signal.SIGKILL, in_batch_step())
        if kill_at is not None and time.monotonic() >= kill_at:
            send(signal.SIGKILL, in_steps() + in_batch_step())
    return code
