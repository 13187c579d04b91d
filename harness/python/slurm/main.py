"""Stands in for SLURM inside one run: main.py COMMAND [ARGUMENT...]

`job` and `launcher` are what a run begins with. The others are the commands that a batch script calls.
"""

from __future__ import annotations

import importlib
import os
import sys

MODULES = {"job": "job", "launcher": "submitting", "sbatch": "submitting", "srun": "step"}


def main(command: str, *words: str) -> int:
    # Python is started isolated, so that nothing of the user's is imported, and so leaves this folder out too.
    sys.path.insert(0, os.path.dirname(__file__))
    from slurm_options import UsageError

    try:
        return int(getattr(importlib.import_module(MODULES.get(command, "commands")), command)(list(words)))
    except UsageError as error:
        from cluster import note

        name = "sbatch" if command == "job" else command
        note("refused", command=name, reason=str(error))
        print(f"{name}: error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
