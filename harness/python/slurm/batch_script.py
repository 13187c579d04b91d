"""What a call of sbatch submits: a script, its arguments and its options."""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from typing import NamedTuple

from slurm_options import Option, UsageError, read_options

# SLURM's own limit.
LARGEST_SCRIPT = 4 * 2**20
VARIABLES = {"SIGNAL": "signal", "TIMELIMIT": "time", "JOB_NAME": "job-name", "NO_REQUEUE": "no-requeue"}


class Submission(NamedTuple):
    # In rising precedence: the directives, the SBATCH_ variables and the command line.
    options: list[Option]
    flags: list[str]
    # Nothing, for a script from the input or from --wrap.
    path: str | None
    text: str
    arguments: list[str]
    # What the real sbatch would refuse the file for, and the lines of the directives that it would pass over.
    flaws: list[str]
    unread_lines: list[int]

    def values(self) -> dict[str, str]:
        return {name: value for name, value, _ in self.options}


def read_submission(words: list[str], known_text: str | None = None) -> Submission:
    """A launcher may have deleted its script since, or have given it as input, so the text may be known already."""
    given, rest = read_options("sbatch", words)
    flags = words[: len(words) - len(rest)]
    wrapped = {name: value for name, value, _ in given}.get("wrap")
    path = os.path.abspath(rest[0]) if rest and wrapped is None else None
    known_text = known_text if wrapped is None else f"#!/bin/sh\n{wrapped}\n"
    text, flaws = (known_text, []) if known_text else _read_script(path)
    directives, unread_lines = _directives_in(text)
    from_variables = [
        Option(name, os.environ[f"SBATCH_{key}"]) for key, name in VARIABLES.items() if f"SBATCH_{key}" in os.environ
    ]
    return Submission([*directives, *from_variables, *given], flags, path, text, rest[1:], flaws, unread_lines)


def _read_script(path: str | None) -> tuple[str, list[str]]:
    try:
        with open(path or sys.stdin.fileno(), "rb") as file:
            raw = file.read(LARGEST_SCRIPT + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}") from None
    if len(raw) > LARGEST_SCRIPT:
        raise UsageError(f"{path or 'The script'} is larger than 4 MiB, which SLURM refuses. Give the batch script")
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    if not text.strip():
        raise UsageError(f"{path} is empty" if path else "Name the batch script after sbatch and its flags")
    if "\0" in text:
        raise UsageError(f"{path or 'The script'} is not text. Give the batch script")
    flaws = {"encoding": encoding != "utf-8", "line ends": "\r" in text, "first line": not text.startswith("#!")}
    return re.sub(r"\r\n?", "\n", text), [flaw for flaw, is_there in flaws.items() if is_there]


def _directives_in(text: str) -> tuple[list[Option], list[int]]:
    """They begin in the first column, and end at the first command."""
    options, unread_lines = [], []
    has_begun = False
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith("#SBATCH") and not has_begun:
            options += _options_of(line.removeprefix("#SBATCH"), number)
        elif re.match(r"\s*#SBATCH\s", line, re.IGNORECASE):
            unread_lines.append(number)
        has_begun |= bool(line.strip()) and not line.lstrip().startswith("#")
    return options, unread_lines


def _options_of(directive: str, line: int) -> list[Option]:
    try:
        options, rest = read_options("sbatch", shlex.split(directive, comments=True), line)
        if rest[:1] in (["hetjob"], ["packjob"]):
            raise UsageError("spotcheck runs no heterogeneous job. Sweep one of its parts at a time")
        if rest:
            raise UsageError(f'"{rest[0]}" is no option. Options begin with a plain -, and comments with #')
    except (UsageError, ValueError) as error:
        raise UsageError(f"line {line}: {error}") from None
    return options


def interpreter_of(text: str) -> list[str]:
    """As the kernel reads `#!`: a program, and all the rest as one argument."""
    named = re.match(r"\s*#!(.*)", text)
    return (named and named[1].strip().split(None, 1)) or ["bash"]
