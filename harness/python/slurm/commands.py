"""Stands in for the commands with which a job asks about itself, or ends itself, and for `module` and `date`."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import time
from typing import Any

from allocation import user_name
from cluster import node_list, note, read_record
from job import END
from processes import batch_shell, in_batch_step, in_steps, send, signal_named
from slurm_options import UsageError

SQUEUE_LETTERS = {"i": "JobId", "A": "JobId", "j": "JobName", "u": "UserName", "P": "Partition", "T": "JobState"}
SQUEUE_LETTERS |= {"t": "StateCompact", "M": "RunTime", "l": "TimeLimit", "L": "TimeLeft", "S": "StartTime"}
SQUEUE_LETTERS |= {"e": "EndTime", "N": "NodeList", "R": "NodeList", "B": "BatchHost", "D": "NumNodes", "Z": "WorkDir"}
OTHER_NAMES = {"name": "JobName", "state": "JobState", "timeused": "RunTime", "elapsed": "RunTime"}
OTHER_NAMES |= {"restartcnt": "Restarts", "start": "StartTime", "end": "EndTime"}


def scontrol(words: list[str]) -> int:
    verb, *rest = [word for word in words if not word.startswith("-")] or [""]
    verb, subject = verb.lower(), "".join(rest[:1]).lower()
    job = read_record("job")
    if verb == "show" and subject in ("hostname", "hostnames"):
        print(*_hosts_in("".join(rest[1:2]) or os.environ.get("SLURM_JOB_NODELIST", "")), sep="\n")
    elif verb == "show" and subject.startswith("job") and job:
        print(*(f"{name}={value}" for name, value in _fields_of(job, is_padded=True).items()), sep="\n   ")
    elif verb in ("requeue", "requeuehold") and job:
        if not any(_is_this_job(word, job) for word in rest):
            raise UsageError(f"Invalid job id specified: {' '.join(rest)}")
        # The real one refuses this to all but SLURM's operators.
        if not job["mayRequeue"]:
            raise UsageError("Requested operation is presently disabled, by --no-requeue")
        note("asked for a requeue")
        os.kill(job["keeper"], END)
    else:
        note("left out", command="scontrol", options=[" ".join([verb, subject] if verb == "show" else [verb])])
    return 0


def scancel(words: list[str]) -> int:
    job, line = read_record("job"), " ".join(words)
    if not job or not any(_is_this_job(word, job) for word in words):
        note("left out", command="scancel", options=["of other jobs"])
    elif not (name := _value_in(words, "signal", "s")):
        os.kill(job["keeper"], END)
    else:
        try:
            number = signal_named(name)
        except (KeyError, ValueError):
            raise UsageError(f"Unknown job signal: {name}") from None
        is_full, is_batch = (re.search(rf"(^| )(--{flag}|-{flag[0]})\b", line) for flag in ("full", "batch"))
        # This is among the batch step's processes, and would not live to finish.
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        send(number, in_steps() + in_batch_step() if is_full else batch_shell() if is_batch else in_steps())
    return 0


def squeue(words: list[str]) -> int:
    job, wanted = read_record("job"), _value_in(words, "jobs", "j") or _value_in(words, "job", "j")
    states = (_value_in(words, "states", "t") or "R").upper()
    is_shown = job and (not wanted or _is_this_job(wanted, job)) and re.search(r"\b(R|RUNNING|ALL)\b", states)
    rows = [] if "-h" in words or "--noheader" in words or any(re.fullmatch("-h[a-zA-Z]", w) for w in words) else [None]
    names = _value_in(words, "Format", "O")
    layout = _value_in(words, "format", "o") or "%i %P %j %u %t %M %D %R"
    for row in [*rows, *([job] if is_shown else [])]:
        if names:
            print(*(_field_of(row, name.partition(":")[0], "squeue") for name in names.split(",")))
        else:
            parts = re.split(r"%\.?\d*([a-zA-Z])", layout)
            fields = [_field_of(row, SQUEUE_LETTERS.get(letter, f"%{letter}"), "squeue") for letter in parts[1::2]]
            print("".join(text + field for text, field in zip(parts[::2], [*fields, ""])))
    return 0


def sacct(words: list[str]) -> int:
    job = read_record("job")
    names = (_value_in(words, "format", "o") or "JobID,JobName,State").split(",")
    rows = [] if "-n" in words or "--noheader" in words else [None]
    separator = "|" if {"-P", "-p", "--parsable", "--parsable2"} & set(words) else " "
    for row in [*rows, *([job] if job else [])]:
        print(*(_field_of(row, name.partition("%")[0], "sacct") if row else name for name in names), sep=separator)
    return 0


def module(words: list[str]) -> int:
    if words[:1] in (["load"], ["add"]):
        note("loaded", modules=words[1:])
    return 0


def ml(words: list[str]) -> int:
    return module(words if words[:1] in (["load"], ["add"], ["purge"], ["list"], ["unload"]) else ["load", *words])


def date(words: list[str]) -> int:
    """A job that comes back does so on a later day. The first word is the real command."""
    real, *words = words
    later_by = (read_record("job") or {}).get("laterBy")
    if not later_by or any(re.match(r"-u?[dfrs]|--(date|file|ref|set)", word) for word in words):
        os.execv(real, [real, *words])
    done = subprocess.run([real, "-d", f"@{time.time() + later_by:.0f}", *words], stdout=subprocess.PIPE, check=False)
    note("read the date", words=words, printed=os.fsdecode(done.stdout).strip())
    sys.stdout.buffer.write(done.stdout)
    return done.returncode


def _is_this_job(word: str, job: dict[str, Any]) -> bool:
    return re.split(r"[_.]", word.rpartition("=")[2])[0] == str(job["id"])


def _value_in(words: list[str], name: str, letter: str) -> str | None:
    for word, following in zip(words, [*words[1:], None]):
        if word == f"--{name}" or re.fullmatch(f"-h?{letter}", word):
            return following
        if word.startswith((f"--{name}=", f"-{letter}")):
            return word.partition("=")[2] if word.startswith("--") else word[2:]
    return None


def _field_of(job: dict[str, Any] | None, name: str, command: str) -> str:
    """With no job, its heading."""
    if not job:
        return name.upper()
    fields = {key.lower(): value for key, value in _fields_of(job, is_padded=command == "sacct").items()}
    if (value := fields.get(OTHER_NAMES.get(name.lower(), name).lower())) is None:
        note("left out", command=command, options=[f"the field {name}"])
    return "N/A" if value is None else str(value)


def _fields_of(job: dict[str, Any], is_padded: bool) -> dict[str, object]:
    used = int(time.time()) + job["laterBy"] - job["start"]

    def duration(seconds: int) -> str:
        days, clock = seconds // 86400, time.strftime("%H:%M:%S", time.gmtime(seconds))
        return f"{days}-{clock}" if days else clock if is_padded else re.sub(r"^(00:)?0?", "", clock)

    def moment(seconds: int) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(seconds))

    return {
        "JobId": job["id"],
        "JobName": job["job-name"],
        "UserName": user_name(),
        "JobState": "RUNNING",
        "StateCompact": "R",
        "Requeue": int(job["mayRequeue"]),
        "Restarts": job["restarts"],
        "RunTime": duration(used),
        "TimeLimit": duration(job["limit"]),
        "TimeLeft": duration(max(0, job["limit"] - used)),
        "StartTime": moment(job["start"]),
        "EndTime": moment(job["start"] + job["limit"]),
        "Partition": job["partition"],
        "NodeList": node_list(list(range(len(job["tasks"])))),
        "BatchHost": node_list([0]),
        "NumNodes": len(job["tasks"]),
        "NumTasks": sum(job["tasks"]),
        "Command": job["script"] or "(null)",
        "WorkDir": job["folder"],
    }


def _hosts_in(hosts: str) -> list[str]:
    """A list such as `gpu[01-03,07],login`."""
    names = []
    for stem, spans in re.findall(r"([^,\[\]]+)(?:\[([\d,-]+)\])?", hosts):
        for first, _, last in (span.partition("-") for span in spans.split(",")):
            numbers = range(int(first), int(last or first) + 1) if first else ()
            names += [f"{stem}{number:0{len(first)}}" for number in numbers] or [stem]
    return names
