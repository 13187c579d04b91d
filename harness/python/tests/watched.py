"""Starts a watched job again and again, in forks of this process, so that no start has to import its framework."""

import json
import os
import re
import runpy
import socket
import subprocess
import sys
import textwrap
import traceback
from pathlib import Path
from typing import NamedTuple

CLI = Path(__file__).parents[3] / "dist" / "cli"


class Ended(NamedTuple):
    codes: list
    said: str
    printed: str


class Job:
    """`template` has a line `#name` for each piece of code that a test may replace, and `defaults` has those."""

    def __init__(self, folder, template, defaults, **pieces):
        self.folder, self.records = folder, folder / "records"
        lines = []
        for line in template.splitlines():
            indent, mark, name = line.partition("#")
            is_piece = mark and name in defaults
            lines.append(textwrap.indent(textwrap.dedent({**defaults, **pieces}[name]), indent) if is_piece else line)
        assert pieces.keys() <= defaults.keys()
        self.source = "\n".join(lines)
        (folder / "train.py").write_text(self.source)

    def start(self, until, ranks=None, node=True, is_watched=True, **options):
        """It is killed after step `until`. With `ranks`, so many processes join a group."""
        judge = ["node", str(CLI / "for-watch.js")] if node else None
        options = {"records": str(self.records), "stop": True, "allow": [], "ignore": [], "judge": judge, **options}
        with socket.create_server(("127.0.0.1", 0)) as free:
            group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": str(ranks)}
        outputs = [self.folder / name for name in ("printed", "said")]
        for output in outputs:
            output.write_text("")
        children = []
        for rank in range(ranks or 1):
            if not (child := os.fork()):
                os.environ.update({**group, "RANK": str(rank)} if ranks else {})
                os.environ.update({"SPOTCHECK_WATCH": json.dumps(options)} if is_watched else {})
                self._run(outputs, {"UNTIL": until, "RANK": rank})
            children.append(child)
        codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        # PyTorch's ranks warn of their own on a machine with no name server.
        said = re.sub(r"(?m)^.*\[c10d\].*\n", "", outputs[1].read_text())
        ended = Ended(codes, said, outputs[0].read_text())
        assert 99 not in codes, ended.said
        return ended

    def _run(self, outputs, variables):
        code = 99
        try:
            os.chdir(self.folder)
            for descriptor, output in enumerate(outputs, 1):
                os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), descriptor)
            sys.stdout, sys.stderr = (open(each, "w", buffering=1) for each in (1, 2))  # noqa: SIM115
            if "torch" in sys.modules:
                sys.modules["torch"].seed()
            if "SPOTCHECK_WATCH" in os.environ:
                __import__("spotcheck_watch").install()
            runpy.run_path(str(self.folder / "train.py"), variables, "__main__")
        except SystemExit as stop:
            __import__("atexit")._run_exitfuncs()
            code = stop.code
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)

    def report(self, *flags):
        command = ["node", CLI / "main.js", "watch", "--records", self.records, "--json", "report.json", *flags]
        ended = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        report = json.loads((self.folder / "report.json").read_text())
        assert ended.returncode == {"pass": 0, "fail": 1, "inconclusive": 3}[report["verdict"]], ended.stderr
        return report

    def line_of(self, text):
        return next(number for number, line in enumerate(self.source.splitlines(), 1) if text in line)


KILLED = -9


def assert_passes(ended):
    assert ended.said.startswith("spotcheck: PASS Resumed") and ended.said.count("\n") == 1, ended.said
    assert set(ended.codes) == {KILLED}


def assert_stopped(ended, *words):
    assert all(word in ended.said for word in words), ended.said
    assert (set(ended.codes), ended.printed) == ({1}, ""), ended.said
