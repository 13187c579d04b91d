"""Lets a launcher such as torchrun start its ranks warm.

It has threads and sockets by the time it starts them, and cannot fork safely then. So spare processes are forked first,
and each is handed the arguments of one `Popen`.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import Any


def fork(count: int) -> list[str] | None:
    """Returns nothing in the launcher, and in a spare that became a rank its arguments for Python."""
    waiting: list[tuple[int, int]] = []
    for _ in range(count):
        reader, writer = os.pipe()
        pid = os.fork()
        if pid == 0:
            for descriptor in writer, *(other for _, other in waiting):
                os.close(descriptor)
            return _await_start(reader)
        os.close(reader)
        waiting.append((pid, writer))
    _hand_out(waiting)
    return None


def _await_start(reader: int) -> list[str]:
    with open(reader) as pipe:
        line = pipe.readline()
    if not line:
        os._exit(0)
    start = json.loads(line)
    if start["new_session"]:
        os.setsid()
    os.environ.clear()
    os.environ.update(start["env"])
    return list(start["argv"])


def _hand_out(waiting: list[tuple[int, int]]) -> None:
    """The class itself is changed, since the launcher was imported long ago and holds it by name."""
    popen: Any = subprocess.Popen
    usual_init, usual_execute = popen.__init__, popen._execute_child

    def init(self: Any, args: Any, *positional: Any, **named: Any) -> None:
        given = {name for name, value in named.items() if value is not None}
        is_plain = not positional and "env" in given and given <= {"env", "start_new_session"}
        self.warm_start = None
        if waiting and is_plain and list(args[:2]) == [sys.executable, "-u"]:
            self.warm_start = {"argv": args[2:], "env": named["env"], "new_session": named.get("start_new_session")}
        usual_init(self, args, *positional, **named)

    def execute(self: Any, *arguments: Any) -> None:
        if not self.warm_start:
            usual_execute(self, *arguments)
            return
        self.pid, writer = waiting.pop()
        self._child_created = True
        with open(writer, "w") as pipe:
            print(json.dumps(self.warm_start), file=pipe)

    popen.__init__, popen._execute_child = init, execute
