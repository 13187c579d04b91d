"""A local SageMaker, ECR, CloudWatch Logs, IAM, STS and S3: `spotcheck up`, held open."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._engine import command_for, own_environment
from ._errors import SetupError

# `up` runs this with the variables that point at its cloud, and stops when it ends.
TELL_AND_WAIT = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
# The reaper ends every process that has this one.
LABEL = "SPOTCHECK_LABEL"


class LocalCloud:
    """Starts at once. `scenario` says what goes wrong, as a scenario file does. Use it in `with`, or call `close`."""

    def __init__(self, scenario: Mapping[str, Any] | None = None) -> None:
        up = [*command_for("cli/main.js"), "up", "--check"]
        self._folder = tempfile.TemporaryDirectory(prefix="spotcheck-cloud-")
        self._log = Path(self._folder.name, "log")
        scenario_file = Path(self._folder.name, "scenario.json")
        scenario_file.write_text(json.dumps(dict(scenario or {})))
        command = [*up, "--scenario", str(scenario_file), "--", sys.executable, "-IS", "-c", TELL_AND_WAIT]
        given = own_environment()
        with self._log.open("w") as log:
            self._up = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=given)
        self._output: str | None = None
        assert self._up.stdout
        line = self._up.stdout.readline()
        if not line:
            self.close()
            raise SetupError(f"The local cloud did not start:\n{self._output}")
        inside: dict[str, str] = json.loads(line)
        inside.pop(LABEL, None)
        #: The variables that point an AWS client at this cloud.
        self.environment = {name: value for name, value in inside.items() if os.environ.get(name) != value}
        #: Those that would lead a client to other credentials or another endpoint.
        self.variables_to_unset = [name for name in os.environ if name.startswith("AWS_") and name not in inside]
        self.region = inside["AWS_REGION"]

    def assert_jobs_resumed(self) -> None:
        """Stop the cloud, and fail if a job resumed wrongly, a restart cannot be judged, or a rule never fired."""
        __tracebackhide__ = True
        self.close()
        if self._up.returncode != 0:
            raise AssertionError(self._output)

    def close(self) -> None:
        if self._output is None:
            self._up.communicate()
            self._output = self._log.read_text(encoding="utf-8")
            self._folder.cleanup()

    def __enter__(self) -> LocalCloud:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
