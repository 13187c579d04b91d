"""Turns the watch on for a real job. It takes no Node, though one that is there gives the judge's finding at once."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import signal
import sys
from collections.abc import Sequence

from ._engine import HARNESS, command_for
from ._errors import InputError, SetupError

SITE = HARNESS / "harness" / "python" / "site"
VARIABLE = "SPOTCHECK_WATCH"
BAD_USAGE, CANNOT_RUN, NOT_FOUND = 2, 126, 127


def watch(
    records: str | os.PathLike[str],
    *,
    stop: bool = False,
    allow: Sequence[str] = (),
    ignore: Sequence[str] = (),
    baseline: str | os.PathLike[str] | None = None,
) -> None:
    """Checks each resume of this program, as `spotcheck watch` does. Call it before the program loads its save."""
    accepted = os.fspath(baseline) if baseline else None
    # The command line's options stand, and so do those of the process that spawned this one.
    if VARIABLE not in os.environ:
        os.environ.update(_variables_for(os.fspath(records), stop, allow, ignore, accepted))
    sys.path.append(str(SITE))
    importlib.import_module("spotcheck_watch").install()


def become_job_if_any(words: list[str]) -> None:
    """The job takes this process's place, so its signals, streams and exit code are its own. A report takes Node."""
    parser = argparse.ArgumentParser(prog="spotcheck watch", allow_abbrev=False)
    parser.add_argument("--records", required=True, help="a folder of this job's own, which all its nodes share")
    parser.add_argument("--stop", action="store_true", help="end a restart that has lost state before its first update")
    parser.add_argument("--allow", action="append", default=[], help="random, data or both")
    parser.add_argument("--ignore", action="append", default=[], help="a value not to compare")
    parser.add_argument("--baseline", help="accept the losses listed there")
    for_reports = [
        parser.add_argument(flag, help="with no command") for flag in ("--write-baseline", "--json", "--html")
    ]
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the job; without one, report on its resumes")
    given = parser.parse_args(words)
    if not (command := given.command[given.command[:1] == ["--"] :]):
        return
    try:
        if any(getattr(given, each.dest) for each in for_reports):
            raise InputError("--json, --html and --write-baseline are for the report. Ask for that with no command.")
        variables = _variables_for(given.records, given.stop, given.allow, given.ignore, given.baseline)
    except InputError as error:
        parser.exit(BAD_USAGE, f"spotcheck: {error}\n")
    # Python ignores these, and a program that it becomes would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, {**os.environ, **variables})
    except OSError as error:
        code = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
        parser.exit(code, f"spotcheck: Cannot run {command[0]}: {error.strerror}.\n")


def _variables_for(
    records: str, stop: bool, allow: Sequence[str], ignore: Sequence[str], baseline: str | None
) -> dict[str, str]:
    """They reach the processes that the job starts, too."""
    allowed = [part.strip() for each in _listed(allow) for part in each.split(",")]
    if not records:
        raise InputError("The records folder has an empty name. Is a variable unset?")
    if not set(allowed) <= {"random", "data"}:
        raise InputError(f"Only random and data can be allowed, not {', '.join(allowed)}. A baseline accepts the rest.")
    if baseline and not os.path.isfile(baseline):
        raise InputError(f"There is no baseline at {baseline}.")
    options = {"records": os.path.abspath(records), "stop": stop, "allow": allowed, "ignore": _listed(ignore)}
    options["baseline"] = os.path.abspath(baseline) if baseline else None
    with contextlib.suppress(SetupError, OSError):
        options["judge"] = command_for("cli/for-watch.js")
    paths = [str(SITE), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {VARIABLE: json.dumps(options), "PYTHONPATH": os.pathsep.join(paths)}


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
