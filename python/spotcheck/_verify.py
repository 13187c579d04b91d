"""The crash sweep. The harness checks the options and does all the judging."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from ._engine import command_for, own_environment
from ._errors import InputError, SetupError
from ._report import Report, report_from


def verify(
    command: Sequence[str | os.PathLike[str]], *, settings: Mapping[str, Any] | None = None, **options: Any
) -> Report:
    """Try every crash point of a training program, as `spotcheck verify` does.

    `python` in the command is this interpreter. The options are those of `VerifyOptions`, in snake case:
    `verify(["python", "train.py", "{checkpoint_dir}"], ignore=["speed"], max_seconds=60)`.
    `summary="summary.md"` appends the verdict and findings to that file, as Markdown for a pull request.
    A program that does not survive gives a report whose `verdict` is "fail". Only bad input or the machine raises.
    """
    if isinstance(command, str):
        raise InputError('Give the command as a list of words, such as ["python", "train.py"].')
    given = {name: value for name, value in options.items() if value is not None}
    request = json.dumps({"options": {**given, "command": command}, "settings": dict(settings or {})}, default=_plain)
    engine_command = command_for("cli/for-python.js")
    pipe = subprocess.PIPE
    with subprocess.Popen(engine_command, stdin=pipe, stdout=pipe, env=own_environment(), encoding="utf-8") as engine:
        assert engine.stdin and engine.stdout
        # Its input stays open, and it ends the sweep if that closes early.
        print(request, file=engine.stdin, flush=True)
        # A summary that is sent to /dev/stdout comes before the answer.
        while (line := engine.stdout.readline()) and not line.startswith('{"'):
            print(line, end="")
    if not line:
        raise SetupError(f"The sweep ended with code {engine.returncode} and no report. Its output says why.")
    answer = json.loads(line)
    if "error" in answer:
        raise (InputError if answer["isInputError"] else SetupError)(answer["error"])
    return report_from(answer)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"An option holds a {type(value).__name__}. Give text, numbers, paths, lists and dicts.")
