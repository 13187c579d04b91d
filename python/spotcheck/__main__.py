"""The `spotcheck` command."""

import os
import sys

from ._engine import command_for
from ._errors import SetupError
from ._watch import become_job_if_any

FAULT_OF_THE_MACHINE = 2


def main() -> None:
    if sys.argv[1:2] == ["watch"]:
        become_job_if_any(sys.argv[2:])
    try:
        command = command_for("cli/main.js")
    except SetupError as error:
        print(error, file=sys.stderr)
        sys.exit(FAULT_OF_THE_MACHINE)
    os.execv(command[0], [*command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
