"""The options of sbatch and srun, read as they read them."""

from __future__ import annotations

import re
from typing import NamedTuple

# `name=` takes a value, `name?` may be given one after `=`, and a letter follows `/`.
SHARED = """account=/A acctg-freq= bb= bbf= begin=/b chdir=/D cluster-constraint= clusters=/M comment= constraint=/C
container= contiguous core-spec=/S cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task=/c deadline= delay-boot=
dependency=/d distribution=/m error=/e exclude=/x exclusive? export= extra-node-info=/B gid= gpu-bind= gpu-freq=
gpus=/G gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= hint= hold/H input=/i job-name=/J licenses=/L
mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= nice? no-kill?/k
nodefile=/F nodelist=/w nodes=/N ntasks=/n ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket=
open-mode= output=/o overcommit/O oversubscribe/s partition=/p power= prefer= priority= profile= propagate? qos=/q
quiet/Q reboot reservation= signal= sockets-per-node= spread-job switches= tasks-per-node= thread-spec=
threads-per-core= time=/t time-min= tmp= uid= use-min-nodes verbose/v wckey="""
OWN = {
    "sbatch": """array=/a export-file= get-user-env? ignore-pbs kill-on-invalid-dep= no-requeue parsable requeue
wait/W wait-all-nodes= wrap=""",
    "srun": """accel-bind= bcast? compress? container-image= container-mounts= container-name= container-workdir=
cpu-bind= cpu_bind= disable-status/X epilog= exact het-group= immediate?/I jobid= kill-on-bad-exit?/K label/l mpi=
multi-prog no-container-mount-home overlap preserve-env/E prolog= pty quit-on-interrupt relative=/r resv-ports?
slurmd-debug= task-epilog= task-prolog= threads=/T unbuffered/u wait=/W""",
}


class UsageError(Exception):
    """What the real command would refuse, or what cannot be stood in for."""


class Option(NamedTuple):
    name: str
    value: str = ""
    # In the batch script, if it is a directive.
    line: int | None = None


def read_options(command: str, words: list[str], line: int | None = None) -> tuple[list[Option], list[str]]:
    """Returns the options, and the words from the first that is none."""
    table = re.findall(r"([\w-]+)([=?]?)(?:/(\w))?", f"{SHARED} {OWN[command]}")
    takes = {name: sign for name, sign, _ in table}
    by_letter = {letter: name for name, _, letter in table if letter}
    options, rest = [], list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            given, equals, value = word[2:].partition("=")
            name = _completed(given, list(takes))
        else:
            name, equals, value = by_letter.get(word[1], word[1]), word[2:], word[2:]
            # Switches can be run together, as in `-lu`.
            if takes.get(name) == "" and value:
                rest.insert(0, f"-{value}")
                value = ""
        is_unclear = name not in takes and not equals and bool(rest) and not rest[0].startswith("-")
        if is_unclear and line is None:
            raise UsageError(f"spotcheck does not know whether {word} takes a value. Write {word}=VALUE, or {word}=")
        if is_unclear or (takes.get(name) == "=" and not equals):
            if not rest:
                raise UsageError(f"{word} needs a value")
            value = rest.pop(0)
        options.append(Option("ntasks-per-node" if name == "tasks-per-node" else name, value, line))
    if rest[:1] == [":"] or any(name == "multi-prog" for name, _, _ in options):
        raise UsageError("spotcheck runs one program on all tasks. Sweep one part of this job at a time")
    return options, rest


def _completed(given: str, names: list[str]) -> str:
    """Any beginning of a name will do that no other has."""
    matches = [name for name in names if name.startswith(given)]
    return matches[0] if given not in names and len(matches) == 1 else given


def count_in(values: dict[str, str], name: str) -> int | None:
    """Of a range, as `--nodes=2-4` has, the least."""
    if name not in values:
        return None
    if not (match := re.fullmatch(r"(\d+)(-\d+)?", values[name])) or int(match[1]) == 0:
        raise UsageError(f'--{name} takes a whole number above 0, and not "{values[name]}"')
    return int(match[1])


def seconds_in(limit: str) -> int | None:
    """MINUTES, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Nothing, for no limit."""
    if limit.upper() in ("0", "INFINITE", "UNLIMITED", "-1"):
        return None
    if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", limit)):
        raise UsageError(f'--time takes a limit such as 90, 4:00:00 or 2-12, and not "{limit}"')
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units))
