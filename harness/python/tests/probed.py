"""Runs a function in a forked process that has the probe, since the probe's hooks cannot be taken off."""

import json
import os
import sys
import tempfile
import traceback

import spotcheck_probe


def events_of(program, may_fail=False, **variables):
    with tempfile.NamedTemporaryFile("r") as file:
        if not (child := os.fork()):
            try:
                os.environ.update({f"SPOTCHECK_PROBE_{name.upper()}": str(value) for name, value in variables.items()})
                os.environ["SPOTCHECK_PROBE_FILE"] = file.name
                spotcheck_probe.install()
                from spotcheck_probe import program as users

                # The tests' variables stand for a user's, though they lie among spotcheck's files.
                users.SPOTCHECK = os.path.dirname(users.__file__)
                if torch := sys.modules.get("torch"):
                    torch.set_num_threads(1)
                    torch.manual_seed(0)
                program()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        events = [json.loads(line) for line in file]
    assert may_fail or not [event["failure"] for event in events if "failure" in event]
    return events


def updates_of(program, **variables):
    return [event for event in events_of(program, **variables) if event["type"] == "update"]


def named(event, *parts):
    return {value["name"]: value for value in event["values"] if not parts or value["part"] in parts}


def differing(wanted, got):
    return {
        f"{name} {field}"
        for name in wanted
        for field in ("digest", "whole", "layout")
        if field in wanted[name] and wanted[name][field] != got.get(name, {}).get(field)
    }
